// Package blob keeps files in a folder or a bucket, each named by its SHA-256. It does not
// know who may read them.
package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/bobbin-run/bobbin/internal/atomicfile"
	"github.com/bobbin-run/bobbin/internal/ids"
)

// A Store is a [Folder] or a [Bucket], and is safe for concurrent use.
type Store interface {
	// Put stores all of r. Nothing is kept unless it matches the digest.
	Put(digest string, r io.Reader) error
	Get(digest string) (*os.File, error)
	// Touch marks a blob as used now. It fails if the blob is missing.
	Touch(digest string, now time.Time) error
	// LastUse is when a blob was last stored or touched.
	LastUse(digest string) time.Time
	// List returns the digests of all blobs.
	List() ([]string, error)
	// Sweep removes the blobs that keep does not want.
	Sweep(now time.Time, keep func(digest string) bool) error
}

// A Folder may be shared by several processes.
type Folder struct {
	dir     string
	durable bool
}

// Open uses the folder dir. Unless durable is set, writes do not wait for the disk.
func Open(dir string, durable bool) (*Folder, error) {
	dir = filepath.Join(dir, "sha256")
	return &Folder{dir, durable}, os.MkdirAll(dir, 0o700)
}

// ErrMismatch means that the bytes are not those that the digest names.
var ErrMismatch = errors.New("the bytes do not match the digest")

func (s *Folder) Put(digest string, r io.Reader) error {
	if err := ids.CheckDigest(digest); err != nil {
		return err
	}
	f, err := os.CreateTemp(s.dir, "upload-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(f, hash), r); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != digest {
		return fmt.Errorf("%w: their SHA-256 is %s", ErrMismatch, got)
	}
	if s.durable {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), filepath.Join(s.dir, digest)); err != nil || !s.durable {
		return err
	}
	return atomicfile.SyncDir(s.dir)
}

func (s *Folder) Get(digest string) (*os.File, error) {
	if ids.CheckDigest(digest) != nil {
		return nil, fs.ErrNotExist
	}
	return os.Open(filepath.Join(s.dir, digest))
}

func (s *Folder) Touch(digest string, now time.Time) error {
	if ids.CheckDigest(digest) != nil {
		return fs.ErrNotExist
	}
	return os.Chtimes(filepath.Join(s.dir, digest), now, now)
}

// LastUse is when a blob was last stored or touched, or zero if it is missing.
func (s *Folder) LastUse(digest string) time.Time {
	info, err := os.Stat(filepath.Join(s.dir, digest))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (s *Folder) List() (digests []string, err error) {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if ids.CheckDigest(entry.Name()) == nil {
			digests = append(digests, entry.Name())
		}
	}
	return digests, err
}

// abandoned is the age at which an unfinished upload must be that of a process that died.
const abandoned = time.Hour

func (s *Folder) Sweep(now time.Time, keep func(digest string) bool) error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		name := entry.Name()
		if whole := ids.CheckDigest(name) == nil; whole && !keep(name) || !whole && now.Sub(s.LastUse(name)) > abandoned {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, name)))
		}
	}
	return err
}
