// Package hdfs keeps files in HDFS, through the WebHDFS protocol that NameNodes
// and HttpFS gateways serve.
package hdfs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// An FS is a [storage.Tree] of hdfs://, webhdfs:// and swebhdfs:// URLs.
type FS struct {
	ctx       context.Context
	transport http.RoundTripper
}

// New returns an FS that works until ctx ends. The transport is a [Server], or leads to one.
func New(ctx context.Context, transport http.RoundTripper) FS { return FS{ctx, transport} }

// request takes its parameters as names and values in turn.
func (f FS) request(op, path string, parameters ...string) (*http.Request, error) {
	u, err := storage.ParseURL(path)
	if err != nil {
		return nil, remote.Refusef("%v", err)
	}
	query := url.Values{"op": {op}}
	for i := 0; i < len(parameters); i += 2 {
		query.Set(parameters[i], parameters[i+1])
	}
	return remote.NewRequest(f.ctx, operations[op].method, u, query, nil), nil
}

func (f FS) send(op, path string, parameters ...string) (io.ReadCloser, error) {
	r, err := f.request(op, path, parameters...)
	if err != nil {
		return nil, err
	}
	response, err := f.transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// try makes one request, and decodes its answer into result, if any.
func (f FS) try(result any, op, path string, parameters ...string) error {
	body, err := f.send(op, path, parameters...)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := remote.ReadAnswer(body)
	if err != nil || result == nil || len(data) == 0 && op == "RENAME" { // A NameNode has nothing to say of a rename that worked.
		return err
	}
	if err := json.Unmarshal(data, result); err != nil {
		return remote.Refusef("the answer is not WebHDFS's (%v): check the endpoint's URL", err)
	}
	return nil
}

func (f FS) do(result any, op, path string, parameters ...string) error {
	return remote.Retry(f.ctx, func() error { return f.try(result, op, path, parameters...) })
}

type fileStatus struct {
	PathSuffix, Type string
	Length           int64
	FileID           uint64
	ModificationTime int64 // in Unix milliseconds
}

func (s fileStatus) entry(name string) storage.Entry {
	modes := map[string]fs.FileMode{"DIRECTORY": fs.ModeDir, "SYMLINK": fs.ModeSymlink}
	version := storage.Version{ID: s.FileID, Size: s.Length, Modified: time.UnixMilli(s.ModificationTime).UnixNano()}
	return storage.Entry{Name: name, Size: s.Length, Mode: modes[s.Type], Version: version}
}

func (f FS) Stat(path string) (storage.Entry, error) {
	var answer struct{ FileStatus fileStatus }
	err := f.do(&answer, "GETFILESTATUS", path)
	return answer.FileStatus.entry(storage.Base(path)), remote.Fail("stat", path, err)
}

func (f FS) List(path string) (entries []storage.Entry, err error) {
	for after := ""; ; after = entries[len(entries)-1].Name {
		var answer struct {
			DirectoryListing struct {
				PartialListing struct {
					FileStatuses struct{ FileStatus []fileStatus }
				}
				RemainingEntries int
			}
		}
		if err := f.do(&answer, "LISTSTATUS_BATCH", path, "startafter", after); err != nil {
			return nil, remote.Fail("list", path, err)
		}
		page := answer.DirectoryListing.PartialListing.FileStatuses.FileStatus
		for _, status := range page {
			entries = append(entries, status.entry(status.PathSuffix))
		}
		switch remaining := answer.DirectoryListing.RemainingEntries; {
		case len(entries)+remaining > storage.MaxEntries:
			return nil, remote.Fail("list", path, fmt.Errorf("the folder has more than the limit of %d entries", storage.MaxEntries))
		case len(page) == 0 && remaining > 0, after != "" && slices.ContainsFunc(page, func(s fileStatus) bool { return s.PathSuffix == after }):
			return nil, remote.Fail("list", path, errors.New("the server cut the listing short and did not go on from there"))
		case remaining == 0:
			return entries, nil
		}
	}
}

// Open reads as much of the file as there was when it was opened.
func (f FS) Open(path string) (storage.Reader, error) {
	entry, err := f.Stat(path)
	if err != nil {
		return nil, err
	}
	return f.OpenVersion(path, entry.Version)
}

// OpenVersion looks at the file after each request for data, since such a request
// names only a path, and its answer does not say which file was there.
func (f FS) OpenVersion(path string, version storage.Version) (storage.Reader, error) {
	return remote.NewReader(f.ctx, path, func(offset, length int64) (io.ReadCloser, int64, error) {
		if offset >= version.Size {
			return nil, version.Size, nil
		}
		length = min(length, version.Size-offset)
		body, openErr := f.send("OPEN", path, "offset", strconv.FormatInt(offset, 10), "length", strconv.FormatInt(length, 10))
		var now struct{ FileStatus fileStatus }
		err := f.try(&now, "GETFILESTATUS", path)
		if err == nil {
			err = version.Check(now.FileStatus.entry("").Version)
		}
		if err != nil && openErr == nil {
			body.Close()
		}
		return body, version.Size, cmp.Or(err, openErr)
	}), nil
}

func (f FS) Mkdir(path string) error { return remote.Fail("mkdir", path, f.do(nil, "MKDIRS", path)) }

func (f FS) RemoveAll(path string) error {
	return remote.Fail("remove", path, f.do(nil, "DELETE", path, "recursive", "true"))
}

// Sync has nothing to do: a NameNode logs a change before it answers.
func (FS) Sync(string) error { return nil }

// Rename looks first, for the sake of gateways such as HttpFS. They ignore the
// option that keeps HDFS from moving a file into a folder that is in the way.
func (f FS) Rename(from, to string) error {
	target, err := storage.ParseURL(to)
	if err != nil {
		return err
	}
	if taken, err := storage.Exists(f, to); taken || err != nil {
		return cmp.Or(err, remote.Fail("rename", to, fs.ErrExist))
	}
	tries, answer := 0, struct{ Boolean bool }{true}
	err = remote.Retry(f.ctx, func() error {
		tries++
		return f.try(&answer, "RENAME", from, "destination", target.Path, "renameoptions", "NONE")
	})
	if err == nil && !answer.Boolean {
		_, err = f.Stat(from)
		err = cmp.Or(err, errors.New("HDFS refused, and gave no reason"))
	}
	if tries > 1 && errors.Is(err, fs.ErrNotExist) { // The try whose answer was lost may have done it.
		if moved, _ := storage.Exists(f, to); moved {
			return nil
		}
	}
	return remote.Fail("rename", from, err)
}

// Blocks says where a file's data is.
func (f FS) Blocks(file string) ([]storage.Block, error) {
	var answer struct {
		BlockLocations struct {
			BlockLocation []struct {
				Offset, Length              int64
				Hosts, Names, TopologyPaths []string
			}
		}
	}
	if err := f.do(&answer, "GETFILEBLOCKLOCATIONS", file); err != nil {
		return nil, remote.Fail("locate", file, err)
	}
	var blocks []storage.Block
	for _, found := range answer.BlockLocations.BlockLocation {
		block := storage.Block{Start: found.Offset, End: found.Offset + found.Length}
		for i, host := range found.Hosts {
			replica := storage.Replica{Host: host}
			if i < len(found.Names) && i < len(found.TopologyPaths) {
				replica.IP, _, _ = net.SplitHostPort(found.Names[i])
				replica.Rack = path.Dir(found.TopologyPaths[i])
			}
			block.Replicas = append(block.Replicas, replica)
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}
