package amsdk

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// script has each try of a task end for the next of its reasons, and complete
// once those run out. A try that completes takes longer than one that does not.
func (c *cluster) script(reasons map[string][]ExitReason) {
	c.behave = func(launch *Launch) (time.Duration, ExitReason) {
		id := launch.GetEnv()["BOBBIN_TASK"]
		if len(reasons[id]) == 0 {
			return time.Minute, Completed
		}
		reason := reasons[id][0]
		reasons[id] = reasons[id][1:]
		return time.Second, reason
	}
}

// runGroup runs n tasks, and returns a line for each result, in the order of the tasks.
func (c *cluster) runGroup(config GroupConfig, n int) (lines []string) {
	config.Name, config.Launch = "g", Command("true")
	r := NewRunner(c.register())
	r.Group(config).Add(make([]Task, n)...)
	err := r.Run(c.t.Context(), func(result Result) error {
		lines = append(lines, fmt.Sprintf("%s x%d: %v", result.Task.ID, result.Tries, result.Err))
		return nil
	})
	if err != nil {
		c.t.Fatal(err)
	}
	slices.Sort(lines)
	return lines
}

func TestRetries(t *testing.T) {
	for _, test := range []struct {
		name   string
		config GroupConfig
		script map[string][]ExitReason
		want   []string
	}{
		{
			"only failures count", GroupConfig{Retries: 1},
			map[string][]ExitReason{"0": {Preempted, Failed, Lost}, "1": {TimedOut, OutOfMemory}},
			[]string{"0 x4: <nil>", "1 x2: g 1 ran out of memory on n1 after 2 tries"},
		},
		{
			"losses have a bound", GroupConfig{},
			map[string][]ExitReason{"0": slices.Repeat([]ExitReason{Lost}, 99)},
			[]string{"0 x10: g 0 was lost with its node on n1 after 10 tries", "1 x1: <nil>"},
		},
		{
			"a gang runs again as a whole", GroupConfig{Gang: true, Retries: 1},
			map[string][]ExitReason{"1": {Preempted, Failed}},
			[]string{"0 x3: <nil>", "1 x3: <nil>"},
		},
		{
			"a gang fails as a whole", GroupConfig{Gang: true},
			map[string][]ExitReason{"1": {TimedOut}},
			[]string{"0 x1: g 0 was stopped with its gang", "1 x1: g 1 timed out on n1"},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			simulate(t, func(t *testing.T, c *cluster) {
				c.script(test.script)
				if diff := cmp.Diff(test.want, c.runGroup(test.config, 2)); diff != "" {
					t.Error(diff)
				}
			})
		})
	}
}

func TestParallelismIsBounded(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		if results := c.runGroup(GroupConfig{Parallelism: 3}, 10); len(results) != 10 || c.peak != 3 {
			t.Errorf("%d results, at most %d at once", len(results), c.peak)
		}
	})
}

func TestManyTasksRunOnceEachWithFewAsks(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		const tasks = 2*maxAsked + 100
		c.slots, c.faults, c.random = 100, 0.05, rand.New(rand.NewPCG(1, 2))
		results := c.runGroup(GroupConfig{}, tasks)
		c.with(func() {
			if len(slices.Compact(results)) != tasks || len(c.launches) != tasks || c.peakAsked > maxAsked {
				t.Errorf("%d results, %d launches, %d asked at once", len(results), len(c.launches), c.peakAsked)
			}
		})
	})
}

func TestTasksAreAddedAsResultsArrive(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		r := NewRunner(c.register())
		g := r.Group(GroupConfig{Name: "search", Launch: Command("try", "-q"), Timeout: time.Minute})
		g.Add(Task{ID: "x", Args: []string{"x"}})
		err := r.Run(t.Context(), func(result Result) error {
			id := (result.Task.ID + "x")[:min(len(result.Task.ID)+1, 3)] // "xxx" is proposed twice
			g.Add(Task{ID: id, Args: []string{id}, Env: map[string]string{"PARENT": result.Task.ID}})
			return result.Err
		})
		var got []string
		for _, l := range c.launches {
			env, timeout := l.GetEnv(), l.GetTimeout().AsDuration()
			got = append(got, fmt.Sprint(l.GetName(), l.GetNative().GetArgv(), env["BOBBIN_INDEX"], env["PARENT"], " ", timeout))
		}
		want := []string{"search x[try -q x]0 1m0s", "search xx[try -q xx]1x 1m0s", "search xxx[try -q xxx]2xx 1m0s"}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Error(err, diff)
		}
	})
}

