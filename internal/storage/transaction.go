package storage

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/internal/retry"
)

var (
	// ErrUnavailable marks an error that may pass, as when a store is throttling or failing over.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrBusy means that another job must finish its commit first.
	ErrBusy = errors.New("another job is committing the same output")
	// ErrIrreversible means that a commit has begun to replace an old output in place.
	ErrIrreversible = errors.New("it mixes old and new files and has no " + SuccessMarker +
		", until the job is run again with --overwrite")
)

var patience = retry.Backoff{First: 200 * time.Millisecond, Longest: 5 * time.Second}

// Persist repeats a step of a [Transaction] for as long as it meets [ErrUnavailable]
// or [ErrBusy], until ctx ends. It tells waiting the reason for each pause.
func Persist(ctx context.Context, waiting func(error), step func() error) (err error) {
	for range patience.Tries(ctx) {
		if err = step(); !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrBusy) {
			break
		}
		waiting(err)
	}
	return err
}

// A Publisher is a store, with the steps of a [Transaction] that differ from one store to another.
type Publisher interface {
	FS
	// ListPrefix lists the entries of a folder whose names start with prefix.
	ListPrefix(dir, prefix string) ([]Entry, error)
	// Stage starts a file of an attempt.
	Stage(t Target, attempt, name string) (Writer, error)
	// Staged lists the files of all attempts.
	Staged(t Target) ([]Part, error)
	// Prepare adds to a manifest what Publish will need. It leaves the output alone.
	Prepare(t Target, m *Manifest) error
	// Publish makes the manifest's parts the output. It can be repeated from any point.
	Publish(t Target, m Manifest) error
	// Undo takes back what Publish has done of its work, or fails with [ErrIrreversible].
	Undo(t Target, m Manifest) error
	// Discard frees what the job holds outside its staging folder.
	Discard(t Target) error
}

// An Owner is the process that commits an output: a job's master, or a client that downloads.
type Owner struct {
	// Name differs from that of every other owner, and has no slash or @.
	Name string
	// Successor says that an earlier owner may have worked for the same job.
	Successor bool
	// HasEnded, if set, says whether the job of the owner with the given name has ended.
	HasEnded func(owner string) (ended, known bool)
}

// A Transaction is one job's writing of one output. Attempts create files in the
// staging folder, and the owner calls Begin, Commit and Clean.
//
// A commit checks the chosen parts and the target, writes a manifest, and only
// then touches the output. Each method can be repeated after any failure, also by
// the job's next owner. If none follows, the next job on the same output cleans up.
type Transaction struct {
	store  Publisher
	target Target
	owner  Owner

	leaseMu sync.Mutex // hides a renewal of the lease from the checks for it
}

// NewTransaction changes nothing yet. A process that only creates files needs no owner.
func NewTransaction(store Publisher, target Target, owner Owner) *Transaction {
	return &Transaction{store: store, target: target, owner: owner}
}

// Create is that of an [Output].
func (x *Transaction) Create(attempt, name string) (Writer, error) {
	if attempt == "" || strings.ContainsAny(attempt, "@/") || !validName(name) {
		return nil, fmt.Errorf("attempt %.80q cannot write a file called %.200q", attempt, name)
	}
	return x.store.Stage(x.target, attempt, name)
}

// Staged lists the files of all attempts, also those from under earlier owners.
func (x *Transaction) Staged() ([]Part, error) { return x.store.Staged(x.target) }

// Begin clears away what ended jobs left of this output, fails if the output may not
// be written, and takes the staging folder. It reports whether an earlier owner
// has begun the commit, which is then all that is left to do.
func (x *Transaction) Begin() (committing bool, err error) {
	if x.owner.Successor {
		if committing, err = x.takeOver(); committing || err != nil {
			return committing, x.preparing(err)
		}
	}
	unfinished, err := x.sweep()
	if err != nil {
		return false, x.preparing(err)
	}
	if x.target.Before == nil {
		x.target.Before, err = x.target.survey(x.store, unfinished)
	} else {
		err = x.target.checkAgain(x.store, unfinished)
	}
	if err != nil || x.owner.Successor {
		return false, err
	}
	return false, x.preparing(x.claim())
}

// Before is the Target's survey, which the job's next owner needs. It is set once Begin has passed its checks.
func (x *Transaction) Before() Survey { return x.target.Before }

// takeOver keeps all that earlier owners staged.
func (x *Transaction) takeOver() (committing bool, err error) {
	if err := x.claim(); err != nil {
		return false, err
	}
	if _, committing, err = x.readManifest(); committing || err != nil {
		return committing, err
	}
	return false, x.unlock()
}

func (x *Transaction) preparing(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("prepare to write %s: %w", x.target.Path, err)
}

