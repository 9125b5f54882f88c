// Package hdfs keeps files in HDFS, through the WebHDFS protocol that NameNodes
// and HttpFS gateways serve.
package hdfs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// An FS is a [storage.Tree] of hdfs://, webhdfs:// and swebhdfs:// URLs.
type FS struct {
	ctx       context.Context
	transport http.RoundTripper
	lacking   *sync.Map // has the key "HOST OPERATION" for each that a server does not know
}

// New returns an FS that works until ctx ends. The transport is a [Server], or leads to one.
func New(ctx context.Context, transport http.RoundTripper) FS { return FS{ctx, transport, &sync.Map{}} }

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
	renamed := op == "RENAME" && len(data) == 0 // A NameNode has nothing to say of a rename that worked.
	if err != nil || result == nil || renamed {
		return err
	}
	if err := json.Unmarshal(data, result); err != nil {
		return notWebHDFS(err)
	}
	return nil
}

func (f FS) do(result any, op, path string, parameters ...string) error {
	return remote.Retry(f.ctx, func() error { return f.try(result, op, path, parameters...) })
}

func notWebHDFS(cause error) error {
	return remote.Refusef("the answer is not WebHDFS's (%v): check the endpoint's URL", cause)
}

// orOlder calls newer, which uses the operation op, and falls back on older if the
// server of path does not know op. It remembers that, so as not to ask twice for every file.
func (f FS) orOlder(op, path string, newer, older func() error) error {
	u, _ := storage.ParseURL(path) // A request reports a bad one.
	key := u.Host + " " + op
	if _, lacks := f.lacking.Load(key); !lacks {
		if err := newer(); remote.Status(err) != http.StatusBadRequest {
			return err
		}
	}
	err := older()
	if err == nil { // Otherwise the path may have been at fault.
		f.lacking.Store(key, true)
	}
	return err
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
		now, err := f.tryStatus(path)
		if err == nil {
			err = version.Check(now.entry("").Version)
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

// Rename first checks that the new name is free. If it is a folder's, HDFS would move the
// file into that folder, and gateways such as HttpFS ignore the option that forbids this.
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
