package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// When nobody can say whether a job has ended, its lease decides. A job that is
// committing gets less time, since others may be waiting for it.
const (
	leaseTime       = time.Hour
	commitLeaseTime = 5 * time.Minute
)

// lock keeps other jobs from committing until this one has cleaned up, and returns as sweep does.
//
// Each job writes its lock first and looks for the others' second, so of two that
// race, at least one sees the other. That needs no conditional write, which some stores lack.
func (x *Transaction) lock() (unfinished *Manifest, err error) {
	if x.renames() {
		return nil, nil
	}
	if err := touch(x.store, x.target.inStaging(lockName)); err != nil {
		return nil, err
	}
	if unfinished, err = x.sweep(); errors.Is(err, ErrBusy) {
		err = errors.Join(err, x.unlock())
	}
	return unfinished, err
}

func (x *Transaction) unlock() error {
	if x.renames() {
		return nil
	}
	return x.store.RemoveAll(x.target.inStaging(lockName))
}

// sweep cleans up after the other jobs on this output that have ended, and fails with
// [ErrBusy] if one that runs holds the lock. It returns the manifest of an
// irreversible commit that one has left unfinished, if there is one.
func (x *Transaction) sweep() (unfinished *Manifest, err error) {
	others, err := x.otherStagings()
	if err != nil {
		return nil, err
	}
	for _, staging := range others {
		manifest, err := x.sweepOne(staging)
		switch {
		case errors.Is(err, ErrBusy), errors.Is(err, ErrUnavailable):
			return nil, err
		case err != nil: // It may be another user's.
			slog.Warn("what another job left of this output stays", "folder", staging, "error", err)
		case manifest != nil && unfinished != nil:
			unfinished.Old = append(unfinished.Old, manifest.Old...)
		case manifest != nil:
			unfinished = manifest
		}
	}
	return unfinished, nil
}

// otherStagings lists the staging folders of other jobs on this output, and those
// that are gone but for an old output that was set aside.
func (x *Transaction) otherStagings() (paths []string, err error) {
	if !x.target.HasOwnStaging() {
		return nil, nil // A job of format 1 has no grant to look beside its output.
	}
	dir := Dir(x.target.Path)
	entries, err := x.store.ListPrefix(dir, stagingPrefixOf(x.target.Path))
	if err != nil && x.renames() && !errors.Is(err, ErrUnavailable) {
		return nil, nil // The folder may be closed to reading, or too large. A rename is safe without it.
	}
	for _, entry := range entries {
		path := Join(dir, strings.TrimSuffix(entry.Name, asideSuffix))
		if path != x.target.Staging && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths, err
}

func (x *Transaction) sweepOne(staging string) (unfinished *Manifest, err error) {
	other := NewTransaction(x.store, Target{Path: x.target.Path, Staging: staging, Overwrite: true}, Owner{})
	// Twice, since a listing can miss both the lease that is being replaced and the new one.
	for range 2 {
		if ended, err := x.hasEnded(other.target); !ended {
			return nil, err
		}
	}
	return other.settle()
}

// hasEnded judges another job by its staging folder. It fails with [ErrBusy] if that job runs and holds the lock.
func (x *Transaction) hasEnded(other Target) (bool, error) {
	entries, err := x.store.List(other.Staging)
	if errors.Is(err, fs.ErrNotExist) {
		return Exists(x.store, other.aside())
	} else if err != nil {
		return false, err
	}
	if len(entries) == 0 { // Its owner has only just made it, or died then.
		folder, err := x.store.Stat(other.Staging)
		return err == nil && time.Since(time.Unix(0, folder.Version.Modified)) > leaseTime, err
	}
	holds := func(name string) bool {
		return slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == name })
	}
	limit := leaseTime
	if holds(lockName) || holds(manifestName) {
		limit = commitLeaseTime
	}
	for _, entry := range entries {
		l, isLease := leaseOf(entry)
		switch {
		case !isLease || x.isOver(l, limit):
		case holds(lockName):
			return false, fmt.Errorf("%w (its master is %s)", ErrBusy, l.owner)
		default:
			return false, nil
		}
	}
	return true, nil
}

func (x *Transaction) isOver(l lease, limit time.Duration) bool {
	if x.owner.HasEnded != nil {
		if ended, known := x.owner.HasEnded(l.owner); known {
			return ended
		}
	}
	return time.Since(l.renewed) > limit
}
