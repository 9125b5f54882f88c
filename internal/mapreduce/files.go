package mapreduce

import (
	"context"
	"io/fs"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/mapreduce/storage"
)

// files is the [storage.FS] of local and shared paths, which a container
// reaches through its node.
type files struct {
	ctx  context.Context
	node amsdk.Files
}

func (f files) Open(path string) (storage.Reader, error)   { return f.node.Open(f.ctx, path) }
func (f files) Create(path string) (storage.Writer, error) { return f.node.Create(f.ctx, path) }
func (f files) Mkdir(path string) error                    { return f.node.MkdirAll(f.ctx, path) }
func (f files) Rename(from, to string) error               { return f.node.Rename(f.ctx, from, to) }
func (f files) RemoveAll(path string) error                { return f.node.RemoveAll(f.ctx, path) }
func (f files) Sync(path string) error                     { return f.node.SyncDir(f.ctx, path) }

func (f files) Stat(path string) (storage.Entry, error) {
	info, err := f.node.Stat(f.ctx, path)
	if err != nil {
		return storage.Entry{}, err
	}
	return entryOf(info), nil
}

func (f files) List(path string) ([]storage.Entry, error) {
	infos, err := f.node.ReadDir(f.ctx, path)
	entries := make([]storage.Entry, len(infos))
	for i, info := range infos {
		entries[i] = entryOf(info)
	}
	return entries, err
}

func entryOf(info fs.FileInfo) storage.Entry {
	return storage.Entry{Name: info.Name(), Size: info.Size(), Mode: info.Mode()}
}
