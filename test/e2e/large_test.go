//go:build large

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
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
	sh.JSON(&report, "run", Bundle(t, salesJob), "--no-input", "--output", "out", "--param", fmt.Sprint("skew=", records),
		"--memory", "128MiB", "--reducers", "4")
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

// BenchmarkLargeScaling sorts 200 MB and 2 GB in turns, three times. The targets, for
// the means, are at most 12 times the time, and the same memory within a tenth.
func BenchmarkLargeScaling(b *testing.B) {
	const rounds = 3
	for _, input := range []string{"cached", "uncached"} {
		b.Run(input, func(b *testing.B) {
			sh := NewShell(b)
			for b.Loop() {
				var seconds, peak [2]float64
				for range rounds {
					for i, rows := range []int64{twoGB / 10, twoGB} {
						s, p := timeSort(b, sh, scaled(b, rows), input == "cached")
						seconds[i], peak[i] = seconds[i]+s/rounds, peak[i]+p/rounds
					}
				}
				b.Logf("from %.2f s and %.1f MiB to %.1f s and %.1f MiB", seconds[0], peak[0], seconds[1], peak[1])
				b.ReportMetric(seconds[1]/seconds[0], "time-ratio")
				if seconds[1] > 12*seconds[0] || peak[1] > 1.1*peak[0] {
					b.Error("a target is missed")
				}
			}
		})
	}
}

// timeSort sorts rows that another job has just made, and so left out of the page cache.
func timeSort(b *testing.B, sh *Shell, rows int64, readFirst bool) (seconds, peakMiB float64) {
	job, dir := Bundle(b, terasortJob), sh.Path(fmt.Sprint(rows))
	sh.Must("run", job, "--param", "step=generate", "--param", fmt.Sprint("rows=", rows), "--no-input", "--output", dir+"/in")
	defer os.RemoveAll(dir)
	if readFirst {
		if err := exec.Command("sh", "-c", `cat "$0"/in/part-* >/dev/null`, dir).Run(); err != nil {
			b.Fatal(err)
		}
	}
	var report Report
	start := time.Now()
	sh.JSON(&report, "run", job, "--input", dir+"/in", "--output", dir+"/out", "--memory", "128MiB")
	return time.Since(start).Seconds(), float64(peakMemory(b, report)) / (1 << 20)
}
