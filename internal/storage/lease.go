package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// renewEvery is well within the times after which a lease runs out.
const renewEvery = time.Minute

// A lease says who owns a staging folder, and when they were last alive. It is an
// empty file there, called OWNER@UNIXTIME, so one listing reads it in every store.
type lease struct {
	owner   string
	renewed time.Time
}

func (l lease) name() string { return l.owner + "@" + strconv.FormatInt(l.renewed.Unix(), 10) }

// leaseOf also takes a file that is named for its owner alone, as in format 1.
func leaseOf(entry Entry) (lease, bool) {
	name := strings.TrimSuffix(entry.Name, ".new")
	if entry.Mode.IsDir() || slices.Contains([]string{lockName, manifestName, format1Name}, name) {
		return lease{}, false
	}
	owner, stamp, _ := strings.Cut(entry.Name, "@")
	seconds, _ := strconv.ParseInt(stamp, 10, 64) // Without a time it is very old.
	return lease{owner, time.Unix(seconds, 0)}, true
}

// claim makes the staging folder this owner's.
func (x *Transaction) claim() error {
	tree, isTree := x.store.(Tree)
	if isTree {
		if err := tree.Mkdir(x.target.Staging); err != nil {
			return err
		}
	}
	if r, ok := x.store.(renamer); ok {
		if err := r.restrict(x.target, x.target.Staging); err != nil {
			return err
		}
	}
	if err := x.writeLease(); err != nil || !isTree {
		return err
	}
	return tree.Mkdir(x.target.inStaging(filesName))
}

// writeLease puts a fresh lease in the place of all others.
func (x *Transaction) writeLease() error {
	x.leaseMu.Lock()
	defer x.leaseMu.Unlock()
	fresh := lease{x.owner.Name, time.Now()}.name()
	if err := touch(x.store, x.target.inStaging(fresh)); err != nil {
		return err
	}
	return x.removeFromStaging(func(entry Entry) bool {
		_, isLease := leaseOf(entry)
		return isLease && entry.Name != fresh
	})
}

var errDisowned = errors.New("was removed, or taken by a later master: run the job again")

func (x *Transaction) checkOwned() error {
	x.leaseMu.Lock()
	defer x.leaseMu.Unlock()
	entries, err := listIfAny(x.store, x.target.Staging)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if l, isLease := leaseOf(entry); isLease && l.owner == x.owner.Name {
			return nil
		}
	}
	return fmt.Errorf("the staging folder %s %w", x.target.Staging, errDisowned)
}

// KeepAlive renews the lease in the background, so that jobs of other clusters leave
// the staging folder alone. Call it after Begin, and stop before Abort or Clean.
func (x *Transaction) KeepAlive() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for ticks := time.Tick(renewEvery); ; {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
			if x.checkOwned() == nil {
				_ = x.writeLease() // The next tick tries again.
			}
		}
	})
	return func() {
		cancel()
		renewer.Wait()
	}
}

// touch makes an empty file, if there is none.
func touch(fsys FS, path string) error {
	if _, isTree := fsys.(Tree); !isTree {
		return WriteFile(fsys, path, nil)
	}
	file, err := fsys.Create(path)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return file.Close() // It needs no Sync: an empty file is only an entry of its folder.
}
