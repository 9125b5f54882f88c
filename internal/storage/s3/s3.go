// Package s3 keeps files in an S3-compatible object store. A folder is the keys
// that share a prefix. The package signs with the key that it is given and
// looks for no other, in the environment or on the network.
package s3

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// An FS is a [storage.FS] of s3:// URLs.
type FS struct {
	ctx       context.Context
	transport http.RoundTripper
}

// New returns an FS that works until ctx ends. The transport is a [Server], or leads to one.
func New(ctx context.Context, transport http.RoundTripper) FS { return FS{ctx, transport} }

// A call is one request.
type call struct {
	method string
	path   string
	query  url.Values
	header map[string]string
	body   []byte
}

// send tries c once.
func (f FS) send(c call) (*http.Response, error) {
	u, err := storage.ParseURL(c.path)
	if err != nil {
		return nil, remote.Refusef("%v", err)
	}
	r := remote.NewRequest(f.ctx, c.method, u, c.query, c.body)
	sum := sha256.Sum256(c.body)
	r.Header.Set(hashHeader, hex.EncodeToString(sum[:]))
	for name, value := range c.header {
		r.Header.Set(name, value)
	}
	return f.transport.RoundTrip(r)
}

// do tries c until it has an answer, and decodes that into result, if any.
func (f FS) do(c call, result any) (header http.Header, err error) {
	err = remote.Retry(f.ctx, func() error {
		response, err := f.send(c)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		header = response.Header
		data, err := remote.ReadAnswer(response.Body)
		if err != nil || result == nil {
			return err
		}
		// A request that takes long gets its 200 at once, and may still fail.
		if fault := decodeFault(data); fault.Code != "" {
			return fault.asError(http.StatusInternalServerError)
		}
		if err := xml.Unmarshal(data, result); err != nil {
			return remote.Refusef("the answer is not S3's (%v): check the endpoint's URL", err)
		}
		return nil
	})
	return header, err
}

// Open reads the version of the object that the first read finds, or fails.
func (f FS) Open(path string) (storage.Reader, error) { return f.OpenVersion(path, storage.Version{}) }

// OpenVersion compares the ETag of every answer with the version's. Without one, it takes the first answer's.
func (f FS) OpenVersion(path string, version storage.Version) (storage.Reader, error) {
	return remote.NewReader(f.ctx, path, func(offset, length int64) (io.ReadCloser, int64, error) {
		header := map[string]string{"Range": fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)}
		response, err := f.send(call{method: http.MethodGet, path: path, header: header})
		pastEnd := remote.Status(err) == http.StatusRequestedRangeNotSatisfiable
		switch {
		case pastEnd && offset < version.Size:
			return nil, 0, storage.Changed("it was replaced")
		case pastEnd:
			return nil, offset, nil
		case err != nil:
			return nil, 0, err
		}
		size, err := sizeFrom(response, offset)
		if err == nil {
			found := versionOf(size, response.Header.Get("Etag"))
			version.Tag = cmp.Or(version.Tag, found.Tag)
			err = version.Check(found)
		}
		if err != nil {
			response.Body.Close()
			return nil, 0, err
		}
		return response.Body, size, nil
	}), nil
}

// versionOf drops an ETag's quotes, which some servers put in a header and not in a listing.
func versionOf(size int64, etag string) storage.Version {
	return storage.Version{Size: size, Tag: strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)}
}

// sizeFrom returns an object's size, if the response starts at offset.
func sizeFrom(response *http.Response, offset int64) (int64, error) {
	if size := response.ContentLength; response.StatusCode == http.StatusOK && (size == 0 || size > 0 && offset == 0) {
		return size, nil
	}
	var first, last, size int64
	if _, err := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size); err != nil || first != offset {
		return 0, remote.Refusef("the server did not send the range that starts at byte %d", offset)
	}
	return size, nil
}

// Stat prefers an object to a folder of the same name, unless it is empty: some
// tools and servers show a folder so.
func (f FS) Stat(path string) (storage.Entry, error) {
	entry := storage.Entry{Name: storage.Base(path)}
	var headErr error
	if !isBucket(path) {
		var header http.Header
		entry.Size, header, headErr = f.head(path)
		entry.Version = versionOf(entry.Size, header.Get("Etag"))
		if headErr == nil && entry.Size > 0 {
			return entry, nil
		} else if headErr != nil && !errors.Is(headErr, fs.ErrNotExist) && !errors.Is(headErr, fs.ErrPermission) {
			return entry, remote.Fail("stat", path, headErr)
		}
	}
	// A HEAD's refusal has no body. This one says why, and whether the bucket exists.
	first, err := f.page(path, url.Values{"max-keys": {"1"}, "delimiter": {"/"}})
	switch {
	case err == nil && (isBucket(path) || len(first.Contents)+len(first.CommonPrefixes) > 0):
		entry.Mode = fs.ModeDir
		return entry, nil
	case headErr == nil && !isBucket(path) && (err == nil || errors.Is(err, fs.ErrPermission)):
		return entry, nil
	}
	return entry, remote.Fail("stat", path, cmp.Or(err, headErr))
}

