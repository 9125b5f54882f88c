package core

import (
	"strings"
	"testing"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/queues"
)

func TestUnmanagedMasterMayPauseButNotVanish(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	c, err := New(simConfig, queues.Config{
		Kind: queues.FIFO, Root: queues.Queue{Queues: []queues.Queue{{Name: "a"}}},
	}, Stored{}, now)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(err)
	var final *pb.ApplicationReport
	pass := func(d time.Duration) {
		for end := now.Add(d); !now.After(end); now = now.Add(time.Second) {
			c.SetTime(now)
			for writes := c.Advance().Writes; len(writes) > 0; writes = c.Advance().Writes {
				for _, write := range writes {
					if report, ok := write.Value.(*pb.ApplicationReport); ok {
						final = report
					}
				}
				c.Saved(true)
			}
		}
		check(c.Check())
	}
	id, err := c.Submit(Submission{
		Submission: &pb.Submission{Queue: "a", Unmanaged: true}, User: "ana",
	}, func(string) error { return nil })
	check(err)
	pass(time.Second)
	app, err := c.Application(id)
	check(err)
	master, err := app.Attach()
	check(err)
	_, err = c.RegisterMaster(master.ID, &pb.RegisterMasterRequest{})
	check(err)
	for range 3 {
		pass(unmanagedTimeout - time.Minute)
		check(c.CheckMaster(master.ID))
	}
	pass(unmanagedTimeout + time.Minute)
	if !strings.Contains(final.GetDiagnostics(), "was silent for 1h") || c.CheckMaster(master.ID) == nil {
		t.Errorf("after the silence, the final report is %v", final)
	}
}
