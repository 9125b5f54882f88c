package objects

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"path"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
)

// A Bucket is a [Store] of the objects below an s3:// URL.
type Bucket struct {
	Transport http.RoundTripper
	URL       string
}

func (b Bucket) files(ctx context.Context) s3.FS { return s3.New(ctx, b.Transport) }

func (b Bucket) url(name string) string {
	if name == "" {
		return b.URL
	}
	return storage.Join(b.URL, name)
}

// Check fails if the bucket cannot be reached or listed.
func (b Bucket) Check(ctx context.Context) error {
	_, err := b.Exists(ctx, "")
	return err
}

func (b Bucket) Put(ctx context.Context, name string, r io.Reader) error {
	return storage.Copy(b.files(ctx), b.url(name), r)
}

func (b Bucket) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	object, err := b.files(ctx).Open(b.url(name))
	if err != nil {
		return nil, err
	}
	// Open sends no request, so it takes a read to learn that the object is missing.
	r := bufio.NewReader(section(object, offset, length))
	if _, err := r.Peek(1); err != nil && err != io.EOF {
		object.Close()
		return nil, err
	}
	return readCloser{r, object}, nil
}

func (b Bucket) Exists(ctx context.Context, name string) (bool, error) {
	return storage.Exists(b.files(ctx), b.url(name))
}

func (b Bucket) List(ctx context.Context, folder string, visit func(string, int64) error) error {
	objects, err := b.files(ctx).Walk(b.url(folder))
	for _, object := range objects {
		if err := visit(path.Join(folder, object.Name), object.Size); err != nil {
			return err
		}
	}
	return err
}

func (b Bucket) Delete(ctx context.Context, name string) error {
	return b.files(ctx).Remove(b.url(name))
}
