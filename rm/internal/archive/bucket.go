package archive

import (
	"bufio"
	"context"
	"io"
	"math"
	"net/http"
	"path"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
)

// A Bucket is [Objects] below an s3:// URL.
type Bucket struct {
	Transport http.RoundTripper
	URL       string
}

func (b Bucket) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	return storage.Copy(s3.New(ctx, b.Transport), storage.Join(b.URL, name), &exactly{r, size})
}

// exactly fails where a reader ends short.
type exactly struct {
	r    io.Reader
	left int64
}

func (e *exactly) Read(p []byte) (int, error) {
	if e.left == 0 {
		return 0, io.EOF
	}
	n, err := e.r.Read(p[:min(int64(len(p)), e.left)])
	e.left -= int64(n)
	if err == io.EOF && e.left > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (b Bucket) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	object, err := s3.New(ctx, b.Transport).Open(storage.Join(b.URL, name))
	if err != nil {
		return nil, err
	}
	if length < 0 {
		length = math.MaxInt64 - offset
	}
	r := bufio.NewReader(io.NewSectionReader(object, offset, length))
	if _, err := r.Peek(1); err != nil && err != io.EOF { // Only a read finds that it is missing.
		object.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{r, object}, nil
}

func (b Bucket) List(ctx context.Context, folder string, visit func(string, int64) error) error {
	dir := b.URL
	if folder != "" {
		dir = storage.Join(dir, path.Clean(folder))
	}
	objects, err := s3.New(ctx, b.Transport).Walk(dir)
	for _, object := range objects {
		if err := visit(path.Join(folder, object.Name), object.Size); err != nil {
			return err
		}
	}
	return err
}

func (b Bucket) Delete(ctx context.Context, name string) error {
	return s3.New(ctx, b.Transport).Remove(storage.Join(b.URL, name))
}
