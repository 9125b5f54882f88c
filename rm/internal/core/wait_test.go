package core

import (
	"slices"
	"testing"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/queues"
)

func TestAWaitIsShownWhileItLastsAndCountedOnce(t *testing.T) {
	start := time.Unix(1, 0)
	c, err := New(Config{KeepEnded: 1}, queues.Config{}, Stored{}, start)
	if err != nil {
		t.Fatal(err)
	}
	var waits []Wait
	advance := func(to time.Duration) {
		c.SetTime(start.Add(to))
		for {
			effects := c.Advance()
			waits = append(waits, effects.Waits...)
			if len(effects.Writes) == 0 {
				return
			}
			c.Saved(true)
		}
	}
	submission := &pb.Submission{Master: &pb.Launch{}, MasterResource: &pb.Resource{MemoryBytes: 1 << 20}}
	id, err := c.Submit(Submission{Submission: submission, User: "ana"}, func(string) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	advance(0)
	advance(time.Minute) // there is no node
	if got := c.LongestWaits()["root.default"]; got != time.Minute || len(waits) > 0 {
		t.Errorf("after a minute, the longest wait is %v, and these have ended: %v", got, waits)
	}
	if err := c.Kill(id, "tired of waiting"); err != nil {
		t.Fatal(err)
	}
	advance(2 * time.Minute)
	if !slices.Equal(waits, []Wait{{"root.default", time.Minute}}) || len(c.LongestWaits()) > 0 {
		t.Errorf("after the kill, %v have ended, and %v go on", waits, c.LongestWaits())
	}
}

func TestAWaitLeavesOutTheStartOfTheMaster(t *testing.T) {
	var w waitClock
	w.resume(time.Unix(10, 0))
	w.pause(time.Unix(13, 0))
	w.resume(time.Unix(20, 0))
	w.resume(time.Unix(21, 0)) // a second ask
	if got := w.read(time.Unix(24, 0)); got != 7*time.Second {
		t.Errorf("got %v, want 7s", got)
	}
}
