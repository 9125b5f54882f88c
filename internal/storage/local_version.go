package storage

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/internal/retry"
)

// fingerprintSpan is how much of each end of a file goes into its fingerprint.
const fingerprintSpan = 4096

// VersionOf returns the version of an open file, with its fingerprint.
func VersionOf(file *os.File) (Version, error) {
	version, err := statVersion(file)
	if err == nil {
		version.Fingerprint, err = fingerprint(file, version.Size)
	}
	return version, err
}

// VersionOrZero takes the results of an open, and closes the file. It is for a [Fingerprinter].
func VersionOrZero(file *os.File, err error) Version {
	if err != nil {
		return Version{}
	}
	defer file.Close()
	version, err := VersionOf(file)
	if err != nil {
		return Version{}
	}
	return version
}

// Versions makes Local a [Fingerprinter].
func (Local) Versions(dir string, names []string) ([]Version, error) {
	versions := make([]Version, len(names))
	for i, name := range names {
		versions[i] = VersionOrZero(os.Open(Join(dir, name)))
	}
	return versions, nil
}

func statVersion(file *os.File) (Version, error) {
	info, err := file.Stat()
	if err != nil {
		return Version{}, err
	}
	return EntryOf(info).Version, nil
}

// fingerprint takes the file to end at size.
func fingerprint(file *os.File, size int64) (uint32, error) {
	ends := make([]byte, min(size, 2*fingerprintSpan))
	head, tail := ends, ends[:0]
	if size > int64(len(ends)) {
		head, tail = ends[:fingerprintSpan], ends[fingerprintSpan:]
	}
	_, err := file.ReadAt(head, 0)
	if err == nil {
		_, err = file.ReadAt(tail, size-int64(len(tail)))
	}
	if errors.Is(err, io.EOF) {
		err = Changed("it was cut short")
	}
	return crc32.ChecksumIEEE(ends), err
}

// ReadVersion makes an open file the reader that [FS.OpenVersion] promises. It
// closes the file if it fails.
func ReadVersion(file *os.File, version Version) (Reader, error) {
	r := &versionReader{file: file, wanted: version, checked: version}
	r.checked.Fingerprint = 0
	if err := r.check(); err != nil {
		_ = file.Close() // nothing was written
		return nil, err
	}
	return r, nil
}

// A versionReader looks at the file's inode after every read. The kernel sets a
// file's times before it changes the data, so no changed byte is ever passed on.
type versionReader struct {
	file   *os.File
	wanted Version

	mu      sync.Mutex
	checked Version // the file's latest state that is known to begin with the wanted version
}

func (r *versionReader) Close() error { return r.file.Close() }

func (r *versionReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := io.NewSectionReader(r.file, 0, r.wanted.Size).ReadAt(p, offset)
	if err := r.check(); err != nil {
		return 0, err
	}
	return n, err
}

// An append that is under way has set the file's times but not yet its size, and
// so looks like a rewrite. These give it about half a second to end.
var appendPauses = retry.Backoff{First: time.Millisecond, Longest: time.Second}

const appendTries = 10

func (r *versionReader) check() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, err := statVersion(r.file)
	if err == nil && now != r.checked {
		err = r.accept(now)
	}
	if errors.Is(err, ErrChanged) {
		return &fs.PathError{Op: "read", Path: r.file.Name(), Err: err}
	}
	return err
}

// accept fails unless the file's new state still begins with the wanted version.
func (r *versionReader) accept(now Version) (err error) {
	for try := range appendPauses.Tries(context.Background()) {
		if try > 1 {
			if now, err = statVersion(r.file); err != nil {
				return err
			}
		}
		err = r.checked.Check(now)
		mayBeAppend := now.ID == r.checked.ID && now.Size == r.checked.Size
		if err == nil || !mayBeAppend || try == appendTries {
			break
		}
	}
	if err != nil {
		return err
	}
	sum, err := fingerprint(r.file, r.wanted.Size)
	if err != nil {
		return err
	}
	if sum != r.wanted.Fingerprint {
		return Changed("it was rewritten")
	}
	r.checked = now
	return nil
}
