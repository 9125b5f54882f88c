package streaming

import (
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/task"
)

// runWatched returns what a line printed, and the command that was reported to have failed.
func runWatched(t *testing.T, line string) (output, failed string, err error) {
	watched := watchPipelines(line)
	r := reporter{log: io.Discard, progress: &task.Progress{}}
	err = converse(t.Context(), exec.Command("/bin/sh", "-c", watched.script), conversation{
		feed:   func(nothing []byte) []byte { return nothing },
		take:   func(data []byte) { output += string(data) },
		stderr: r.read,
	})
	if r.failed != nil {
		failed = fmt.Sprint(watched.commands[r.failed.number], ": ", r.failed.status)
	}
	return output, failed, err
}

func TestAFailureBeforeAPipeFailsTheProgram(t *testing.T) {
	for line, want := range map[string]string{
		"false | cat":                            "false: 1",
		"echo a | exit 3 | sort | cat":           "exit 3: 3",
		"true && echo é|false|cat; true":         "false: 1",
		"false || { false | cat; }":              "false: 1",
		"set -e; (false; echo on) | cat":         "(false; echo on): 1",
		"grep x /no/such/file | cat":             "grep x /no/such/file: 2",
		"no-such-program | cat":                  "no-such-program: 127",
		"exec sh -c 'kill -9 $$' | cat":          "exec sh -c 'kill -9 $$': 137",
		"(printf unfinished >&2; exit 4) | cat":  "(printf unfinished >&2; exit 4): 4",
		"{ false | cat; } 2>/dev/null; echo end": "",
		"false $(echo a | grep a) | cat":         "false $(echo a | grep a): 1",
		"(grep a | false) | cat":                 "(grep a | false): 1",
		"{ test -n a; false; } | cat":            "{ test -n a; false; }: 1",
		"loggrep() { false; }; loggrep | cat":    "loggrep: 1",
		"false | cat || exit 1":                  "false: 1",
		"false | cat || { echo no >&2; exit; }":  "false: 1",
		"time() { false; }; time map | cat":      "time map: 1",
	} {
		_, failed, err := runWatched(t, line)
		if err == nil || failed != want {
			t.Errorf("%s: ended with %v and reported %q, want a failure and %q", line, err, failed, want)
		}
	}
}

func TestAPipelineThatLosesNothingSucceeds(t *testing.T) {
	for line, want := range map[string]string{
		"echo a | LC_ALL=C grep b | wc -l":                      "0",
		"yes | cat | head -n 1":                                 "y",
		"(trap '' PIPE; yes; exit 1) | head -n 1":               "y", // as Python ends on a closed pipe
		"echo a | while read x; do [ $x = b ] && :; done | cat": "",
		"(echo a; false || true) | cat":                         "a",
		"(echo a; false) | cat || exit 0":                       "a",
		"echo a | if true; then (cat | grep b); fi | wc -l":     "0",
		"(echo a; false) | cat || true":                         "a",
		`echo 'a|b' "c|d" e\|f | tr '|' - # g | h`:              "a-b c-d e-f",
		"cat <<END | tr a b\na | a\nEND":                        "b | b",
		"x=a; echo $x \\\n | cat |\n cat":                       "a",
		"case a in a|b) echo c;; esac | cat":                    "c",
	} {
		output, failed, err := runWatched(t, line)
		if err != nil || failed != "" || strings.TrimSpace(output) != want {
			t.Errorf("%s: printed %q, reported %q and ended with %v, want %q", line, output, failed, err, want)
		}
	}
}
