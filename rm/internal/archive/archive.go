// Package archive keeps the history: the task attempts and the logs of applications. They are too
// bulky for the ResourceManager's state, and no decision depends on them. It does not know who may
// read them. Its objects are named
//
//	APPLICATION/tasks
//	APPLICATION/CONTAINER.log
package archive

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/internal/objects"
)

// Limits bounds an archive.
type Limits struct {
	Total, LogsPerApplication resource.Bytes
}

// An Archive is safe for concurrent use. One process at a time may write to its objects.
type Archive struct {
	store  objects.Store
	limits Limits
	tasks  taskTables

	measuring sync.Mutex // held by the one caller that lists the objects
	mu        sync.Mutex
	sizes     map[ids.Application]int64 // nil until measured
	total     int64
}

// New does no I/O, so that an archive that is slow or away holds nothing up.
func New(store objects.Store, limits Limits) *Archive {
	return &Archive{store: store, limits: limits, tasks: taskTables{open: map[ids.Application]*taskTable{}}}
}

// charge is what an object counts for against the limits. It adds a disk block, so that many small
// objects are bounded too.
func charge(size int64) int64 { return size + 4<<10 }

// measure learns, once, what earlier ResourceManagers have stored.
func (a *Archive) measure(ctx context.Context) error {
	a.measuring.Lock()
	defer a.measuring.Unlock()
	if a.sizes != nil {
		return nil
	}
	sizes, total := map[ids.Application]int64{}, int64(0)
	err := a.store.List(ctx, "", func(name string, size int64) error {
		folder, _, _ := strings.Cut(name, "/")
		if id, err := ids.ParseApplication(folder); err == nil { // anything else is not ours
			sizes[id] += charge(size)
			total += charge(size)
		}
		return nil
	})
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.sizes, a.total = sizes, total
	}
	return err
}

func (a *Archive) account(id ids.Application, change int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sizes[id] += change
	a.total += change
}

// Size is what the archive holds, as far as is known.
func (a *Archive) Size() resource.Bytes {
	a.mu.Lock()
	defer a.mu.Unlock()
	return resource.Bytes(a.total)
}

// An AppState says whether an application still runs, and whether the cluster still knows it.
type AppState int

// The states of an application.
const (
	Forgotten AppState = iota
	Ended
	Live
)

// Sweep removes all that it has of forgotten applications. It then removes that of the oldest
// ended ones, until a tenth of the limit is free for what arrives before the next sweep.
func (a *Archive) Sweep(ctx context.Context, statesOf func([]ids.Application) ([]AppState, error)) error {
	if err := a.measure(ctx); err != nil {
		return err
	}
	a.mu.Lock()
	apps := slices.Collect(maps.Keys(a.sizes))
	a.mu.Unlock()
	slices.SortFunc(apps, func(a, b ids.Application) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Number, b.Number))
	})
	states, err := statesOf(apps)
	if err != nil {
		return err
	}
	target := a.limits.Total - a.limits.Total/10
	for _, removed := range []AppState{Forgotten, Ended} {
		for i, id := range apps {
			if states[i] == removed && (removed == Forgotten || a.Size() > target) {
				err = errors.Join(err, a.remove(ctx, id))
			}
		}
	}
	return err
}

func (a *Archive) remove(ctx context.Context, id ids.Application) error {
	a.tasks.drop(id)
	err := a.store.List(ctx, id.String(), func(name string, _ int64) error { return a.store.Delete(ctx, name) })
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.total -= a.sizes[id]
		delete(a.sizes, id)
	}
	return err
}
