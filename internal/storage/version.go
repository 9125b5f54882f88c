package storage

import (
	"errors"
	"fmt"
	"io/fs"
)

// A Version is one state of one file. Two listings give equal versions if the
// file has not changed in between, on whichever machines they were made. A
// store leaves zero what it does not know.
type Version struct {
	// ID tells a file from another that takes its name: an inode's number, or HDFS's file id.
	ID   uint64
	Size int64
	// Modified is when the data was last written, and Changed when the inode
	// was, which unlike Modified no program can set back. Both are Unix nanoseconds.
	Modified, Changed int64
	// Tag is the store's own name for the contents, such as an ETag.
	Tag string
	// Fingerprint is a checksum of a local file's first and last bytes, which tells
	// added data from a longer rewrite. [VersionOf] sets it, and a listing does not.
	Fingerprint uint32
}

// ErrChanged means that a file no longer holds the version that was asked for.
var ErrChanged = errors.New("the file has changed since it was listed")

// Changed returns an [ErrChanged] that says how.
func Changed(how string) error {
	return fmt.Errorf("%w: %s. Try again when nothing changes it", ErrChanged, how)
}

// Check returns an [ErrChanged] unless now is the same file as v, either
// untouched or longer. It looks at no data.
func (v Version) Check(now Version) error {
	untouched := now.Size == v.Size && now.Modified == v.Modified && now.Changed == v.Changed
	switch {
	// Some network mounts number a file differently on each machine. Then its times must do.
	case now.Tag != v.Tag, now.ID != v.ID && (!untouched || v.Changed == 0):
		return Changed("it was replaced")
	case now.Size < v.Size:
		return Changed(fmt.Sprintf("it had %d bytes, and now has fewer", v.Size))
	case now.Size == v.Size && !untouched:
		return Changed("it was rewritten or moved, or its attributes were set")
	}
	return nil
}

// A Fingerprinter is an [FS] whose files can be rewritten in place, and so have fingerprints.
type Fingerprinter interface {
	// Versions returns the [VersionOf] each named file in a folder, and the zero
	// Version for one that cannot be read. It returns none if none has a fingerprint.
	Versions(dir string, names []string) ([]Version, error)
}

// An Entry describes a file or a folder.
type Entry struct {
	Name    string
	Size    int64
	Mode    fs.FileMode
	Version Version
	// Device is the file system of a local entry. With Version.ID it finds one file under
	// two names. It is no part of the version, since each machine has its own numbers.
	Device uint64
}

// EntryOf describes a local file. An info that was made in another process
// carries its Entry as Sys.
func EntryOf(info fs.FileInfo) Entry {
	if entry, ok := info.Sys().(Entry); ok {
		return entry
	}
	entry := Entry{Name: info.Name(), Size: info.Size(), Mode: info.Mode()}
	entry.Version = Version{Size: info.Size(), Modified: info.ModTime().UnixNano()}
	entry.Device, entry.Version.ID, entry.Version.Changed = inodeOf(info)
	return entry
}
