//go:build hadoop

package hdfs_test

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/test/peers"
)

func TestHadoop(t *testing.T) {
	server, err := peers.StartHDFS(t.Context(), t.TempDir(), map[string]string{"dfs.blocksize": "4m", "dfs.ls.limit": "5"})
	storagetest.Must(t, err)
	defer server.Stop()
	as := func(user string) hdfs.FS {
		transport, err := server.Transport(user)
		storagetest.Must(t, err)
		return hdfs.New(t.Context(), transport)
	}
	files, home := as("ana"), server.Root()+"/ana"

	storagetest.Run(t, storagetest.Tree(files, home))

	t.Run("blocks", func(t *testing.T) {
		storagetest.Must(t, storage.WriteFile(files, home+"/blocks", storagetest.Noise(5<<20)))
		got, err := files.Blocks(home + "/blocks")
		storagetest.Must(t, err)
		here := []storage.Replica{{Host: "localhost", IP: "127.0.0.1", Rack: "/default-rack"}}
		if diff := cmp.Diff([]storage.Block{{Start: 0, End: 4 << 20, Replicas: here}, {Start: 4 << 20, End: 5 << 20, Replicas: here}}, got); diff != "" {
			t.Error(diff)
		}
	})
	t.Run("rights", func(t *testing.T) {
		storagetest.Must(t, server.Chmod(t.Context(), "/ana", "700"))
		_, listErr := as("ben").List(home)
		for _, err := range []error{listErr, storage.WriteFile(as("ben"), home+"/x", []byte("x"))} {
			if !errors.Is(err, fs.ErrPermission) {
				t.Errorf("in another's folder: got %v", err)
			}
		}
	})
}
