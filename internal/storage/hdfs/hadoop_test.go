//go:build hadoop

package hdfs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/endpoint"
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
		here := []storage.Replica{{Host: "localhost", IP: "127.0.0.1", Rack: "/default-rack"}}
		want := []storage.Block{{Start: 0, End: 4 << 20, Replicas: here}, {Start: 4 << 20, End: 5 << 20, Replicas: here}}
		for _, files := range []hdfs.FS{files, older(t, server)} {
			got, err := files.Blocks(home + "/blocks")
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(err, diff)
			}
		}
	})
	t.Run("whole listings", func(t *testing.T) {
		want, err := files.List(home)
		storagetest.Must(t, err)
		got, err := older(t, server).List(home)
		if diff := cmp.Diff(want, got); diff != "" || len(got) == 0 {
			t.Error(err, diff)
		}
	})
	t.Run("modes", func(t *testing.T) {
		storagetest.Must(t, server.Chmod(t.Context(), "/ana", "750"))
		job := storagetest.Tree(files, home+"/modes").Job("master", false)
		storagetest.Must(t, job.Start(t, map[string]string{"day/part-0": "text"}).Finish(t))
		modes := map[string]string{"": "750", "/out": "750", "/out/day": "750", "/out/day/part-0": "640", "/out/_SUCCESS": "640"}
		for path, want := range modes {
			if got, err := server.Mode(t.Context(), server.Endpoint.URL, "/ana/modes"+path); got != want {
				t.Errorf("%s: got %s and %v, want %s", path, got, err, want)
			}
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

// older returns an FS whose newer operations have names that the server does not know.
func older(t *testing.T, server *peers.HDFS) hdfs.FS {
	rename := strings.NewReplacer("op=GETFILEBLOCKLOCATIONS", "op=UNKNOWN", "op=LISTSTATUS_BATCH", "op=UNKNOWN")
	return through(t, server, func(r *http.Request) (*http.Response, error) {
		r.URL.RawQuery = rename.Replace(r.URL.RawQuery)
		return http.DefaultTransport.RoundTrip(r)
	})
}

func through(t *testing.T, server *peers.HDFS, wire storagetest.Wire) hdfs.FS {
	transport, err := endpoint.Login{Endpoint: server.Endpoint, User: "ana"}.Transport(wire)
	storagetest.Must(t, err)
	return hdfs.New(t.Context(), transport)
}

func TestHadoopWithAnObserverListedFirst(t *testing.T) {
	server, err := peers.StartHDFSWithObserver(t.Context(), t.TempDir())
	storagetest.Must(t, err)
	defer server.Stop()
	plain := storagetest.Wire(http.DefaultTransport.RoundTrip)
	guarded := func(r *http.Request) (*http.Response, error) {
		if r.URL.Path == "/isActive" {
			return &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody}, nil
		}
		return plain(r)
	}
	for name, wire := range map[string]storagetest.Wire{"plain": plain, "guarded": guarded} {
		dir, files := server.Root()+"/"+name, map[string]string{"file": "text"}
		storagetest.Put(t, through(t, server, wire), dir, files)
		storagetest.Expect(t, through(t, server, wire), dir, files) // as another container would
		if _, err := server.Mode(t.Context(), server.Endpoint.URL, "/"+name); !strings.Contains(fmt.Sprint(err), "FileNotFound") {
			t.Errorf("the Observer should not know of %s yet: got %v", dir, err)
		}
	}
}
