package containers

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
)

// An application may live for months, so with every maxPast of its containers the node
// forgets the ended ones that are neither among the latest maxPast nor younger than pastLife.
const (
	maxPast  = 5000
	pastLife = 10 * time.Minute
)

// A serial orders an application's containers by when they were granted.
type serial struct{ Epoch, Number int64 }

func serialOf(id ids.Container) serial { return serial{id.Epoch, id.Number} }

func (s serial) after(other serial) bool {
	return cmp.Or(cmp.Compare(s.Epoch, other.Epoch), cmp.Compare(s.Number, other.Number)) > 0
}

// forgetOld keeps their tokens spent: before their records go, the application's
// own says that nothing granted as early may start.
func (a *application) forgetOld() error {
	old := a.takeOld()
	if len(old) == 0 {
		return nil
	}
	err := a.save()
	if err != nil {
		return err
	}
	for _, c := range old {
		err = errors.Join(err, os.Remove(c.dir()+recordSuffix))
	}
	return err
}

// takeOld looks only once for every so many containers.
func (a *application) takeOld() (old []*Container) {
	a.m.mu.Lock()
	defer a.m.mu.Unlock()
	if len(a.containers) < a.remembered+maxPast {
		return nil
	}
	var past []*Container
	for _, c := range a.containers {
		select {
		case <-c.done:
			if c.status.GetEnded() != nil && a.m.outbox[c.name] == nil {
				past = append(past, c)
			}
		default:
		}
	}
	slices.SortFunc(past, latestFirst)
	for _, c := range past[min(maxPast, len(past)):] {
		if time.Since(c.status.Ended.AsTime()) > pastLife {
			old = append(old, c)
			delete(a.containers, c.id)
			if s := serialOf(c.id); s.after(a.forgotten) {
				a.forgotten = s
			}
		}
	}
	a.remembered = len(a.containers)
	return old
}

func latestFirst(a, b *Container) int {
	return b.status.GetEnded().AsTime().Compare(a.status.GetEnded().AsTime())
}
