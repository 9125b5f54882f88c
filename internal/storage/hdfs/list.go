package hdfs

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// A fileStatus is how WebHDFS describes a file or a folder.
type fileStatus struct {
	PathSuffix, Type string
	Permission       string // in octal
	Length           int64
	FileID           uint64
	ModificationTime int64 // in Unix milliseconds
}

var modes = map[string]fs.FileMode{"FILE": 0, "DIRECTORY": fs.ModeDir, "SYMLINK": fs.ModeSymlink}

func (s fileStatus) check() error {
	_, knownType := modes[s.Type]
	name := s.PathSuffix
	leadsElsewhere := name == "." || name == ".." || strings.Contains(name, "/")
	if !knownType || s.Length < 0 || leadsElsewhere || len(name) > storage.MaxURL {
		return notWebHDFS(fmt.Errorf("%.200q has the type %.20q and %d bytes", name, s.Type, s.Length))
	}
	return nil
}

func (s fileStatus) entry(name string) storage.Entry {
	version := storage.Version{ID: s.FileID, Size: s.Length, Modified: time.UnixMilli(s.ModificationTime).UnixNano()}
	return storage.Entry{Name: name, Size: s.Length, Mode: modes[s.Type], Version: version}
}

// tryStatus makes one request.
func (f FS) tryStatus(path string) (fileStatus, error) {
	var answer struct{ FileStatus fileStatus }
	if err := f.try(&answer, "GETFILESTATUS", path); err != nil {
		return fileStatus{}, err
	}
	return answer.FileStatus, answer.FileStatus.check()
}

func (f FS) Stat(path string) (storage.Entry, error) {
	var status fileStatus
	err := remote.Retry(f.ctx, func() (err error) {
		status, err = f.tryStatus(path)
		return err
	})
	return status.entry(storage.Base(path)), remote.Fail("stat", path, err)
}

// List asks for a page at a time, or for the whole folder from a server that has no pages.
func (f FS) List(path string) (entries []storage.Entry, err error) {
	err = f.orOlder("LISTSTATUS_BATCH", path,
		func() (err error) { entries, err = f.listInPages(path); return err },
		func() (err error) { entries, err = f.listWhole(path); return err })
	return entries, remote.Fail("list", path, err)
}

// A listing is a folder's entries, or a page of them.
type listing struct {
	FileStatuses *struct{ FileStatus []fileStatus }
}

func (l listing) entries() (entries []storage.Entry, err error) {
	if l.FileStatuses == nil { // which must not pass for an empty folder
		return nil, notWebHDFS(errors.New("it has no FileStatuses"))
	}
	for _, status := range l.FileStatuses.FileStatus {
		if err := status.check(); err != nil {
			return nil, err
		}
		entries = append(entries, status.entry(status.PathSuffix))
	}
	return entries, nil
}

func (f FS) listWhole(path string) ([]storage.Entry, error) {
	var answer listing
	if err := f.do(&answer, "LISTSTATUS", path); err != nil {
		return nil, err
	}
	return answer.entries()
}

func (f FS) listInPages(path string) (all []storage.Entry, err error) {
	seen := map[string]bool{}
	for after := ""; ; after = all[len(all)-1].Name {
		var answer struct {
			DirectoryListing struct {
				PartialListing   listing
				RemainingEntries uint32
			}
		}
		if err := f.do(&answer, "LISTSTATUS_BATCH", path, "startafter", after); err != nil {
			return nil, err
		}
		page, err := answer.DirectoryListing.PartialListing.entries()
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
		for _, entry := range page {
			seen[entry.Name] = true
		}
		remaining := int64(answer.DirectoryListing.RemainingEntries)
		repeats := len(seen) < len(all)
		switch {
		case int64(len(all))+remaining > storage.MaxEntries:
			return nil, fmt.Errorf("the folder has more than the limit of %d entries", storage.MaxEntries)
		case repeats || len(page) == 0 && remaining > 0:
			return nil, errors.New("the server cut the listing short and did not go on from there")
		case remaining == 0:
			return all, nil
		}
	}
}
