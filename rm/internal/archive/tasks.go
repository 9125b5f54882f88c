package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/objects"
	"github.com/bobbin-run/bobbin/rm/internal/tasks"
)

// Bounds on the memory of task tables. Once all together take maxTaskMemory,
// each may grow only to minTable, so that no application crowds out the others.
const (
	maxTable      = 64 << 20
	minTable      = 256 << 10
	maxTaskMemory = 256 << 20
	// maxIdleMemory bounds the tables that no longer grow, and are in memory only to be read.
	maxIdleMemory = 32 << 20
)

type taskTables struct {
	loading sync.Mutex // one table is read at a time, which bounds what readers can take
	memory  atomic.Int64

	mu    sync.Mutex
	open  map[ids.Application]*taskTable
	clock int64 // counts uses, to find the table that was used least recently
}

type taskTable struct {
	// taskTables.mu guards these.
	used    int64
	growing bool // its application may report more, or it is not yet stored

	mu     sync.RWMutex
	table  *tasks.Table
	size   atomic.Int64 // table.Size, for those who hold no lock
	dirty  bool
	stored int64 // what its object counts for
}

func tasksName(id ids.Application) string { return id.String() + "/tasks" }

// find returns an application's table if it is in memory. If it is not, fresh becomes its table,
// unless fresh is nil.
func (t *taskTables) find(id ids.Application, growing bool, fresh *taskTable) *taskTable {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[id] == nil && fresh != nil {
		t.open[id] = fresh
		t.memory.Add(fresh.size.Load())
		defer t.evict()
	}
	found := t.open[id]
	if found != nil {
		t.clock++
		found.used, found.growing = t.clock, found.growing || growing
	}
	return found
}

// evict closes idle tables, the least recently used first, but never the last one used.
func (t *taskTables) evict() {
	var idle []ids.Application
	var memory int64
	for id, open := range t.open {
		if !open.growing {
			idle, memory = append(idle, id), memory+max(minTable, open.size.Load())
		}
	}
	slices.SortFunc(idle, func(a, b ids.Application) int { return cmp.Compare(t.open[a].used, t.open[b].used) })
	for ; len(idle) > 1 && memory > maxIdleMemory; idle = idle[1:] {
		memory -= max(minTable, t.open[idle[0]].size.Load())
		t.close(idle[0])
	}
}

func (t *taskTables) close(id ids.Application) {
	if open := t.open[id]; open != nil {
		t.memory.Add(-open.size.Load())
		delete(t.open, id)
	}
}

func (t *taskTables) drop(id ids.Application) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.close(id)
}

// load returns the table of an application that may have one stored.
func (a *Archive) load(ctx context.Context, id ids.Application, growing bool) (*taskTable, error) {
	if open := a.tasks.find(id, growing, nil); open != nil {
		return open, nil
	}
	a.tasks.loading.Lock()
	defer a.tasks.loading.Unlock()
	if open := a.tasks.find(id, growing, nil); open != nil {
		return open, nil
	}
	fresh := &taskTable{table: &tasks.Table{}}
	r, err := a.store.Get(ctx, tasksName(id), 0, objects.ToEnd)
	if err == nil {
		defer r.Close()
		var data []byte
		if data, err = io.ReadAll(io.LimitReader(r, maxTable)); err == nil {
			fresh.table, err = tasks.Decode(bytes.NewReader(data))
			fresh.stored = charge(int64(len(data)))
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the tasks of %v: %w", id, err)
	}
	fresh.size.Store(fresh.table.Size())
	return a.tasks.find(id, growing, fresh), nil
}

// AddTasks takes in attempts that have passed [tasks.Check]. It does no I/O
// unless the application is inherited from an earlier ResourceManager.
func (a *Archive) AddTasks(
	ctx context.Context, id ids.Application, inherited bool, attempts []*pb.TaskAttempt,
) (err error) {
	var open *taskTable
	if !inherited {
		open = a.tasks.find(id, true, &taskTable{table: &tasks.Table{}})
	} else if open, err = a.load(ctx, id, true); err != nil {
		return err
	}
	open.mu.Lock()
	defer open.mu.Unlock()
	before := open.table.Size()
	unused := max(0, maxTaskMemory-a.tasks.memory.Load())
	limit := min(maxTable, max(minTable, before+unused))
	for _, attempt := range attempts {
		open.table.Add(attempt, limit)
	}
	open.dirty = true
	open.size.Store(open.table.Size())
	a.tasks.memory.Add(open.table.Size() - before)
	return nil
}

// ViewTasks lets look query an application's table. finished is when the application ended, or zero.
func (a *Archive) ViewTasks(ctx context.Context, id ids.Application, finished time.Time, look func(*tasks.Table)) error {
	open, err := a.load(ctx, id, false)
	if err != nil {
		return err
	}
	if !finished.IsZero() {
		open.mu.Lock()
		open.table.Abandon(finished)
		open.mu.Unlock()
	}
	open.mu.RLock()
	defer open.mu.RUnlock()
	look(open.table)
	return nil
}

// Growing lists the applications whose tables have not yet been saved for the last time.
func (a *Archive) Growing() []ids.Application {
	a.tasks.mu.Lock()
	defer a.tasks.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(a.tasks.open)), func(id ids.Application) bool {
		return !a.tasks.open[id].growing
	})
}

// SaveTasks stores an application's table, if that has changed. After the last
// time, the table may leave memory. Calls must not overlap.
func (a *Archive) SaveTasks(ctx context.Context, id ids.Application, last bool) error {
	open := a.tasks.find(id, false, nil)
	if open == nil {
		return nil
	}
	if err := a.Measure(ctx); err != nil {
		return err
	}
	data, err := open.encode()
	if data != nil {
		err = a.store.Put(ctx, tasksName(id), bytes.NewReader(data))
	}
	open.mu.Lock()
	open.dirty = open.dirty || err != nil
	if err == nil && data != nil {
		a.account(id, charge(int64(len(data)))-open.stored)
		open.stored = charge(int64(len(data)))
	}
	open.mu.Unlock()
	if err == nil && last {
		a.tasks.mu.Lock()
		defer a.tasks.mu.Unlock()
		open.growing = false
		a.tasks.evict()
	}
	return err
}

// encode returns nil if nothing has changed since it was last called.
func (t *taskTable) encode() ([]byte, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.dirty {
		return nil, nil
	}
	t.dirty = false
	var data bytes.Buffer
	if err := t.table.Encode(&data); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}
