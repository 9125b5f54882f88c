package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestWordCountMatchesPlainGo(t *testing.T) {
	text := Text(1, 400_000)
	for _, c := range []struct {
		nodes, reducers   int
		split, sortBuffer string
	}{
		{nodes: 1, reducers: 1, split: "1GiB"},
		{nodes: 1, reducers: 4, split: "50000"},
		{nodes: 1, reducers: 2, split: "128KiB", sortBuffer: "4KiB"},
		{nodes: 3, reducers: 1, split: "9973"},
		{nodes: 3, reducers: 7, split: "32KiB", sortBuffer: "8KiB"},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			sh := NewShell(t)
			input := sh.Write("text", text)
			args := []string{"run", Bundle(t, WordCount), "--input", input, "--output", "out",
				"--nodes", strconv.Itoa(c.nodes), "--reducers", strconv.Itoa(c.reducers), "--split-size", c.split}
			if c.sortBuffer != "" {
				args = append(args, "--sort-buffer", c.sortBuffer)
			}
			var report Report
			sh.JSON(&report, args...)
			if parts := CheckWordCount(t, input, sh.Path("out")); parts != c.reducers {
				t.Errorf("%d parts, want %d", parts, c.reducers)
			}
			if spills := report.Counters["shuffle"]["spills"]; (spills > 0) != (c.sortBuffer != "") {
				t.Errorf("%d spills", spills)
			}
			nodes := map[string]bool{}
			for _, container := range report.Containers {
				nodes[container.Node] = true
			}
			if c.nodes > 1 && len(nodes) == 1 {
				t.Errorf("everything ran on %v", nodes)
			}
			sh.CheckClean()
		})
	}
}

// The job has three stages, and keys that are numbers.
func TestWordsByCount(t *testing.T) {
	sh := NewShell(t)
	text := Text(2, 100_000)
	sh.Must("run", Repo("test/e2e/testdata/bycount"), "--input", sh.Write("text", text), "--output", "out",
		"--split-size", "30k", "--reducers", "1")

	counts, words := map[string]int{}, make([]int, len(text))
	for word := range strings.FieldsSeq(text) {
		counts[word]++
	}
	for _, count := range counts {
		words[count]++
	}
	var want strings.Builder
	for count, n := range words {
		if n > 0 {
			fmt.Fprintf(&want, "%d\t%d\n", count, n)
		}
	}
	if got := sh.Read("out/part-00000"); got != want.String() {
		t.Errorf("got\n%swant\n%s", got, &want)
	}
}
