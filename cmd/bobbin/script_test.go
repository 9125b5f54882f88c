package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/bobbin-run/bobbin/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

// TestScripts runs the scenarios in testdata against the real binary. They find
// the bundle of [e2e.Faulty] in $JOB and that of a job with joins and loops in $CHOICES,
// and have these commands beside testscript's:
//
//	exits STATUS PROGRAM ARG...        run it, and want that exit status
//	eventually PATTERN PROGRAM ARG...  run it until its standard output matches
//	json PATH VALUE                    standard output is one JSON document, with VALUE at PATH
//	capture NAME                       set a variable to standard output
//	replace FILE OLD NEW               edit a file
//	mode FILE OCTAL                    want those permissions
//	clean                              no process, temporary file or staging folder is left
func TestScripts(t *testing.T) {
	job, choices := e2e.Bundle(t, e2e.Faulty), e2e.Bundle(t, "test/e2e/testdata/choices")
	testscript.Run(t, testscript.Params{
		Dir:         "testdata",
		WorkdirRoot: e2e.NewShell(t).Dir,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, e2e.Env(t, env.WorkDir)...), "JOB="+job, "CHOICES="+choices, "ACCOUNT="+e2e.OwnAccount())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": command(exits), "eventually": command(eventually), "json": command(jsonHolds),
			"capture": command(capture), "replace": command(replace), "mode": command(mode), "clean": command(clean),
		},
	})
}

func command(run func(*testscript.TestScript, []string) error) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		ts.Check(run(ts, args))
	}
}

func exits(ts *testscript.TestScript, args []string) error {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		return errors.Join(fmt.Errorf("want exit status %s", args[0]), err)
	}
	return nil
}

func eventually(ts *testscript.TestScript, args []string) error {
	pattern := regexp.MustCompile(args[0])
	if !e2e.Poll(func() bool { return ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) }) {
		return errors.New("it never matched")
	}
	return nil
}

func jsonHolds(ts *testscript.TestScript, args []string) error {
	var value any
	if err := json.Unmarshal([]byte(ts.ReadFile("stdout")), &value); err != nil {
		return err
	}
	for step := range strings.SplitSeq(args[0], ".") {
		switch v := value.(type) {
		case map[string]any:
			value = v[step]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i >= len(v) {
				return fmt.Errorf("a list of %d has no element %s", len(v), step)
			}
			value = v[i]
		default:
			return fmt.Errorf("%v has no %s", v, step)
		}
	}
	if got, _ := json.Marshal(value); !regexp.MustCompile(`^"?(` + args[1] + `)"?$`).Match(got) {
		return fmt.Errorf("%s is %s", args[0], got)
	}
	return nil
}

func capture(ts *testscript.TestScript, args []string) error {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
	return nil
}

func replace(ts *testscript.TestScript, args []string) error {
	before, after, found := strings.Cut(ts.ReadFile(args[0]), args[1])
	if !found {
		return fmt.Errorf("%s does not hold %q", args[0], args[1])
	}
	return os.WriteFile(ts.MkAbs(args[0]), []byte(before+args[2]+after), 0o600)
}

func mode(ts *testscript.TestScript, args []string) error {
	info, err := os.Stat(ts.MkAbs(args[0]))
	if err == nil && fmt.Sprintf("%o", info.Mode().Perm()) != args[1] {
		return fmt.Errorf("%s has mode %v", args[0], info.Mode())
	}
	return err
}

func clean(ts *testscript.TestScript, _ []string) error {
	if left := e2e.Leftovers(ts.Getenv("WORK")); left != nil {
		return fmt.Errorf("left behind: %q", left)
	}
	return nil
}
