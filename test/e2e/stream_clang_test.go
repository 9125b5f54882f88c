//go:build clang

package e2e

import (
	_ "embed"
	"os/exec"
	"testing"
)

//go:embed testdata/sum.py
var pythonReducer string

func TestStreamingExampleWithPython(t *testing.T) {
	t.Parallel()
	words := once(t, "words.wasm", func(path string) *exec.Cmd {
		return exec.Command("clang", "--target=wasm32-wasi", "-O2", "-std=c17",
			"-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror",
			"-o", path, "examples/streaming/words.c")
	})
	sh := NewShell(t)
	sh.Write("book", "to be\r\n\n  or not\tto be")
	reducer := sh.Write("scripts/sum.py", pythonReducer)
	var report Report
	sh.JSON(&report, "stream", "-input", "book", "-output", "counts", "-mapper", words, "-file", reducer,
		"-reducer", reducer, "--memory", "64MiB")
	if got := sh.Read("counts/part-00000"); got != "be\t2\nnot\t1\nor\t1\nto\t2\n" {
		t.Errorf("the counts are %q", got)
	}
	if counters := report.Counters["words"]; counters["blank lines"] != 1 || counters["distinct"] != 4 {
		t.Errorf("the counters are %v", counters)
	}
}
