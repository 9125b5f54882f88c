//go:build s3

package s3_test

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/test/peers"
)

func TestSeaweedFS(t *testing.T) {
	server, err := peers.StartSeaweedFS(t.Context(), t.TempDir(), "ana", "ben")
	storagetest.Must(t, err)
	defer server.Stop()
	transport, err := server.Transport("ana")
	storagetest.Must(t, err)
	files := s3.New(t.Context(), transport)

	storagetest.Run(t, storagetest.Store{FS: files, Publisher: files.Publisher(), Root: "s3://ana/conformance"})

	t.Run("pages", func(t *testing.T) {
		const count = 1005
		var group errgroup.Group
		group.SetLimit(8)
		for i := range count {
			group.Go(func() error { return storage.WriteFile(files, fmt.Sprintf("s3://ana/many/a +%%%d", i), nil) })
		}
		storagetest.Must(t, group.Wait())
		if entries, err := files.List("s3://ana/many"); len(entries) != count || err != nil {
			t.Errorf("listed %d of %d: %v", len(entries), count, err)
		}
	})
	t.Run("rights", func(t *testing.T) {
		_, statErr := files.Stat("s3://ben/x")
		for _, err := range []error{statErr, storage.WriteFile(files, "s3://ben/x", nil)} {
			if !errors.Is(err, fs.ErrPermission) {
				t.Errorf("in another's bucket: got %v", err)
			}
		}
	})
}
