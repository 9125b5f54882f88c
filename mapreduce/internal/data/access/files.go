package access

import (
	"context"
	"errors"
	"os"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/relay"
)

// Files returns the way to a job's data, wherever it is, until ctx ends.
func Files(ctx context.Context, self *amsdk.Container) relay.Client {
	return relay.NewClient(ctx, files{ctx, self.Files}, self.Client.Transport)
}

// files is the [storage.Tree] of local and shared paths, which a container
// reaches through its node.
type files struct {
	ctx  context.Context
	node amsdk.Files
}

func (f files) Open(path string) (storage.Reader, error) { return f.node.Open(f.ctx, path) }
func (f files) Mkdir(path string) error                  { return f.node.MkdirAll(f.ctx, path) }
func (f files) RemoveAll(path string) error              { return f.node.RemoveAll(f.ctx, path) }
func (f files) Sync(path string) error                   { return f.node.SyncDir(f.ctx, path) }

func (f files) OpenVersion(path string, version storage.Version) (storage.Reader, error) {
	file, err := f.node.Open(f.ctx, path)
	if err != nil {
		return nil, err
	}
	return storage.ReadVersion(file, version)
}

var _ storage.Fingerprinter = files{}

func (f files) Versions(dir string, names []string) ([]storage.Version, error) {
	return f.node.Versions(f.ctx, dir, names)
}

// Create tries again if the node's agent restarts during the call. Nobody else uses
// the names of a job's files, so whatever is then at path is from the first try.
func (f files) Create(path string) (storage.Writer, error) {
	for {
		file, err := f.node.Create(f.ctx, path)
		if err == nil {
			return &writeBehind{File: file}, nil
		} else if !errors.Is(err, amsdk.ErrInterrupted) {
			return nil, err
		}
		if err := f.RemoveAll(path); err != nil {
			return nil, err
		}
	}
}

// A writeBehind file goes to the disk while it is written, so that Sync has little
// left to wait for. Only its end stays in the page cache: the rest makes room for
// its own next pages, rather than pushing out the shuffle data that is still to be read.
type writeBehind struct {
	*os.File
	written, sent int64
}

func (w *writeBehind) Write(p []byte) (int, error) {
	const step, cached = 8 << 20, 16 << 20
	n, err := w.File.Write(p)
	w.written += int64(n)
	if w.written-w.sent >= step {
		startWriteback(w.File, w.sent, step)
		w.sent += step
		if w.sent > cached {
			dropCached(w.File, w.sent-cached)
		}
	}
	return n, err
}

// Rename looks whether it took effect if the node's agent restarts during the call.
func (f files) Rename(from, to string) error {
	for {
		if err := f.node.Rename(f.ctx, from, to); !errors.Is(err, amsdk.ErrInterrupted) {
			return err
		}
		if left, err := storage.Exists(f, from); err != nil {
			return err
		} else if !left {
			_, err = f.Stat(to)
			return err
		}
	}
}

// Exchange leaves it to the commit's next pass to find out what a restart of the node's agent has left.
func (f files) Exchange(a, b string) error {
	err := f.node.Exchange(f.ctx, a, b)
	if errors.Is(err, amsdk.ErrInterrupted) {
		return errors.Join(err, storage.ErrUnavailable)
	}
	return err
}

func (f files) Restrict(dir, like string) error { return f.node.Restrict(f.ctx, dir, like) }

// Keep creates a map output. If the agent died after creating it, the attempt fails.
func Keep(ctx context.Context, self *amsdk.Container, name string) (*os.File, error) {
	for {
		if file, err := self.Files.Keep(ctx, name); !errors.Is(err, amsdk.ErrInterrupted) {
			return file, err
		}
	}
}

func (f files) Stat(path string) (storage.Entry, error) {
	info, err := f.node.Stat(f.ctx, path)
	if err != nil {
		return storage.Entry{}, err
	}
	return storage.EntryOf(info), nil
}

func (f files) List(path string) ([]storage.Entry, error) {
	infos, err := f.node.ReadDir(f.ctx, path)
	entries := make([]storage.Entry, len(infos))
	for i, info := range infos {
		entries[i] = storage.EntryOf(info)
		infos[i] = nil // so that a large folder is not in memory twice
	}
	return entries, err
}
