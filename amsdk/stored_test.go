package amsdk

import (
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAJournalOfFormat1IsReplayed(t *testing.T) {
	page, err := os.ReadFile("testdata/format1/journal.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	simulate(t, func(t *testing.T, c *cluster) {
		c.attempt, c.saved["runner/1/000000"] = 2, page
		r := NewRunner(c.register())
		r.Group(GroupConfig{Name: "g", Launch: Command("true"), Capture: true}).Add(make([]Task, 2)...)
		var got []string
		err := r.Run(t.Context(), func(result Result) error {
			got = append(got, fmt.Sprintf("%s x%d on %s, %v, %q: %v",
				result.Task.ID, result.Tries, result.Status.GetNode(), result.Status.GetReason(), result.Stdout, result.Err))
			return nil
		})
		want := []string{
			`1 x2 on n1, EXIT_REASON_TIMEOUT, "": g 1 timed out on n1 after 2 tries`,
			`0 x1 on n1, EXIT_REASON_COMPLETED, "g 0": <nil>`,
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" || len(c.launches) > 0 {
			t.Error(err, diff, c.launches)
		}
	})
}

func TestAJournalOfFormat2IsResumed(t *testing.T) {
	page, err := os.ReadFile("testdata/format2/journal.deflate")
	if err != nil {
		t.Fatal(err)
	}
	simulate(t, func(t *testing.T, c *cluster) {
		c.attempt, c.saved["runner/2/000000"] = 2, page
		c.script(map[string][]ExitReason{"1": {TimedOut}})
		want := []string{"0 x1: <nil>", "1 x2: g 1 timed out on n1 after 2 tries"}
		if diff := cmp.Diff(want, c.runGroup(GroupConfig{Retries: 1}, 2)); diff != "" || len(c.launches) != 1 {
			t.Error(diff, c.launches)
		}
	})
}
