// Package archive keeps the history: the task attempts and the logs of applications. They are too
// bulky for the ResourceManager's state, and no decision depends on them. It does not know who may
// read them. Its objects are named
//
//	APPLICATION/tasks
//	APPLICATION/CONTAINER.log
//	APPLICATION/segments/LOWEST-HIGHEST-RANDOM.log
package archive

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bobbin-run/bobbin/internal/evict"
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
	store    objects.Store
	limits   Limits
	tasks    taskTables
	gathered gathered

	measuring sync.Mutex // held by the one caller that lists the objects
	mu        sync.Mutex
	sizes     map[ids.Application]int64 // nil until measured
	total     int64
}

// New does no I/O, so that an archive that is slow or away holds nothing up.
func New(store objects.Store, limits Limits) *Archive {
	return &Archive{
		store: store, limits: limits, tasks: taskTables{open: map[ids.Application]*taskTable{}},
		gathered: gathered{logs: map[ids.Application][]ShortLog{}, sizes: map[ids.Application]int64{}},
	}
}

// charge is what an object counts for against the limits. It adds a disk block, so that many small
// objects are bounded too.
func charge(size int64) int64 { return size + 4<<10 }

// Measure learns, once, what earlier ResourceManagers have stored.
func (a *Archive) Measure(ctx context.Context) error {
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

// An App is what a sweep needs to know of an application.
type App struct {
	State AppState
	User  string
}

// Sweep removes all that it has of forgotten applications. It then removes more, until a tenth of
// the limit is free for what arrives before the next sweep. The user who holds the most pays: first
// with their oldest ended applications, and then with the logs of those that still run.
func (a *Archive) Sweep(ctx context.Context, describe func([]ids.Application) ([]App, error)) error {
	if err := a.Measure(ctx); err != nil {
		return err
	}
	a.mu.Lock()
	sizes := maps.Clone(a.sizes)
	a.mu.Unlock()
	apps := slices.SortedFunc(maps.Keys(sizes), func(a, b ids.Application) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Number, b.Number))
	})
	described, err := describe(apps)
	if err != nil {
		return err
	}
	var ended, live []evict.Item
	for i, id := range apps {
		item := func(remove func(context.Context, ids.Application) error) evict.Item {
			return evict.Item{User: described[i].User, Size: resource.Bytes(sizes[id]), Remove: func() bool {
				failure := remove(ctx, id)
				err = errors.Join(err, failure)
				return failure == nil
			}}
		}
		switch described[i].State {
		case Forgotten:
			err = errors.Join(err, a.remove(ctx, id))
		case Ended:
			ended = append(ended, item(a.remove))
		case Live:
			live = append(live, item(a.removeLogs))
		}
	}
	evict.Trim(append(ended, live...), a.limits.Total-a.limits.Total/10)
	return err
}

// removeLogs leaves an application's tasks, which are still being added to.
func (a *Archive) removeLogs(ctx context.Context, id ids.Application) error {
	return a.store.List(ctx, id.String(), func(name string, size int64) error {
		if !strings.HasSuffix(name, logSuffix) {
			return nil
		}
		err := a.store.Delete(ctx, name)
		if err == nil {
			a.account(id, -charge(size))
		}
		return err
	})
}

func (a *Archive) remove(ctx context.Context, id ids.Application) error {
	a.tasks.drop(id)
	err := a.store.List(ctx, id.String(), func(name string, _ int64) error { return a.store.Delete(ctx, name) })
	if err == nil {
		a.gathered.mu.Lock()
		defer a.gathered.mu.Unlock()
		unstored := a.gathered.sizes[id]
		a.mu.Lock()
		defer a.mu.Unlock()
		a.total -= a.sizes[id] - unstored
		a.sizes[id] = unstored
		if unstored == 0 {
			delete(a.sizes, id)
		}
	}
	return err
}
