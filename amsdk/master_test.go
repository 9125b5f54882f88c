package amsdk

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

var small = Resource{Memory: MiB, CPU: Core}

// next returns the next event, which must be an E.
func next[E Event](t *testing.T, m *Master) (event E) {
	t.Helper()
	select {
	case got := <-m.Events():
		event, ok := got.(E)
		if !ok {
			t.Fatalf("got %T %v, want %T (the master's error is %v)", got, got, event, m.Err())
		}
		return event
	case <-time.After(time.Hour):
		t.Fatalf("no %T came", event)
		return event
	}
}

func expectSilence(t *testing.T, m *Master) {
	t.Helper()
	select {
	case event := <-m.Events():
		t.Fatalf("got %T %v (the master's error is %v)", event, event, m.Err())
	case <-time.After(2 * time.Minute):
	}
}

func TestNoEventIsLostOrDoubled(t *testing.T) {
	const tasks = 25
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, func(t *testing.T, c *cluster) {
				c.faults, c.random = 0.25, rand.New(rand.NewPCG(seed, 0))
				m := c.register()
				ask := m.Ask(Ask{Count: tasks, Resource: small})
				history := map[string]string{}
				for exited := 0; exited < tasks; {
					switch event := next[Event](t, m).(type) {
					case Granted:
						history[event.Container] += fmt.Sprint("granted for ", event.Ask)
						m.Launch(event.Container, Command("true"))
					case Started:
						history[event.GetId()] += ", started"
					case Exited:
						history[event.GetId()] += ", " + event.GetReason().String()
						exited++
					}
				}
				expectSilence(t, m)
				for id, story := range history {
					if strings.Replace(story, ", started", "", 1) != fmt.Sprint("granted for ", ask, ", ", Completed) {
						t.Errorf("%s: %s", id, story)
					}
				}
				c.with(func() {
					if len(c.launches) != tasks || c.live != 0 {
						t.Errorf("%d launches, and %d containers left", len(c.launches), c.live)
					}
				})
			})
		})
	}
}

func TestNothingWaitsForATick(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		began := time.Now()
		m := c.register()
		m.SetProgress(&Progress{Status: "starts the pause between reports"})
		synctest.Wait()
		m.Ask(Ask{Count: 1, Resource: small})
		id := next[Granted](t, m).Container
		m.Launch(id, Command("true"))
		if status, err := m.Status(t.Context(), id); err != nil || status.GetState() != pb.ContainerState_CONTAINER_STATE_RUNNING {
			t.Errorf("status %v, error %v", status, err)
		}
		m.Stop(id, TimedOut, "")
		next[Started](t, m)
		if reason := next[Exited](t, m).GetReason(); reason != TimedOut {
			t.Errorf("it ended as %v", reason)
		}
		if took := time.Since(began); took != 0 {
			t.Errorf("it took %v", took)
		}
	})
}

func TestFailedLaunchIsOneExit(t *testing.T) {
	for _, test := range []struct {
		launch *Launch
		refuse error
		reason ExitReason
		want   string
	}{
		{Command("true"), rpc.Errorf(connect.CodePermissionDenied, "wasm only"), Failed, "launch on n1: wasm only"},
		{Command("true"), rpc.Errorf(connect.CodeUnavailable, "no route"), Lost, "launch on n1: no route"},
		{Command(""), nil, Failed, "names no program"},
		{Command("\xff"), nil, Failed, "UTF-8"},
	} {
		simulate(t, func(t *testing.T, c *cluster) {
			c.refuse = test.refuse
			m := c.register()
			m.Ask(Ask{Count: 1, Resource: small})
			m.Launch(next[Granted](t, m).Container, test.launch)
			if exit := next[Exited](t, m); exit.GetReason() != test.reason || !strings.Contains(exit.GetDiagnostics(), test.want) {
				t.Errorf("got %v, want %v and %q", exit, test.reason, test.want)
			}
			expectSilence(t, m)
			if c.live != 0 {
				t.Error("the container was not released")
			}
		})
	}
}

func TestANewSessionHearsWhatStillHolds(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.slots = 1
		m := c.register()
		m.SetBlacklist("n9")
		m.SetProgress(&Progress{Status: "busy"})
		m.Cancel(m.Ask(Ask{Count: 6, Resource: small}), 2)
		m.Cancel(m.Ask(Ask{Count: 1, Resource: small}), 0)
		next[Granted](t, m)
		expectSilence(t, m)
		c.with(func() {
			c.blacklist, c.progress, c.slots = nil, nil, 100
			c.restart()
		})
		for range 3 {
			next[Granted](t, m)
		}
		expectSilence(t, m)
		if !slices.Equal(c.blacklist, []string{"n9"}) || c.progress.GetStatus() != "busy" || c.live != 4 {
			t.Errorf("blacklist %v, progress %v, %d containers", c.blacklist, c.progress, c.live)
		}
	})
}

func TestGrantThatCrossesACancelIsReleased(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.slots = 0
		m := c.register()
		ask := m.Ask(Ask{Count: 2, Resource: small})
		synctest.Wait()
		c.with(func() {
			c.slots = 2
			c.schedule()
			m.Cancel(ask, 1)
		})
		next[Granted](t, m)
		expectSilence(t, m)
		if c.live != 1 {
			t.Errorf("%d containers are held", c.live)
		}
	})
}

func TestRefusals(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		m := c.register()
		for want, ask := range map[string]Ask{
			"no node is that large": {Count: 1, Resource: Resource{Memory: 2 * GiB, CPU: Core}},
			"count must be":         {Resource: small},
			"above zero":            {Count: 1},
		} {
			id := m.Ask(ask)
			if refused := next[Refused](t, m); refused.Ask != id || !strings.Contains(refused.Reason, want) {
				t.Errorf("got %v, want %d: %s", refused, id, want)
			}
		}
	})
}

func TestProgressThatIsRoundedAboveOneIsOne(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		m := c.register()
		m.SetProgress(&Progress{Fraction: 1 + 3e-16})
		expectSilence(t, m)
		c.with(func() {
			if got := c.progress.GetFraction(); got != 1 {
				t.Errorf("the ResourceManager got %v, which it would refuse", got)
			}
		})
	})
}

func TestProgressIsCoalesced(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		m := c.register()
		for i := range 1000 {
			m.SetProgress(&Progress{Status: fmt.Sprint("\xff", i)})
			time.Sleep(time.Millisecond)
		}
		expectSilence(t, m)
		if c.allocates > 12 || c.progress.GetStatus() != "\uFFFD999" {
			t.Errorf("%d calls, the last with %v", c.allocates, c.progress)
		}
	})
}

func TestRunGivesTheVerdict(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.faults = 0.3
		err := Run(t.Context(), Options{Transport: c}, func(_ context.Context, m *Master) error {
			m.SetProgress(&Progress{Status: "last words"})
			return errors.New("bad \xff input")
		})
		if v := c.verdict; err != nil || v.GetStatus() != pb.FinalStatus_FINAL_STATUS_FAILED ||
			v.GetDiagnostics() != "bad \uFFFD input" || v.GetProgress().GetStatus() != "last words" {
			t.Errorf("verdict %v, error %v", v, err)
		}
	})
}

func TestAnEndedAttemptGivesNoVerdict(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		err := Run(t.Context(), Options{Transport: c}, func(ctx context.Context, m *Master) error {
			c.with(func() { c.over = true })
			for range m.Events() {
			}
			return ctx.Err()
		})
		if err == nil || !strings.Contains(err.Error(), "the attempt is over") || c.verdict != nil {
			t.Errorf("verdict %v, error %v", c.verdict, err)
		}
	})
}
