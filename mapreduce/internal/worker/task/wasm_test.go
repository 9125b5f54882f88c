package task

import (
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/guest"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

func (h *harness) wasm(tb testing.TB, pkg string, memory resource.Bytes, log io.Writer) *harness {
	dir := tb.TempDir()
	build := exec.Command("go", "build", "-o", filepath.Join(dir, wasm.ModuleFile), pkg)
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if out, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("%v: %s", err, out)
	}
	module := must(guest.Load(tb.Context(), dir, guest.Config{Memory: memory, Container: 2 * memory, Stdout: log, Stderr: log}))
	tb.Cleanup(func() { _ = module.Close(tb.Context()) })
	h.Guest = module.Run
	return h
}

// prose returns lines of words of many lengths, a few common and most rare.
func prose(size int) string {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 1, 1<<20)
	var text []byte
	for len(text) < size {
		n := zipf.Uint64()
		text = append(text, "\xff\xfe--------------"[:max(n%64, 48)-48]...)
		for n += 26; n > 0; n /= 26 {
			text = append(text, 'a'+byte(n%26))
		}
		text = append(text, "       \n"[random.IntN(8)])
	}
	return "the\n" + string(text)
}

func TestARealGuest(t *testing.T) {
	var log strings.Builder
	h := newHarness(t).wasm(t, "./testdata/faulty", must(NewBudget(job.MinMemory, 0, 0)).Guest, &log)

	t.Run("counts as plain Go does", func(t *testing.T) {
		text := prose(2<<20) + strings.Repeat("y", 300<<10)
		if diff := cmp.Diff(countLines(plainCount(text)), sortedLines(h.write(text).mustRun(t))); diff != "" {
			t.Error(diff)
		}
	})
	t.Run("may keep its input", func(t *testing.T) {
		filler := strings.Repeat(strings.Repeat(" ", 999)+"\n", 40_000) // more than the guest's memory
		if got := h.write("!keep first\n" + filler + "!kept").mustRun(t)[0]; got != "first\t1\n" {
			t.Errorf("got %q", got)
		}
	})
	t.Run("draws random numbers by task and application", func(t *testing.T) {
		h.Params = map[string]string{"suffix": "\xe9"}
		h.splitSize = 8
		defer func() { h.splitSize = 1 << 30 }()
		first, second := h.write("!random\n!random\n").mustRun(t)[0], h.mustRun(t)[0]
		if first != second || strings.Count(first, "\xe9\t1\n") != 2 {
			t.Errorf("got %q and then %q, want the same two numbers", first, second)
		}
		h.secret = []byte("another application's")
		for line := range strings.Lines(h.mustRun(t)[0]) {
			if strings.Contains(first, line) {
				t.Errorf("two applications drew %q", line)
			}
		}
	})
	t.Run("writes many outputs in little memory", func(t *testing.T) {
		const outputs = 100
		h.Params = map[string]string{"copies": strconv.Itoa(outputs)}
		defer func() { h.Params = nil }()
		text := prose(20 << 10)
		parts := h.write(text).mustRun(t)
		if len(parts) != 1+outputs || parts[0] != parts[outputs-1] || strings.Count(parts[0], "\n") != len(strings.Fields(text)) {
			t.Errorf("got %d parts, and the first has %d bytes", len(parts), len(parts[0]))
		}
		if diff := cmp.Diff(countLines(plainCount(text)), sortedLines(parts[outputs:])); diff != "" {
			t.Error(diff)
		}
	})
	for line, pattern := range map[string]string{
		"!panic": `^panic: strings: negative Repeat count\n  at strings.go:\d+, called from main.go:21\n` +
			`  input: .*in0.txt:2 \(byte 3\)$`,
		"!hog":       `^the job ran out of memory: it peaked at .*MiB .* limit of 12MiB.*--memory\n  at main.go:24\n  input: .*in0.txt:2 `,
		"!goroutine": `^panic: elsewhere\n  at main.go:27\n  input: .*in0.txt:2 `,
		"!exit":      `^the job exited before the end of its input\n  input: .*in0.txt:2 `,
		"!fatal":     `^the job exited with status 3 after printing: cannot go on\n`,
	} {
		t.Run(line, func(t *testing.T) { h.write("ok\n"+line+"\nok\n").mustFail(t, jobFault, pattern) })
	}
	for _, want := range []string{"cannot go on\n", "strings.Repeat("} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %q", want)
		}
	}
}

func BenchmarkWordCount(b *testing.B) { benchmark(b, "../../../../examples/wordcount") }

// BenchmarkReduce counts with no combiner, so every word is sorted and shuffled.
func BenchmarkReduce(b *testing.B) { benchmark(b, "./testdata/reduce") }

// benchmark runs a job's tasks on one core, over generated text or the file that
// BOBBIN_CORPUS names.
func benchmark(b *testing.B, pkg string) {
	h := newHarness(b)
	h.wasm(b, pkg, h.Budget.Guest, os.Stderr)
	h.inputs = []string{os.Getenv("BOBBIN_CORPUS")}
	if h.inputs[0] == "" {
		h.write(prose(32 << 20))
	}
	size := must(os.Stat(h.inputs[0])).Size()
	h.splitSize, h.reducers = size/2+1, 2
	b.SetBytes(size)
	for b.Loop() {
		h.mustRun(b)
	}
}
