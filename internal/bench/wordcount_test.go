//go:build bench

package bench

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

// dictionary returns about 40 MB of English, with a few bytes that are not UTF-8.
func dictionary(t testing.TB) string {
	t.Helper()
	f, err := os.Open("/usr/share/dictd/gcide.dict.dz")
	if err != nil {
		t.Fatalf("install Debian's dict-gcide: %v", err)
	}
	defer f.Close()
	var text strings.Builder
	unzipped, err := gzip.NewReader(f)
	if err == nil {
		_, err = io.Copy(&text, unzipped)
	}
	if err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestDictionaryMatchesPlainGo(t *testing.T) {
	input := e2e.NewShell(t).Write("gcide", dictionary(t))
	for _, flags := range []string{
		"--nodes 1",
		"--nodes 1 --split-size 64MiB --reducers 1",
		"--nodes 1 --split-size 7777777 --reducers 3 --sort-buffer 1MiB",
		"--nodes 3 --split-size 1MiB --reducers 8",
		"--nodes 3 --split-size 5MiB --reducers 2 --sort-buffer 256KiB",
	} {
		t.Run(flags, func(t *testing.T) {
			sh := e2e.NewShell(t)
			var report e2e.Report
			sh.JSON(&report, append([]string{"run", e2e.Bundle(t, e2e.WordCount), "--input", input, "--output", "out"}, strings.Fields(flags)...)...)
			e2e.CheckWordCount(t, input, sh.Path("out"))
			if strings.Contains(flags, "--sort-buffer") && report.Counters["shuffle"]["spills"] == 0 {
				t.Error("nothing spilled")
			}
			sh.CheckClean()
		})
	}
}

// A wordCount times the whole command, with the embedded cluster's start and end.
type wordCount struct {
	b     *testing.B
	sh    *e2e.Shell
	input string
	times []time.Duration
}

// newWordCount also has the node compile the job, which it does once for all later runs.
func newWordCount(b *testing.B, text string) *wordCount {
	sh := e2e.NewShell(b)
	sh.Must("run", e2e.Bundle(b, e2e.WordCount), "--input", sh.Write("word", "word"), "--output", "warm-up")
	b.SetBytes(int64(len(text)))
	return &wordCount{b: b, sh: sh, input: sh.Write("text", text)}
}

func (w *wordCount) run() {
	began := time.Now()
	w.sh.Must("run", e2e.Bundle(w.b, e2e.WordCount), "--input", w.input, "--output", strconv.Itoa(len(w.times)), "--memory", "256MiB")
	w.times = append(w.times, time.Since(began))
}

// finish checks every run's output, and reports the median time.
func (w *wordCount) finish() time.Duration {
	for i := range w.times {
		e2e.CheckWordCount(w.b, w.input, w.sh.Path(strconv.Itoa(i)))
	}
	w.b.ReportMetric(median(w.times).Seconds(), "bobbin-s")
	w.b.Log("bobbin:", spread(w.times))
	return median(w.times)
}

// BenchmarkCorpus counts the dictionary six times over, 240 MB, in turns with a
// plain native count on one thread.
func BenchmarkCorpus(b *testing.B) {
	const target = 1.5
	w := newWordCount(b, strings.Repeat(dictionary(b), 6))
	var plain []time.Duration
	for b.Loop() {
		w.run()
		b.StopTimer()
		plain = append(plain, timePlainCount(b, w.input, w.sh.Path("plain")))
		b.StartTimer()
	}
	ratio := w.finish().Seconds() / median(plain).Seconds()
	b.ReportMetric(median(plain).Seconds(), "plain-s")
	b.ReportMetric(ratio, "x-plain")
	b.Log("plain:", spread(plain))
	if ratio > target {
		b.Errorf("%.2f times as long as the plain count; the target is %v", ratio, target)
	}
}

func timePlainCount(b *testing.B, input, output string) time.Duration {
	began := time.Now()
	in, err := os.Open(input)
	if err != nil {
		b.Fatal(err)
	}
	defer in.Close()
	out, err := os.Create(output)
	if err != nil {
		b.Fatal(err)
	}
	defer out.Close()
	if err := e2e.CountWords(out, in); err != nil {
		b.Fatal(err)
	}
	return time.Since(began)
}

// BenchmarkSmallJob counts 20 kB, so it measures all that is not the job.
func BenchmarkSmallJob(b *testing.B) {
	const target = time.Second
	w := newWordCount(b, dictionary(b)[:20_000])
	for b.Loop() {
		w.run()
	}
	if took := w.finish(); took >= target {
		b.Errorf("took %v; the target is under %v", took, target)
	}
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func spread(times []time.Duration) string {
	return fmt.Sprintf("%.2f to %.2f s in %d runs", slices.Min(times).Seconds(), slices.Max(times).Seconds(), len(times))
}
