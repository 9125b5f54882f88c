package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/nodeagent"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startWithHealth is [Start] with other health checks.
func startWithHealth(t *testing.T, health nodeagent.Health) (*Embedded, error) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	e := &Embedded{folder: must(newFolder()), health: health}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	log := slog.New(slog.DiscardHandler)
	return e, e.start(t.Context(), 2, NodeOptions(log), ManagerOptions(log), nil)
}

func TestAFullDiskIsRefusedAtTheStart(t *testing.T) {
	e, err := startWithHealth(t, nodeagent.Health{MinFree: resource.MaxBytes})
	if message := fmt.Sprint(err); !strings.Contains(message, e.folder.Path) || !strings.Contains(message, "TMPDIR") {
		t.Errorf("got %v", err)
	}
}

func TestNoWorkWaitsForEverOnUnhealthyNodes(t *testing.T) {
	report := filepath.Join(t.TempDir(), "health")
	e, err := startWithHealth(t, nodeagent.Health{Interval: 10 * time.Millisecond, Script: []string{"cat", report}})
	if err != nil {
		t.Fatal(err)
	}
	c := must(client.New(must(client.Load(e.ClientFile()))))
	defer c.Close()
	submission := &pb.Submission{
		Name: "sleep", Type: "test", Master: amsdk.Command("sleep", "600"),
		MasterResource: &pb.Resource{MemoryBytes: int64(64 * resource.MiB), Millicores: 100},
	}
	must(c.Submit(t.Context(), submission))
	eventually(t, "the first application has its container", func() bool { return hasAllItsContainers(t.Context(), c) })
	if err := os.WriteFile(report, []byte("ERROR the disk is gone\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	eventually(t, "no node takes work", func() bool {
		nodes := must(c.Service.ListNodes(t.Context(), &pb.ListNodesRequest{})).GetNodes()
		return !slices.ContainsFunc(nodes, func(n *pb.NodeReport) bool { return n.GetState() == pb.NodeState_NODE_STATE_RUNNING })
	})
	if !hasAllItsContainers(t.Context(), c) {
		t.Error("an application that runs, and asks for nothing, counts as stalled")
	}

	must(c.Submit(t.Context(), submission))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := e.awaitStall(ctx, c, 50*time.Millisecond); !strings.Contains(fmt.Sprint(err), "the disk is gone") {
		t.Errorf("got %v", err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	polls, deadline := time.Tick(5*time.Millisecond), time.After(time.Minute)
	for !holds() {
		select {
		case <-polls:
		case <-deadline:
			t.Fatal("waited in vain until", what)
		}
	}
}
