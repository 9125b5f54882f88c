//go:build slow

package e2e

import (
	"strings"
	"testing"
)

// No one task sees both cells, so it is the master that must notice.
func TestAnInputHasOneDecimalMarkAcrossTasks(t *testing.T) {
	sh := NewShell(t)
	sh.Write("in/a.csv", "item;price\nx;1.299,99\n")
	sh.Write("in/b.csv", "item;price\ny;1.299\n")
	run := []string{"run", Bundle(t, "test/e2e/testdata/prices"), "--input", "in", "--output", "out", "--split-size", "100B"}

	result := sh.Run(run...)
	for _, want := range []string{"a.csv, byte 11", "b.csv, byte 11", "WithDecimalComma()"} {
		if result.Status == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("got %+v, want a failure with %s", result, want)
		}
	}
	sh.Must(append(run, "--param", "decimal=comma")...)
	if first, second := sh.Read("out/part-00000"), sh.Read("out/part-00001"); first+second != "x\t1299.99\ny\t1299\n" {
		t.Errorf("the parts are %q and %q", first, second)
	}
}

func TestStreamingReadsZeroBytesOnlyIfAsked(t *testing.T) {
	sh := NewShell(t)
	sh.Write("log", "a\x00b\n")
	stream := []string{"stream", "--input", "log", "--output", "out", "--reducers", "0", "--mapper", "cat"}

	const setting = "bobbin.input.zero.bytes=true"
	result := sh.Run(stream...)
	if result.Status == 0 || !strings.Contains(result.Stderr, "log: the file is not text") || !strings.Contains(result.Stderr, setting) {
		t.Errorf("got %+v", result)
	}
	sh.Must(append(stream, "-D", setting)...)
	if got := sh.Read("out/part-00000"); got != "a\x00b\n" {
		t.Errorf("got %q", got)
	}
}
