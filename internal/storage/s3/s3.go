// Package s3 keeps files in an S3-compatible object store. A folder is the keys
// that share a prefix. The package signs with the key that it is given and looks
// for no other; package awsprofile finds keys, with AWS's SDK.
//
// It signs with AWS's library but is not built on the SDK's S3 client, because the
// client is cut in two: an [FS] in a container makes plain requests, and a [Server]
// on the node signs those that [Needs] knows. That check admits an exact list of
// parameters and headers, and refuses the SDK's requests, which carry more (x-id,
// checksums) and gain others with its releases. Signing, retries and errors would
// stay here in any case, so the client's 2 MB would replace little but the XML.
package s3

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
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
	if c.method == http.MethodPut {
		// A bucket with Object Lock takes no data without a checksum, and the signed hash
		// does not count. MD5 is the one that all servers take, for objects and parts alike.
		checksum := md5.Sum(c.body)
		r.Header.Set(md5Header, base64.StdEncoding.EncodeToString(checksum[:]))
	}
	for name, value := range c.header {
		r.Header.Set(name, value)
	}
	return f.transport.RoundTrip(r)
}

// do sends c, with retries, and decodes the answer into result unless that is nil.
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
		// S3 answers a slow request with 200 at once, and reports a later failure in the body.
		if fault := decodeFault(data); fault.Code != "" {
			return fault.asError(http.StatusInternalServerError)
		}
		if err := xml.Unmarshal(data, result); err != nil {
			return notS3(err)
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
	length := response.ContentLength // -1 if it is not known
	whole := response.StatusCode == http.StatusOK && length >= 0
	if whole && (offset == 0 || length == 0) {
		return length, nil
	}
	var first, last, size int64
	_, err := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size)
	if err != nil || first != offset || last < first || size <= last {
		return 0, remote.Refusef("the server did not send the range that starts at byte %d", offset)
	}
	return size, nil
}

// Stat prefers an object to a folder of the same name, unless the object is empty:
// some tools and servers show a folder so.
func (f FS) Stat(path string) (storage.Entry, error) {
	folder := storage.Entry{Name: storage.Base(path), Mode: fs.ModeDir}
	if isBucket(path) {
		_, err := f.hasEntries(path)
		return folder, remote.Fail("stat", path, err)
	}
	size, header, headErr := f.head(path)
	object := storage.Entry{Name: folder.Name, Size: size, Version: versionOf(size, header.Get("Etag"))}
	mayBeFolder := errors.Is(headErr, fs.ErrNotExist) || errors.Is(headErr, fs.ErrPermission) || headErr == nil && size == 0
	if !mayBeFolder {
		return object, remote.Fail("stat", path, headErr)
	}
	isFolder, listErr := f.hasEntries(path)
	switch {
	case isFolder:
		return folder, nil
	case headErr == nil && errors.Is(listErr, fs.ErrPermission): // A user may have the right to read and not to list.
		return object, nil
	}
	// The listing's error comes first, since it tells a missing bucket from a missing key.
	return object, remote.Fail("stat", path, cmp.Or(listErr, headErr))
}

func isBucket(path string) bool { return storage.Dir(path) == path }

func (f FS) head(path string) (size int64, header http.Header, err error) {
	header, err = f.do(call{method: http.MethodHead, path: path}, nil)
	if err != nil {
		return 0, nil, err
	}
	length, err := strconv.ParseUint(header.Get("Content-Length"), 10, 63)
	if err != nil {
		return 0, nil, notS3(errors.New("it has no Content-Length"))
	}
	return int64(length), header, nil
}

func notS3(cause error) error {
	return remote.Refusef("the answer is not S3's (%.200v): check the endpoint's URL", cause)
}

// RemoveAll removes the object at path and all below it. It refuses a whole bucket.
func (f FS) RemoveAll(path string) error {
	if isBucket(path) {
		return remote.Fail("remove", path, fs.ErrInvalid)
	}
	objects, err := f.Walk(path)
	if err == nil {
		err = storage.Each(objects, func(o storage.Entry) error { return f.Remove(storage.Join(path, o.Name)) })
	}
	if err != nil {
		return err
	}
	return f.Remove(path)
}

// Remove removes one object, if it exists.
func (f FS) Remove(path string) error {
	_, err := f.do(call{method: http.MethodDelete, path: path}, nil)
	if !errors.Is(err, fs.ErrNotExist) {
		return remote.Fail("remove", path, err)
	}
	return nil
}
