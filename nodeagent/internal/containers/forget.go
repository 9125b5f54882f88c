package containers

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
)

// An application may live for months, so the node does not remember all of its containers.
// It keeps the maxEnded that ended last, and all that ended within endedLife.
const (
	maxEnded  = 5000
	endedLife = 10 * time.Minute
)

// A serial orders an application's containers by when they were granted.
type serial struct{ Epoch, Number int64 }

func serialOf(id ids.Container) serial { return serial{id.Epoch, id.Number} }

func (s serial) after(other serial) bool {
	return cmp.Or(cmp.Compare(s.Epoch, other.Epoch), cmp.Compare(s.Number, other.Number)) > 0
}

// forgetOld removes the records of old containers. A record is what keeps a token from
// being used twice, so it first saves the newest forgotten serial in the application's
// record. No container up to that serial may start afterwards.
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

// takeOld drops the old containers from the application, and returns them.
// It searches only once for every maxEnded new containers.
func (a *application) takeOld() (old []*Container) {
	a.m.mu.Lock()
	defer a.m.mu.Unlock()
	if len(a.containers) < a.remembered+maxEnded {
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
	for _, c := range past[min(maxEnded, len(past)):] {
		if time.Since(c.status.Ended.AsTime()) > endedLife {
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