func TestRunnerGivesEverythingBackAfterAnError(t *testing.T) {
	for want, size := range map[string]Bytes{"b 0 timed out": MiB, "b cannot get its containers: no node is that large": 2 * GiB} {
		simulate(t, func(t *testing.T, c *cluster) {
			c.behave = func(l *Launch) (time.Duration, ExitReason) {
				if l.GetName() == "b 0" {
					return time.Second, TimedOut
				}
				return 24 * time.Hour, Completed
			}
			r := NewRunner(c.register())
			r.Group(GroupConfig{Name: "b", Launch: Command("true"), Resource: Resource{Memory: size}}).Add(Task{})
			r.Group(GroupConfig{Name: "a", Launch: Command("true")}).Add(make([]Task, 10)...)
			if err := r.Run(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
			time.Sleep(time.Minute)
			c.with(func() {
				if c.live != 0 {
					t.Errorf("%d containers are still held", c.live)
				}
			})
		})
	}
}

// Each result decides the next tasks, whose ids are their places: a master that
// got the results in another order would mix them up.
func TestRestartedMastersRepeatNothing(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		const tasks = 300
		c.behave = func(*Launch) (time.Duration, ExitReason) {
			return time.Duration(1+c.random.IntN(5000)) * time.Millisecond, Completed
		}
		var before []string
		for done := false; !done; {
			m := c.register()
			ctx, stop := context.WithTimeout(t.Context(), 40*time.Second)
			r := NewRunner(m)
			g := r.Group(GroupConfig{Name: "g", Launch: Command("true"), Capture: true})
			g.Add(make([]Task, 4)...)
			var got []string
			err := r.Run(ctx, func(result Result) error {
				got = append(got, string(result.Stdout))
				if len(got) <= tasks-4 {
					g.Add(Task{})
				}
				return result.Err
			})
			stop()
			m.Close()
			if len(got) < len(before) || !slices.Equal(got[:len(before)], before) {
				t.Fatalf("after the results %q, the next master got %q", before, got)
			}
			before, done = got, err == nil
			time.Sleep(2 * time.Second) // Some tasks end unseen.
			c.with(func() { c.attempt++ })
		}
		slices.Sort(before)
		if len(slices.Compact(before)) != tasks || len(c.launches) != tasks || c.attempt < 4 {
			t.Errorf("%d results from %d launches, in %d attempts and %d pages", len(before), len(c.launches), c.attempt-1, len(c.saved))
		}
	})
}

func TestServiceBacksOffAndShrinks(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		began, starts := time.Now(), []int{}
		c.behave = func(l *Launch) (time.Duration, ExitReason) {
			if l.GetName() == "s steady" {
				return 24 * time.Hour, Completed
			}
			starts = append(starts, int(time.Since(began).Seconds()))
			return time.Millisecond, Failed
		}
		r := NewRunner(c.register())
		g := r.Group(GroupConfig{Name: "s", Launch: Command("true"), Service: true})
		g.Add(Task{ID: "steady"}, Task{ID: "crashing"})
		ctx, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		time.AfterFunc(200*time.Second, func() {
			if err := r.Do(ctx, func() { g.Remove("steady", "crashing") }); err != nil {
				t.Error(err)
			}
		})
		if err := r.Run(ctx, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
		if want := []int{0, 1, 3, 7, 15, 31, 63, 123, 183}; !slices.Equal(starts, want) || c.live != 0 {
			t.Errorf("it started at %v, want %v; %d containers are left", starts, want, c.live)
		}
	})
}

func TestAServiceReusesOnlyVacantIndexes(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.behave = func(*Launch) (time.Duration, ExitReason) { return 24 * time.Hour, Completed }
		r := NewRunner(c.register())
		g := r.Group(GroupConfig{Name: "s", Launch: Command("true"), Service: true})
		g.Add(Task{ID: "a"}, Task{ID: "b"}, Task{ID: "c"})
		g.Remove("b", "a", "a", "unknown")
		g.Add(Task{ID: "c"}, Task{ID: "d"}, Task{ID: "e"}, Task{ID: "f"})
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		if err := r.Run(ctx, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
		var got []string
		for _, l := range c.launches {
			got = append(got, l.GetEnv()["BOBBIN_TASK"]+l.GetEnv()["BOBBIN_INDEX"])
		}
		slices.Sort(got)
		if !slices.Equal(got, []string{"c2", "d0", "e1", "f3"}) {
			t.Errorf("the tasks and their indexes are %q", got)
		}
	})
}
