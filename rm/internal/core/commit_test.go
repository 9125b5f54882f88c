package core

import (
	"strings"
	"testing"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/rm/queues"
)

func TestAKillWaitsOnlySoLongForACommitEvenAcrossARestart(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	now := time.Unix(1_800_000_000, 0)
	config := queues.Config{Kind: queues.FIFO, Root: queues.Queue{Queues: []queues.Queue{{Name: "a"}}}}
	c, err := New(simConfig, config, Stored{}, now)
	check(err)
	var stored Stored
	pass := func(d time.Duration) {
		now = now.Add(d)
		c.SetTime(now)
		for writes := c.Advance().Writes; len(writes) > 0; writes = c.Advance().Writes {
			for _, write := range writes {
				switch record := write.Value.(type) {
				case *state.Cluster:
					stored.Cluster = record
				case *state.Application:
					stored.Applications = []*state.Application{record}
				}
			}
			c.Saved(true)
		}
	}
	submission := Submission{Submission: &pb.Submission{Queue: "a", Unmanaged: true}, User: "ana"}
	id, err := c.Submit(submission, func(string) error { return nil })
	check(err)
	pass(0)
	app, err := c.Application(id)
	check(err)
	master, err := app.Attach()
	check(err)
	check(c.BeginCommit(master.ID))
	check(c.Kill(id, "killed by ana"))
	pass(finishGrace - time.Second)
	if verdict := stored.Applications[0].Verdict; verdict != nil {
		t.Fatalf("the kill did not wait: %v", verdict)
	}

	c, err = New(simConfig, config, stored, now)
	check(err)
	pass(time.Second)
	report := stored.Applications[0].Report
	if report.FinalStatus != pb.FinalStatus_FINAL_STATUS_KILLED || !strings.Contains(report.Diagnostics, "commit had begun") {
		t.Errorf("after the wait, the report is %v", report)
	}
}
