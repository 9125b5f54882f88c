//go:build large

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// These need about 8 GB of disk. BOBBIN_LARGE_PERCENT=10 runs them at a tenth of the size.

const (
	twoGB     = 20_000_000 // records of 100 bytes
	container = 128 << 20
)

func scaled(t testing.TB, n int64) int64 {
	percent, err := strconv.ParseInt(cmp.Or(os.Getenv("BOBBIN_LARGE_PERCENT"), "100"), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return n * percent / 100
}

// peakMemory fails the test if a worker was not measured, or did not end well.
func peakMemory(t testing.TB, report Report) (peak int64) {
	t.Helper()
	for _, c := range report.Containers {
		if c.Role == "task" {
			peak = max(peak, c.PeakMemory)
		}
		if c.Reason == "out_of_memory" {
			t.Errorf("%s ran out of memory", c.ID)
		}
	}
	if peak == 0 || peak > container || report.Counters["tasks"]["failed"] > 0 {
		t.Errorf("workers peaked at %d bytes, and %d attempts failed", peak, report.Counters["tasks"]["failed"])
	}
	return peak
}

func TestLargeSortFitsSmallContainers(t *testing.T) {
	report := terasort(t, NewShell(t), scaled(t, twoGB), "--memory", "128MiB")
	t.Logf("peak %d MiB, %d spills", peakMemory(t, report)>>20, report.Counters["shuffle"]["spills"])
}

func TestLargeGroupFitsASmallContainer(t *testing.T) {
	sh, records := NewShell(t), scaled(t, twoGB)
	var report Report
	sh.JSON(&report, "run", Bundle(t, salesJob), "--no-input", "--output", "out", "--param", fmt.Sprint("skew=", records), "--memory", "128MiB", "--reducers", "4")
	got := slices.Sorted(strings.Lines(readParts(t, sh.Path("out"))))
	if want := []string{fmt.Sprintf("false\t%d\n", records/10), fmt.Sprintf("true\t%d\n", records/10*9)}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	t.Logf("peak %d MiB", peakMemory(t, report)>>20)
}

func TestLargeNumberOfFilesTakesFewContainers(t *testing.T) {
	sh, files := NewShell(t), scaled(t, 10_000)
	var all strings.Builder
	for i := range files {
		text := fmt.Sprintf("word%d of file %d\n", i%97, i)
		sh.Write(fmt.Sprintf("in/%d/%d.txt", i%10, i), text)
		all.WriteString(text)
	}
	var report Report
	sh.JSON(&report, "run", Bundle(t, WordCount), "--input", "in", "--output", "out")
	CheckWordCount(t, sh.Write("all", all.String()), sh.Path("out"))
	tasks := report.Counters["tasks"]["succeeded"]
	if report.Counters["input"]["files"] != files || tasks > 100 || int64(len(report.Containers)) > tasks+2 {
		t.Errorf("%v took %d tasks in %d containers", report.Counters["input"], tasks, len(report.Containers))
	}
	t.Logf("%d tasks in %d containers", tasks, len(report.Containers))
}

// BenchmarkLargeScaling sorts 200 MB and then 2 GB. The targets are at most 12
// times the time, and the same memory within a tenth.
func BenchmarkLargeScaling(b *testing.B) {
	sh := NewShell(b)
	measure := func(rows int64) (seconds, peak float64) {
		sh.Must("run", Bundle(b, terasortJob), "--overwrite", "--param", "step=generate", "--param", fmt.Sprint("rows=", rows), "--no-input", "--output", "in")
		var report Report
		start := time.Now()
		sh.JSON(&report, "run", Bundle(b, terasortJob), "--overwrite", "--input", "in", "--output", "out", "--memory", "128MiB")
		return time.Since(start).Seconds(), float64(peakMemory(b, report))
	}
	for b.Loop() {
		shortTime, smallPeak := measure(scaled(b, twoGB/10))
		longTime, largePeak := measure(scaled(b, twoGB))
		b.ReportMetric(longTime, "s/sort")
		b.ReportMetric(longTime/shortTime, "time-ratio")
		b.ReportMetric(largePeak/smallPeak, "memory-ratio")
		if longTime > 12*shortTime || largePeak > 1.1*smallPeak {
			b.Errorf("from %.1f s and %.0f bytes to %.1f s and %.0f bytes", shortTime, smallPeak, longTime, largePeak)
		}
	}
}
