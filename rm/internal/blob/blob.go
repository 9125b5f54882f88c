// Package blob keeps the files that users upload, each named by its SHA-256. It does not know who
// may read them.
package blob

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/rm/internal/objects"
)

const (
	// cacheFor is how long the local copy of a remote blob stays after its last use.
	cacheFor = 6 * time.Hour
	// abandonedAfter is the age at which an unfinished upload must be that of a process that died.
	abandonedAfter = time.Hour
)

// ErrMismatch means that the bytes are not those that the digest names.
var ErrMismatch = errors.New("the bytes do not match the digest")

// A Store keeps blobs in a local folder, where a file's modification time is the blob's last use.
// With a remote store, the blobs live there and the folder is a cache. Every blob passes through the
// folder, so its digest is checked on the way in and on the way out. It is safe for concurrent use.
type Store struct {
	ctx       context.Context
	local     objects.Folder
	remote    objects.Store // or nil
	downloads singleflight.Group

	// The time of a remote object cannot be set, so uses of remote blobs are remembered here.
	// Before its first use, such a blob counts as used when the store was opened.
	opened    time.Time
	remoteUse sync.Map // digest -> time.Time
}

// Open returns a store that works until ctx ends. remote may be nil.
func Open(ctx context.Context, local objects.Folder, remote objects.Store) (*Store, error) {
	return &Store{ctx: ctx, local: local, remote: remote, opened: time.Now()}, os.MkdirAll(local.Path, 0o700)
}

// Put stores all of r. Nothing is kept unless it matches the digest.
func (s *Store) Put(digest string, r io.Reader) error {
	if err := ids.CheckDigest(digest); err != nil {
		return err
	}
	if err := s.putLocal(digest, r); err != nil || s.remote == nil {
		return err
	}
	checked, err := os.Open(s.local.File(digest))
	if err != nil {
		return err
	}
	defer checked.Close()
	s.remoteUse.Store(digest, time.Now())
	return s.remote.Put(s.ctx, digest, checked)
}

func (s *Store) putLocal(digest string, r io.Reader) error {
	return s.local.Put(s.ctx, digest, &verifier{r, sha256.New(), digest})
}

// Link makes the file at an absolute path the blob with the given digest, which it takes on trust.
// It returns the file's size. Removing the blob leaves the file.
func (s *Store) Link(digest, path string) (int64, error) {
	info, err := os.Stat(path)
	if err := cmp.Or(err, ids.CheckDigest(digest)); err != nil {
		return 0, err
	}
	if err := os.Symlink(path, s.local.File(digest)); err != nil && !errors.Is(err, fs.ErrExist) {
		return 0, err
	}
	return info.Size(), nil
}

// Verify reads all of r, and fails as [Store.Put] would if it does not match the digest.
func Verify(digest string, r io.Reader) error {
	if err := ids.CheckDigest(digest); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, &verifier{r, sha256.New(), digest})
	return err
}

// A verifier passes on what it reads, and fails at the end unless that matches the digest.
type verifier struct {
	r      io.Reader
	hash   hash.Hash
	digest string
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.r.Read(p)
	v.hash.Write(p[:n])
	if err != io.EOF {
		return n, err
	}
	if got := hex.EncodeToString(v.hash.Sum(nil)); got != v.digest {
		return n, fmt.Errorf("%w: their SHA-256 is %s", ErrMismatch, got)
	}
	return n, io.EOF
}

// Get opens a blob, after downloading it if need be.
func (s *Store) Get(digest string) (*os.File, error) {
	if ids.CheckDigest(digest) != nil {
		return nil, fs.ErrNotExist
	}
	file, err := os.Open(s.local.File(digest))
	if s.remote == nil || !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if _, err, _ := s.downloads.Do(digest, func() (any, error) { return nil, s.download(digest) }); err != nil {
		return nil, err
	}
	return os.Open(s.local.File(digest))
}

func (s *Store) download(digest string) error {
	object, err := s.remote.Get(s.ctx, digest, 0, objects.ToEnd)
	if err != nil {
		return err
	}
	defer object.Close()
	return s.putLocal(digest, object)
}

// Touch marks a blob as used now. For a missing one it fails with [fs.ErrNotExist].
func (s *Store) Touch(digest string, now time.Time) error {
	if ids.CheckDigest(digest) != nil {
		return fs.ErrNotExist
	}
	err := os.Chtimes(s.local.File(digest), now, now)
	if s.remote == nil {
		return err
	}
	if err != nil { // there is no local copy
		if exists, err := s.remote.Exists(s.ctx, digest); !exists {
			return cmp.Or(err, fs.ErrNotExist)
		}
	}
	s.remoteUse.Store(digest, now)
	return nil
}

// LastUse is when a blob was last stored or touched.
func (s *Store) LastUse(digest string) time.Time {
	if s.remote == nil {
		return s.modified(digest)
	}
	if used, ok := s.remoteUse.Load(digest); ok {
		return used.(time.Time)
	}
	return s.opened
}

// modified returns the time of a local file, or zero if it is missing.
func (s *Store) modified(name string) time.Time {
	info, err := os.Stat(s.local.File(name))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// List returns the digests of all blobs.
func (s *Store) List() (digests []string, err error) {
	var home objects.Store = s.local
	if s.remote != nil {
		home = s.remote
	}
	err = home.List(s.ctx, "", func(name string, _ int64) error {
		if ids.CheckDigest(name) == nil {
			digests = append(digests, name)
		}
		return nil
	})
	return digests, err
}

// Sweep removes the blobs that keep does not want, abandoned uploads, and idle copies of remote blobs.
func (s *Store) Sweep(now time.Time, keep func(digest string) bool) error {
	if err := s.sweepLocal(now, keep); err != nil || s.remote == nil {
		return err
	}
	digests, err := s.List()
	if err != nil {
		return err
	}
	for _, digest := range slices.DeleteFunc(digests, keep) {
		s.remoteUse.Delete(digest)
		if err := s.remote.Delete(s.ctx, digest); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) sweepLocal(now time.Time, keep func(digest string) bool) error {
	stays := func(name string) bool {
		if ids.CheckDigest(name) != nil { // an upload in progress, or what a crash left of one
			return now.Sub(s.modified(name)) <= abandonedAfter
		}
		return keep(name) && (s.remote == nil || now.Sub(s.modified(name)) < cacheFor)
	}
	var failures []error
	err := s.local.List(s.ctx, "", func(name string, _ int64) error {
		if !stays(name) {
			failures = append(failures, s.local.Delete(s.ctx, name))
		}
		return nil
	})
	return errors.Join(append(failures, err)...)
}