// Commit publishes parts and [SuccessMarker], or if a commit has begun, the parts of that one.
//
// Call it again after [ErrUnavailable] or [ErrBusy]. After any other error the
// output is as it was, unless the error says otherwise.
func (x *Transaction) Commit(parts []Part) error {
	manifest, begun, err := x.readManifest()
	if err == nil && !begun {
		manifest, err = x.decide(parts)
	}
	if err == nil {
		err = x.publish(manifest)
	}
	if err != nil {
		return fmt.Errorf("commit %s: %w", x.target.Path, err)
	}
	return nil
}

// decide makes every check, and then writes the manifest.
func (x *Transaction) decide(parts []Part) (Manifest, error) {
	manifest := Manifest{Format: manifestFormat, Parts: parts}
	if err := x.checkOwned(); err != nil {
		return manifest, err
	}
	unfinished, err := x.lock()
	if err != nil {
		return manifest, err
	}
	staged, err := x.Staged()
	if err != nil {
		return manifest, err
	}
	if err := CheckParts(parts, staged); err != nil {
		return manifest, err
	}
	if err := x.store.Prepare(x.target, &manifest); err != nil {
		return manifest, err
	}
	// After Prepare, so that the check covers every old file that the manifest names.
	if err := x.target.checkAgain(x.store, unfinished); err != nil {
		return manifest, err
	}
	return manifest, writeJSON(x.store, x.target.inStaging(manifestName), manifest)
}

// publish carries a commit through, or else undoes it.
func (x *Transaction) publish(manifest Manifest) error {
	err := x.store.Publish(x.target, manifest)
	if err != nil && !errors.Is(err, ErrUnavailable) {
		// The step that failed may have taken effect all the same. A second pass finds that out.
		err = x.store.Publish(x.target, manifest)
	}
	if err == nil || errors.Is(err, ErrUnavailable) {
		return err
	}
	if undoErr := x.store.Undo(x.target, manifest); undoErr != nil {
		return fmt.Errorf("%w\nthe output could not be put back as it was: %w", err, undoErr)
	}
	return err
}

// Abort is for an owner that is stopped before its job has a verdict. It cleans up,
// unless a later owner has the staging folder or will have to finish the commit.
func (x *Transaction) Abort() error {
	if err := x.checkOwned(); errors.Is(err, errDisowned) {
		return nil
	} else if err != nil {
		return err
	}
	if _, committing, err := x.readManifest(); committing || err != nil {
		return err
	}
	return x.Clean()
}

// Clean removes all that is not published, once no owner of the job will call Commit again.
func (x *Transaction) Clean() error {
	unfinished, err := x.settle()
	if err != nil || unfinished != nil || x.renames() {
		return err
	}
	// This job may have mended the output, and then another's manifest has served its purpose.
	if _, err := x.sweep(); !errors.Is(err, ErrBusy) {
		return err
	}
	return nil
}

// settle undoes a commit that did not finish, and removes the staging folder. If the
// commit is irreversible, its manifest is kept and returned: it shows the next job
// that the folder without a marker is an output, which may be overwritten.
func (x *Transaction) settle() (unfinished *Manifest, err error) {
	manifest, committing, err := x.readManifest()
	if err == nil && committing {
		err = x.undoUnlessMarked(manifest)
	}
	switch {
	case errors.Is(err, ErrIrreversible):
		return &manifest, x.discardAllBut(manifestName)
	case err != nil:
		return nil, err
	}
	// First, since the manifest cannot be acted on once some of the parts are gone.
	if committing {
		if err := x.removeManifest(); err != nil {
			return nil, err
		}
	}
	if err := x.store.Discard(x.target); err != nil {
		return nil, err
	}
	return nil, x.store.RemoveAll(x.target.Staging)
}

// undoUnlessMarked leaves alone an output that is whole, be it the old one or the new.
func (x *Transaction) undoUnlessMarked(manifest Manifest) error {
	if marked, err := Exists(x.store, x.target.Marker()); marked || err != nil {
		return err
	}
	return x.store.Undo(x.target, manifest)
}

func (x *Transaction) discardAllBut(keep string) error {
	if err := x.store.Discard(x.target); err != nil {
		return err
	}
	return x.removeFromStaging(func(entry Entry) bool { return entry.Name != keep })
}

func (x *Transaction) removeFromStaging(unwanted func(Entry) bool) error {
	entries, err := listIfAny(x.store, x.target.Staging)
	for _, entry := range entries {
		if err == nil && unwanted(entry) {
			err = x.store.RemoveAll(x.target.inStaging(entry.Name))
		}
	}
	return err
}

// renames reports whether the store publishes an output in one step, and so needs no lock.
func (x *Transaction) renames() bool {
	_, isTree := x.store.(Tree)
	return isTree
}
