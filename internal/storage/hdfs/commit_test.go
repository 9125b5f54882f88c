package hdfs_test

import (
	"context"
	"net/http"
	"net/url"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs/hdfstest"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

func treeOn(ctx context.Context, wire storagetest.Wire) storagetest.Store {
	nameNode := &hdfs.Server{NameNodes: []*url.URL{{Scheme: "http", Host: "mock.invalid"}}, User: "ana", Transport: wire}
	return storagetest.Tree(hdfs.New(ctx, nameNode), "hdfs://warehouse/root")
}

func throws(name string) storagetest.Wire {
	return storagetest.Direct(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { hdfstest.Exception(w, name) }))
}

func TestConformance(t *testing.T) {
	storagetest.Run(t, treeOn(t.Context(), storagetest.Direct(&hdfstest.Server{})))
}

func TestACommitThatIsInterruptedAtAnyStep(t *testing.T) {
	storagetest.Interrupt(t, func(t *testing.T) storagetest.Rig {
		sound := storagetest.Direct(&hdfstest.Server{})
		gated := func(ctx context.Context, gate storagetest.Gate) storage.Publisher {
			return treeOn(ctx, gate.Wire(sound, throws("StandbyException"), throws("AccessControlException"))).Publisher
		}
		return storagetest.Rig{Store: treeOn(t.Context(), sound), Gated: gated, Missing: true}
	})
}
