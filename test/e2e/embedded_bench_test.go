//go:build bench

package e2e

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

// timeWordCount times the whole command, the start of its embedded cluster included.
func timeWordCount(b *testing.B, sh *Shell, input string) float64 {
	bundle, start := Bundle(b, WordCount), time.Now()
	sh.Must("run", bundle, "--input", input, "--output", "out", "--overwrite", "--memory", "256MiB")
	return time.Since(start).Seconds()
}

// BenchmarkEmbedded counts words with a bundle that the node has compiled before.
// The targets are a second for 20 kB, and 1.5 times a plain count's time for 240 MB.
func BenchmarkEmbedded(b *testing.B) {
	text, err := Dictionary()
	if err != nil {
		b.Fatal(err)
	}
	sh := NewShell(b)
	small, large := sh.Write("small", string(text[:20_000])), sh.Write("large", strings.Repeat(string(text), 6))
	timeWordCount(b, sh, small)
	for b.Loop() {
		short := timeWordCount(b, sh, small)
		CheckWordCount(b, small, sh.Path("out"))
		long, plain := timeWordCount(b, sh, large), timePlainCount(b, large)
		CheckWordCount(b, large, sh.Path("out"))
		b.ReportMetric(short, "s/20kB")
		b.ReportMetric(long, "s/240MB")
		b.ReportMetric(long/plain, "of-plain")
		if short > 1 || long > 1.5*plain {
			b.Errorf("20 kB took %.2f s; 240 MB took %.1f s, and the plain count %.1f s", short, long, plain)
		}
	}
}

func timePlainCount(b *testing.B, input string) float64 {
	start := time.Now()
	in, err := os.Open(input)
	if err != nil {
		b.Fatal(err)
	}
	defer in.Close()
	if err := CountWords(io.Discard, in); err != nil {
		b.Fatal(err)
	}
	return time.Since(start).Seconds()
}
