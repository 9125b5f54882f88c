//go:build bench

package e2e

import (
	"strings"
	"testing"
)

func TestDictionaryMatchesPlainGo(t *testing.T) {
	text, err := Dictionary()
	if err != nil {
		t.Fatal(err)
	}
	input := NewShell(t).Write("gcide", string(text))
	for _, flags := range []string{
		"--nodes 1",
		"--nodes 1 --split-size 64MiB --reducers 1",
		"--nodes 1 --split-size 7777777B --reducers 3 --sort-buffer 1MiB",
		"--nodes 3 --split-size 1MiB --reducers 8",
		"--nodes 3 --split-size 5MiB --reducers 2 --sort-buffer 256KiB",
	} {
		t.Run(flags, func(t *testing.T) {
			sh := NewShell(t)
			var report Report
			sh.JSON(&report, append([]string{"run", Bundle(t, WordCount), "--input", input, "--output", "out"},
				strings.Fields(flags)...)...)
			CheckWordCount(t, input, sh.Path("out"))
			if strings.Contains(flags, "--sort-buffer") && report.Counters["shuffle"]["spills"] == 0 {
				t.Error("nothing spilled")
			}
			sh.CheckClean()
		})
	}
}
