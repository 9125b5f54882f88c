package s3

import (
	"crypto/rand"
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

const (
	// PartSize is the smallest part that S3 takes. A writer holds one part in memory.
	// After every partsPerSize parts the size grows by PartSize, so that large files fit in maxParts.
	PartSize     = 5 << 20
	partsPerSize = 1000
	maxParts     = 10_000

	// MarkHeader holds an upload's random mark, which shows later whether the object at its key is that upload's.
	MarkHeader = "X-Amz-Meta-Bobbin-Upload"
)

// An upload is a multipart upload. It shows nowhere until it is completed.
type upload struct {
	Format int // of the record
	ID     string
	Mark   string
	Parts  []part
	Size   int64 // of the parts together
	Whole  bool  // it has all its parts

	path string
}

type part struct {
	PartNumber int
	ETag       string
}

func (f FS) begin(path string) (*upload, error) {
	var answer struct {
		ID string `xml:"UploadId"`
	}
	mark := rand.Text()
	c := call{method: http.MethodPost, path: path, query: url.Values{"uploads": {""}}, header: map[string]string{MarkHeader: mark}}
	if _, err := f.do(c, &answer); err != nil {
		return nil, err
	}
	if answer.ID == "" {
		return nil, notS3(errors.New("it has no UploadId"))
	}
	return &upload{Format: recordFormat, ID: answer.ID, Mark: mark, path: path}, nil
}

func (f FS) addPart(u *upload, data []byte) error {
	number := len(u.Parts) + 1
	if number > maxParts {
		return fmt.Errorf("the file needs more than S3's %d parts: write more files", maxParts)
	}
	query := url.Values{"uploadId": {u.ID}, "partNumber": {strconv.Itoa(number)}}
	header, err := f.do(call{method: http.MethodPut, path: u.path, query: query, body: data}, nil)
	if err == nil {
		u.Parts = append(u.Parts, part{number, header.Get("Etag")})
		u.Size += int64(len(data))
	}
	return err
}

// complete makes u an object, also if it was completed before. Unless replace
// is set, another object at its key is [fs.ErrExist] on servers that can tell.
func (f FS) complete(u *upload, replace bool) error {
	body, err := xml.Marshal(struct {
		XMLName xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ CompleteMultipartUpload"`
		Part    []part
	}{Part: u.Parts})
	if err != nil {
		return err
	}
	c := call{method: http.MethodPost, path: u.path, query: url.Values{"uploadId": {u.ID}}, body: body}
	if !replace {
		c.header = map[string]string{"If-None-Match": "*"}
	}
	var answer struct {
		XMLName xml.Name `xml:"CompleteMultipartUploadResult"`
	}
	_, err = f.do(c, &answer)
	switch status := remote.Status(err); {
	case err == nil:
		return nil
	case status == http.StatusNotImplemented && !replace:
		return f.complete(u, true)
	case status == http.StatusPreconditionFailed:
		err = fs.ErrExist
	}
	switch done, headErr := f.completed(u); {
	case done:
		return nil
	case errors.Is(headErr, storage.ErrUnavailable):
		return headErr
	}
	return err
}

// completed reports whether the object at u's key is the one that u made.
func (f FS) completed(u *upload) (bool, error) {
	_, header, err := f.head(u.path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && header.Get(MarkHeader) == u.Mark, remote.Fail("stat", u.path, err)
}

func (f FS) abort(u *upload) error {
	_, err := f.do(call{method: http.MethodDelete, path: u.path, query: url.Values{"uploadId": {u.ID}}}, nil)
	if !errors.Is(err, fs.ErrNotExist) {
		return remote.Fail("abort the upload of", u.path, err)
	}
	return nil
}

// Create returns a file that appears, whole, at its Sync.
func (f FS) Create(path string) (storage.Writer, error) {
	return &writer{fs: f, path: path, finish: func(u *upload) error { return f.complete(u, true) }}, nil
}

type writer struct {
	fs     FS
	path   string
	finish func(*upload) error
	upload *upload // nil while the file still fits in a single PUT
	buffer []byte
	err    error // why further writes fail
	kept   bool  // Sync succeeded, so Close must not abort the upload
}

func (w *writer) partSize() int {
	if w.upload == nil {
		return PartSize
	}
	return PartSize * (1 + len(w.upload.Parts)/partsPerSize)
}

func (w *writer) Write(p []byte) (written int, err error) {
	for len(p) > 0 && w.err == nil {
		size := w.partSize()
		if len(w.buffer) == size {
			w.err = w.flush()
			continue
		}
		n := min(len(p), size-len(w.buffer))
		if need := len(w.buffer) + n; need > cap(w.buffer) { // It grows in few steps, and never past one part.
			w.buffer = append(make([]byte, 0, min(4*need, size)), w.buffer...)
		}
		w.buffer = append(w.buffer, p[:n]...)
		p = p[n:]
		written += n
	}
	return written, remote.Fail("write", w.path, w.err)
}

func (w *writer) flush() (err error) {
	if w.upload == nil {
		if w.upload, err = w.fs.begin(w.path); err != nil {
			return err
		}
	}
	err = w.fs.addPart(w.upload, w.buffer)
	w.buffer = w.buffer[:0]
	return err
}

func (w *writer) Sync() error {
	err := w.err
	if err == nil {
		err = w.sendRest()
	}
	if err == nil {
		w.kept = true
	}
	w.buffer, w.err = nil, fs.ErrClosed
	return remote.Fail("write", w.path, err)
}

func (w *writer) sendRest() error {
	if w.upload == nil {
		_, err := w.fs.do(call{method: http.MethodPut, path: w.path, body: w.buffer}, nil)
		return err
	}
	if err := w.flush(); err != nil {
		return err
	}
	w.upload.Whole = true
	return w.finish(w.upload)
}

func (w *writer) Close() error {
	u := w.upload
	w.upload, w.buffer, w.err = nil, nil, fs.ErrClosed
	if u == nil || w.kept {
		return nil
	}
	return w.fs.abort(u)
}
