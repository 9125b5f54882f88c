package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

func step(name string, input mrtest.Files) (mrtest.Result, error) {
	return mrtest.Run(terasort, mrtest.Case{Input: input, Params: map[string]string{"step": name, "rows": "5000"}})
}

func TestTerasort(t *testing.T) {
	made, err := step("generate", nil)
	if len(made.Output) != 5000*recordSize {
		t.Fatalf("made %d bytes, %v", len(made.Output), err)
	}
	sorted, err := step("sort", mrtest.Text(made.Output))
	if err != nil {
		t.Fatal(err)
	}
	low, high := sorted.Output[:7*recordSize], sorted.Output[7*recordSize:]
	want := fmt.Sprintf("rows\t5000\nchecksum\t%d\n", made.Counters["checksum"])
	if got, err := step("validate", mrtest.Files{"part-0": low, "part-1": high}); got.Output != want {
		t.Errorf("got %q, %v; want %q", got.Output, err, want)
	}
	for want, parts := range map[string]mrtest.Files{
		"follows":                    mrtest.Text(made.Output),
		"part-1 starts with the key": {"part-0": high, "part-1": low},
		"ends 1 bytes into a record": mrtest.Text(low + "x"),
	} {
		if _, err := step("validate", parts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
