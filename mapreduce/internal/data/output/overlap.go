package output

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-run/bobbin/internal/storage"
)

const (
	smallFile   = 256 << 10
	maxOverlaps = 8
)

// Overlapped is an output for many files, most of whose time would go in waiting for the store.
// It holds a small file in memory, and stores it in the background once it is whole.
type Overlapped struct {
	to      storage.Output
	storing *errgroup.Group
	failed  context.Context
}

// Overlap returns an output whose files are safe only once [Overlapped.Wait] has succeeded.
func Overlap(to storage.Output) *Overlapped {
	storing, failed := errgroup.WithContext(context.Background())
	storing.SetLimit(maxOverlaps)
	return &Overlapped{to, storing, failed}
}

// Create is that of a [storage.Output]. It fails if an earlier file has.
func (o *Overlapped) Create(attempt, name string) (storage.Writer, error) {
	return &heldFile{output: o, attempt: attempt, name: name}, context.Cause(o.failed)
}

// Wait ends the output, once no file is being stored.
func (o *Overlapped) Wait() error { return o.storing.Wait() }

// A heldFile reaches the store when it has grown large, or has ended.
type heldFile struct {
	output        *Overlapped
	attempt, name string
	held          []byte
	large         storage.Writer
}

func (f *heldFile) Write(data []byte) (_ int, err error) {
	if f.large == nil && len(f.held)+len(data) <= smallFile {
		f.held = append(f.held, data...)
		return len(data), nil
	}
	if f.large == nil {
		if f.large, err = f.create(); err != nil {
			return 0, err
		}
	}
	return f.large.Write(data)
}

// create starts the file in the store, with what has been held.
func (f *heldFile) create() (storage.Writer, error) {
	file, err := f.output.to.Create(f.attempt, f.name)
	if err != nil {
		return nil, err
	}
	if _, err := file.Write(f.held); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	f.held = nil
	return file, nil
}

func (f *heldFile) Sync() error {
	if f.large != nil {
		return f.large.Sync()
	}
	f.output.storing.Go(func() error {
		file, err := f.create()
		if err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
		if err != nil {
			return fmt.Errorf("store %s: %w", f.name, err)
		}
		return nil
	})
	return nil
}

func (f *heldFile) Close() error {
	if f.large != nil {
		return f.large.Close()
	}
	return nil
}
