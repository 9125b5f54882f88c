package blob

import (
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
)

// A Disk is the state of the file system that a store's folder is on.
type Disk struct{ Size, Free resource.Bytes }

// Disk measures the file system of the local folder.
func (s *Store) Disk() (Disk, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(s.local.Path, &st); err != nil {
		return Disk{}, &fs.PathError{Op: "statfs", Path: s.local.Path, Err: err}
	}
	inBytes := func(blocks uint64) resource.Bytes {
		return resource.Bytes(min(float64(blocks)*float64(st.Bsize), float64(resource.MaxBytes)))
	}
	return Disk{Size: inBytes(st.Blocks), Free: inBytes(st.Bavail)}, nil
}

// reserve is the room that heavy users may not take. It is kept for light users, and for the
// ResourceManager's state, which is usually on the same disk.
func (d Disk) reserve() resource.Bytes { return min(resource.GiB, d.Size/20) }

// Lacks is how much must be freed for an upload to leave the reserve alone. It is zero if nothing
// must, or if the file system does not tell its size.
func (d Disk) Lacks(upload resource.Bytes) resource.Bytes {
	if d.Size == 0 {
		return 0
	}
	return max(0, upload+d.reserve()-d.Free)
}

// Admits reports whether a user may upload so much, given what each user stores. Half of the reserve
// is open to users who stay within an equal part of the room, and all of it to those who store little.
func (d Disk) Admits(user string, upload resource.Bytes, stored map[string]resource.Bytes) bool {
	room, users := d.Free-d.reserve(), resource.Bytes(1)
	for other, size := range stored {
		room += size
		if other != user {
			users++
		}
	}
	after, lacks := stored[user]+upload, d.Lacks(upload)
	withinPart := after <= room/users && lacks <= d.reserve()/2
	storesLittle := after <= d.reserve()/8 && upload <= d.Free
	return lacks == 0 || withinPart || storesLittle
}

// Remote reports whether the local folder is only a cache.
func (s *Store) Remote() bool { return s.remote != nil }

// DropCopies removes the local copies of remote blobs that have not been used since a time.
func (s *Store) DropCopies(unusedSince time.Time) error {
	if s.remote == nil {
		return nil
	}
	var failures error
	err := s.local.List(s.ctx, "", func(name string, _ int64) error {
		if ids.CheckDigest(name) == nil && s.modified(name).Before(unusedSince) {
			failures = errors.Join(failures, s.local.Delete(s.ctx, name))
		}
		return nil
	})
	return errors.Join(failures, err)
}
