package amsdk

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
)

const countsKey = runnerPrefix + "counts"

// A count is what was added to a counter through [Runner.Do]. A restart replays the results,
// and so the counts of their callback, but not such calls. So those counts are saved.
type count struct {
	Group, Name string
	Value       int64
}

type counts struct {
	mu      sync.Mutex
	all     []count
	changes int

	saving sync.Mutex
	saved  int // of changes; guarded by saving
}

// Count adds to a counter in the application's report. The count survives a restart of the master, also if it is made within [Runner.Do].
func (r *Runner) Count(group, name string, delta int64) {
	i := slices.IndexFunc(r.counters, func(c *Counter) bool { return c.GetGroup() == group && c.GetName() == name })
	if i < 0 {
		i, r.counters = len(r.counters), append(r.counters, &Counter{Group: group, Name: name})
	}
	r.counters[i].Value += delta
	if r.doing {
		r.counts.add(count{group, name, delta})
	}
	r.publish()
}

func (c *counts) add(more count) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changes++
	if i := slices.IndexFunc(c.all, func(old count) bool { return old.Group == more.Group && old.Name == more.Name }); i >= 0 {
		c.all[i].Value += more.Value
	} else {
		c.all = append(c.all, more)
	}
}

// save returns once the given number of changes is durable. Callers that wait together share one write.
func (c *counts) save(ctx context.Context, m *Master, changes int) error {
	c.saving.Lock()
	defer c.saving.Unlock()
	if c.saved >= changes {
		return nil
	}
	c.mu.Lock()
	changes = c.changes
	value, err := json.Marshal(c.all)
	c.mu.Unlock()
	if err == nil {
		err = m.Save(ctx, countsKey, value)
	}
	if err == nil {
		c.saved = changes
	}
	return err
}

func (r *Runner) restoreCounts(saved []byte) error {
	if saved == nil {
		return nil
	}
	if err := json.Unmarshal(saved, &r.counts.all); err != nil {
		return fmt.Errorf("read the runner's counts: %w", err)
	}
	for _, c := range r.counts.all {
		r.Count(c.Group, c.Name, c.Value)
	}
	return nil
}
