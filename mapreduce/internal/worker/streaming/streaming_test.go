package streaming

import (
	"bufio"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/task"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

func TestOrdinaryWorkerStartsNoShell(t *testing.T) {
	stream := job.NewStream()
	stream.Programs[job.Reducer] = job.Program{Shell: "cat", Argv: []string{"cat.wasm"}}
	_, err := NewWorker(Config{Spec: job.Spec{Stream: stream}})
	if !strings.Contains(fmt.Sprint(err), job.NativeWorkerBuiltin) {
		t.Errorf("got %v", err)
	}
}

func TestLinesDoNotDependOnReads(t *testing.T) {
	const printed = "a\tb\r\n\nc\rd\n\r\nlast"
	rapid.Check(t, func(t *rapid.T) {
		var lines []string
		s := splitter{limit: 5, line: func(line []byte) { lines = append(lines, string(line)) }}
		for rest := printed; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "read")
			s.write([]byte(rest[:n]))
			rest = rest[n:]
		}
		s.end()
		if !slices.Equal(lines, []string{"a\tb", "", "c\rd", "", "last"}) {
			t.Fatalf("got %q", lines)
		}
	})
}

func TestLinesSurviveTheShuffle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stream := job.NewStream()
		stream.Order = rapid.SampledFrom([]string{"", "-k2,2nr -k1"}).Draw(t, "order")
		c, err := newCodec(stream)
		if err != nil {
			t.Fatal(err)
		}
		line := rapid.StringMatching(`[a1\t\x00]{0,8}`).Draw(t, "line")
		rule := keyRule{[]byte("\t"), rapid.IntRange(1, 3).Draw(t, "fields")}
		p, ok := decode(c.encode(rule.cut([]byte(line))))
		if got := string(p.appendLine(nil, "\t")); !ok || got != line {
			t.Fatalf("got %q", got)
		}
	})
}

func TestReporter(t *testing.T) {
	var log strings.Builder
	r := reporter{log: &log, progress: &task.Progress{}}
	others := strings.Repeat("x", 4096) + "reporter:counter:g,n,100\nreporter:counter:g,n\nreporter:counter:g,n,one\n"
	stderr := "reporter:counter:g,n,3\r\n" + others + "reporter:status:half\nreporter:counter:g,n,-1"
	r.read(bufio.NewReader(strings.NewReader(stderr)))
	if want := (map[string]abi.Total{"g\x00n": {Value: 2}}); !maps.Equal(r.counters, want) {
		t.Errorf("the counters are %v", r.counters)
	}
	if status := r.progress.Snapshot().Status; status != "half" {
		t.Errorf("the status is %q", status)
	}
	if log.String() != others {
		t.Errorf("the log ends %q", log.String()[4096:])
	}
}
