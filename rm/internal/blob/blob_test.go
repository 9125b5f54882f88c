package blob_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/rm/internal/blob"
	"github.com/bobbin-run/bobbin/rm/internal/objects"
)

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestASweepSparesWhatIsWantedOrStillArrives(t *testing.T) {
	folder, now := objects.Folder{Path: t.TempDir()}, time.Now()
	store, err := blob.Open(t.Context(), folder, nil)
	storagetest.Must(t, err)
	for _, text := range []string{"kept", "unused"} {
		storagetest.Must(t, store.Put(digest(text), strings.NewReader(text)))
	}
	storagetest.Must(t, store.Touch(digest("kept"), now.AddDate(-1, 0, 0)))
	for name, age := range map[string]time.Duration{"upload-arriving": time.Minute, "upload-abandoned": 2 * time.Hour} {
		storagetest.Must(t, os.WriteFile(folder.File(name), []byte("part"), 0o600))
		storagetest.Must(t, os.Chtimes(folder.File(name), now, now.Add(-age)))
	}
	storagetest.Must(t, store.Sweep(now, func(d string) bool { return d == digest("kept") }))
	storagetest.Expect(t, storage.Local{}, folder.Path, map[string]string{
		digest("kept"): "kept", "upload-arriving": "part",
	})
}

func TestABucketServesTheNextResourceManager(t *testing.T) {
	server := s3.Server{URL: &url.URL{}, Transport: storagetest.Direct(&s3test.Server{})}
	files := s3.New(t.Context(), server)
	open := func() *blob.Store {
		bucket := objects.Bucket{Transport: server, URL: "s3://bucket/sha256"}
		b, err := blob.Open(t.Context(), objects.Folder{Path: t.TempDir()}, bucket)
		storagetest.Must(t, err)
		return b
	}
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
