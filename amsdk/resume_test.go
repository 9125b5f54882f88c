package amsdk

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// runThroughRestarts is [cluster.runGroup] with masters that each live only so long.
// Between two of them some time passes, in which tasks end unseen.
func (c *cluster) runThroughRestarts(config GroupConfig, n int, life time.Duration) (lines []string) {
	config.Name, config.Launch = "g", Command("true")
	for {
		m := c.register()
		ctx, stop := context.WithTimeout(c.t.Context(), life)
		r := NewRunner(m)
		r.Group(config).Add(make([]Task, n)...)
		lines = nil
		err := r.Run(ctx, func(result Result) error {
			lines = append(lines, fmt.Sprintf("%s x%d: %v", result.Task.ID, result.Tries, result.Err))
			return nil
		})
		stop()
		m.Close()
		if err == nil {
			slices.Sort(lines)
			return lines
		}
		if !errors.Is(err, context.DeadlineExceeded) || c.attempt > 1000 {
			c.t.Fatalf("attempt %d: %v", c.attempt, err)
		}
		time.Sleep(700 * time.Millisecond)
		c.with(func() { c.attempt++ })
	}
}

func TestRestartsChangeNoResult(t *testing.T) {
	// In each case a task would complete if it got one try more than it should.
	for name, test := range map[string]struct {
		config GroupConfig
		script map[string][]ExitReason
		want   []string
	}{
		"a failure stands": {
			GroupConfig{},
			map[string][]ExitReason{"0": {Failed}},
			[]string{"0 x1: g 0 failed on n1: exit status 0", "1 x1: <nil>"},
		},
		"retries are not renewed": {
			GroupConfig{Retries: 2},
			map[string][]ExitReason{"0": {Failed, Failed, Failed}, "1": {Failed, Failed}},
			[]string{"0 x3: g 0 failed on n1 after 3 tries: exit status 0", "1 x3: <nil>"},
		},
		"a gang's failure stands": {
			GroupConfig{Gang: true, Retries: 1},
			map[string][]ExitReason{"1": {Failed, Failed}},
			[]string{"0 x2: g 0 was stopped with its gang", "1 x2: g 1 failed on n1 after 2 tries: exit status 0"},
		},
		"a gang completes once": {GroupConfig{Gang: true}, nil, []string{"0 x1: <nil>", "1 x1: <nil>"}},
	} {
		for _, life := range []time.Duration{400 * time.Millisecond, 900 * time.Millisecond, 1100 * time.Millisecond} {
			t.Run(fmt.Sprint(name, "/", life), func(t *testing.T) {
				simulate(t, func(t *testing.T, c *cluster) {
					c.script(maps.Clone(test.script))
					if diff := cmp.Diff(test.want, c.runThroughRestarts(test.config, 2, life)); diff != "" {
						t.Error(diff)
					}
				})
			})
		}
	}
}

func TestJournalHoldsTheLargestApplicationWithRetries(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		const tasks, batch = 100_000, 50
		m, written := c.register(), journal{}
		_, _ = written.load(m, nil)
		var entries []entry
		for i := range 2 * tasks {
			container := fmt.Sprintf("container_1798185600000_0001_01_%06d", i)
			entries = append(entries, entry{Task: fmt.Sprint("task ", i/2), Tries: 1 + i%2, Container: container, Again: i%2 == 0})
		}
		for some := range slices.Chunk(entries, batch) {
			if err := written.record(t.Context(), some); err != nil {
				t.Fatal(err)
			}
		}
		saved, _ := m.Saved(t.Context())
		read, err := new(journal).load(m, saved)
		same := func(a, b entry) bool { return a.Task == b.Task && a.Container == b.Container && a.Again == b.Again }
		if err != nil || !slices.EqualFunc(read, entries, same) || written.log.pages < 2 {
			t.Errorf("%d of %d entries came back from %d pages: %v", len(read), len(entries), written.log.pages, err)
		}
	})
}

func TestNoMasterResumesFromAJournalThatOverflowed(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		large := entry{Task: "g 0", Tries: 1, Stdout: make([]byte, MaxCapture)}
		rand.Read(large.Stdout)
		var nearlyFull journal
		_, _ = nearlyFull.load(c.register(), nil)
		nearlyFull.log.size = maxJournal - 2*int(MaxCapture)
		if err := nearlyFull.record(t.Context(), []entry{large, large, large}); err != nil {
			t.Fatal("the master that fills the journal must be able to go on:", err)
		}
		c.with(func() { c.attempt++ })
		r := NewRunner(c.register())
		r.Group(GroupConfig{Name: "g", Launch: Command("true")}).Add(Task{}, Task{})
		if err := r.Run(t.Context(), nil); !errors.Is(err, errOverflowed) || len(c.launches) > 0 {
			t.Errorf("got %v after %d launches", err, len(c.launches))
		}
	})
}
