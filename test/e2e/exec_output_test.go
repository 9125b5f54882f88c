package e2e

import (
	"strings"
	"testing"
)

func TestExecPassesOnEveryByteOrFails(t *testing.T) {
	t.Parallel()
	cluster := NewShell(t).InitCluster(1)
	cluster.Nodes[0].Append("limits: {log: 1KiB, output: 8KiB}")
	cluster.Start()
	sh := cluster.Admin

	const size = 3893 // of what seq 1000 prints
	whole := sh.Must("exec", "seq", "1000")
	if logged := sh.Must("app", "logs", "--container", "task 0", "--stdout"); len(whole) != size || logged != whole {
		t.Errorf("exec printed %d bytes and app logs %d, want %d", len(whole), len(logged), size)
	}
	if lines := strings.Count(sh.Must("exec", "-n", "2", "seq", "1000"), "\n"); lines != 2000 {
		t.Errorf("two tasks printed %d lines", lines)
	}

	for _, args := range [][]string{
		{"exec", "-n", "2", "seq", "10000"},
		{"exec", "--json", "seq", "10000"},
		{"exec", "sh", "-c", "seq 10000 >&2; exit 1"},
		{"exec", "seq", "10000"},
		{"app", "logs"},
		{"app", "logs", "--json"},
	} {
		if result := sh.Run(args...); result.Status != 1 || !strings.Contains(result.Stderr, "wrote 48,894 bytes") {
			t.Errorf("%q: status %d, and no word of the cut in %.200q", args, result.Status, result.Stderr)
		}
	}
	if end := sh.Must("app", "logs", "--container", "task 0", "--stdout", "--lines", "1"); end != "10000\n" {
		t.Errorf("the last line is %q", end)
	}
}
