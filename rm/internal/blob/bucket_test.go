package blob_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/rm/internal/blob"
)

func TestABucketServesTheNextResourceManager(t *testing.T) {
	files := s3.New(t.Context(), s3.Server{URL: &url.URL{}, Transport: storagetest.Direct(&s3test.Server{})})
	open := func() *blob.Bucket {
		b, err := blob.OpenBucket(files, "s3://bucket", t.TempDir())
		storagetest.Must(t, err)
		return b
	}
	digest := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	first := open()
	for _, text := range []string{"kept", "unused", "damaged"} {
		storagetest.Must(t, first.Put(digest(text), strings.NewReader(text)))
	}
	if err := first.Put(digest("one"), strings.NewReader("another")); !errors.Is(err, blob.ErrMismatch) {
		t.Errorf("a wrong upload: %v", err)
	}
	storagetest.Put(t, files, "s3://bucket/sha256", map[string]string{digest("damaged"): "rot"})

	next, now := open(), time.Now()
	if idle := now.Sub(next.LastUse(digest("unused"))); idle > time.Hour {
		t.Errorf("a blob that this ResourceManager knows nothing of counts as idle for %v", idle)
	}
	storagetest.Must(t, next.Touch(digest("kept"), now))
	file, err := next.Get(digest("kept"))
	storagetest.Must(t, err)
	defer file.Close()
	if data, err := io.ReadAll(file); string(data) != "kept" {
		t.Errorf("read %q, %v", data, err)
	}
	if _, err := next.Get(digest("damaged")); !errors.Is(err, blob.ErrMismatch) {
		t.Errorf("a damaged object: %v", err)
	}
	if err := next.Touch(digest("one"), now); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing blob: %v", err)
	}
	storagetest.Must(t, next.Sweep(now.Add(24*time.Hour), func(d string) bool { return d == digest("kept") }))
	storagetest.Expect(t, files, "s3://bucket/sha256", map[string]string{digest("kept"): "kept"})
}
