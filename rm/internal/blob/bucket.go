package blob

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/storage"
)

// cacheFor is how long a copy stays on disk after its last use.
const cacheFor = 6 * time.Hour

// A Bucket keeps blobs in an object store, and copies of those in use in a
// folder. Every blob passes through that, so its digest is checked both ways.
type Bucket struct {
	files     storage.FS
	dir       string
	cache     *Folder
	downloads singleflight.Group

	// An object cannot be touched, so uses are remembered here. Before the first
	// one, a blob counts as used when this ResourceManager started.
	opened time.Time
	used   sync.Map // digest -> time.Time
}

// OpenBucket uses the objects below root, and fails if it cannot list them.
func OpenBucket(files storage.FS, root, cacheDir string) (*Bucket, error) {
	cache, err := Open(cacheDir, true)
	if err != nil {
		return nil, err
	}
	b := &Bucket{files: files, dir: storage.Join(root, "sha256"), cache: cache, opened: time.Now()}
	_, err = storage.Exists(files, b.dir)
	return b, err
}

func (b *Bucket) Put(digest string, r io.Reader) error {
	if err := b.cache.Put(digest, r); err != nil {
		return err
	}
	checked, err := b.cache.Get(digest)
	if err != nil {
		return err
	}
	defer checked.Close()
	b.used.Store(digest, time.Now())
	return storage.Copy(b.files, storage.Join(b.dir, digest), checked)
}

func (b *Bucket) Get(digest string) (*os.File, error) {
	if file, err := b.cache.Get(digest); !errors.Is(err, fs.ErrNotExist) || ids.CheckDigest(digest) != nil {
		return file, err
	}
	_, err, _ := b.downloads.Do(digest, func() (any, error) {
		object, err := b.files.Open(storage.Join(b.dir, digest))
		if err != nil {
			return nil, err
		}
		defer object.Close()
		return nil, b.cache.Put(digest, io.NewSectionReader(object, 0, math.MaxInt64))
	})
	if err != nil {
		return nil, err
	}
	return b.cache.Get(digest)
}

func (b *Bucket) Touch(digest string, now time.Time) error {
	err := b.cache.Touch(digest, now)
	if err != nil && ids.CheckDigest(digest) == nil {
		_, err = b.files.Stat(storage.Join(b.dir, digest))
	}
	if err == nil {
		b.used.Store(digest, now)
	}
	return err
}

func (b *Bucket) LastUse(digest string) time.Time {
	if used, ok := b.used.Load(digest); ok {
		return used.(time.Time)
	}
	return b.opened
}

func (b *Bucket) List() (digests []string, err error) {
	entries, err := b.files.List(b.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if ids.CheckDigest(entry.Name) == nil {
			digests = append(digests, entry.Name)
		}
	}
	return digests, err
}

func (b *Bucket) Sweep(now time.Time, keep func(digest string) bool) error {
	if err := b.cache.Sweep(now, func(digest string) bool { return keep(digest) && now.Sub(b.cache.LastUse(digest)) < cacheFor }); err != nil {
		return err
	}
	digests, err := b.List()
	for _, digest := range digests {
		if !keep(digest) && err == nil {
			b.used.Delete(digest)
			err = b.files.RemoveAll(storage.Join(b.dir, digest))
		}
	}
	return err
}