func isBucket(path string) bool { return storage.Dir(path) == path }

func (f FS) head(path string) (size int64, header http.Header, err error) {
	if header, err = f.do(call{method: http.MethodHead, path: path}, nil); err == nil {
		_, err = fmt.Sscan(header.Get("Content-Length"), &size)
	}
	return size, header, err
}

type listing struct {
	EncodingType          string
	IsTruncated           bool
	NextContinuationToken string
	Contents              []struct {
		Key, ETag string
		Size      int64
	}
	CommonPrefixes []struct{ Prefix string }
}

// split returns the URL of a folder's bucket, and the prefix of its keys.
func split(dir string) (bucket, prefix string) {
	scheme, rest, _ := strings.Cut(dir, "://")
	host, prefix, _ := strings.Cut(rest+"/", "/")
	return scheme + "://" + host, prefix
}

func (f FS) page(dir string, query url.Values) (page listing, err error) {
	bucket, prefix := split(dir)
	query.Set("list-type", "2")
	query.Set("prefix", prefix)
	query.Set("encoding-type", "url") // XML cannot hold every character of a key
	_, err = f.do(call{method: http.MethodGet, path: bucket, query: query}, &page)
	return page, err
}

// Walk returns every object below a folder, however deep, named by the rest of its key.
func (f FS) Walk(dir string) ([]storage.Entry, error) { return f.list(dir, url.Values{}) }

func (f FS) list(dir string, query url.Values) (all []storage.Entry, err error) {
	_, prefix := split(dir)
	for {
		page, err := f.page(dir, query)
		if err != nil {
			return nil, remote.Fail("list", dir, err)
		}
		var found []storage.Entry
		for _, object := range page.Contents {
			found = append(found, storage.Entry{Name: object.Key, Size: object.Size, Version: versionOf(object.Size, object.ETag)})
		}
		for _, folder := range page.CommonPrefixes {
			found = append(found, storage.Entry{Name: folder.Prefix, Mode: fs.ModeDir})
		}
		for _, object := range found {
			key := object.Name
			if page.EncodingType == "url" {
				key, err = url.QueryUnescape(key)
			}
			name, below := strings.CutPrefix(key, prefix)
			if err != nil || !below {
				return nil, remote.Fail("list", dir, fmt.Errorf("the server listed %.200q, which is no key in this folder", object.Name))
			}
			object.Name = name
			if object.Mode.IsDir() {
				object.Name = strings.TrimSuffix(name, "/")
			}
			all = append(all, object)
		}
		switch token := page.NextContinuationToken; {
		case len(all) > storage.MaxEntries:
			return nil, remote.Fail("list", dir, fmt.Errorf("the folder has more than the limit of %d entries", storage.MaxEntries))
		case !page.IsTruncated:
			return all, nil
		case token == "" || token == query.Get("continuation-token"):
			return nil, remote.Fail("list", dir, errors.New("the server cut the listing short and gave no way to go on"))
		}
		query.Set("continuation-token", page.NextContinuationToken)
	}
}

// List passes over the empty object that some tools make to show a folder.
func (f FS) List(path string) ([]storage.Entry, error) {
	objects, err := f.list(path, url.Values{"delimiter": {"/"}})
	if err == nil && len(objects) == 0 && !isBucket(path) {
		return nil, remote.Fail("list", path, fs.ErrNotExist)
	}
	return slices.DeleteFunc(objects, func(e storage.Entry) bool { return e.Name == "" && e.Size == 0 && !e.Mode.IsDir() }), err
}

// RemoveAll removes the object at path and all below it. It refuses a whole bucket.
func (f FS) RemoveAll(path string) error {
	if isBucket(path) {
		return remote.Fail("remove", path, fs.ErrInvalid)
	}
	objects, err := f.Walk(path)
	if err == nil {
		err = each(objects, func(o storage.Entry) error { return f.Remove(storage.Join(path, o.Name)) })
	}
	if err != nil {
		return err
	}
	return f.Remove(path)
}

// Remove removes one object, if it exists.
func (f FS) Remove(path string) error {
	if _, err := f.do(call{method: http.MethodDelete, path: path}, nil); !errors.Is(err, fs.ErrNotExist) {
		return remote.Fail("remove", path, err)
	}
	return nil
}
