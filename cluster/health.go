package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/client"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// healthInterval is the time between two checks of an embedded node's disks.
const healthInterval = 5 * time.Second

// stallPatience is how long work may wait on a cluster in which no node can take it.
const stallPatience = 15 * time.Second

// checkNodes says why no node takes work. It returns nil if any does.
func (e *Embedded) checkNodes() error {
	var problem string
	for _, agent := range e.agents {
		problem = agent.Problem()
		if problem == "" {
			return nil
		}
	}
	if len(e.agents) == 0 {
		return nil
	}
	problem, _, _ = strings.Cut(problem, "; ") // Several of its folders are usually on the one disk.
	return fmt.Errorf("%s; make room there, or move the cluster's files with TMPDIR and its cache with XDG_CACHE_HOME", problem)
}

// AwaitStall returns an error once the cluster can no longer finish its work, and nil
// if ctx ends first. Unlike a real cluster, it has no operator and gets no new nodes,
// so a command must not wait for it. c is a client of the cluster.
func (e *Embedded) AwaitStall(ctx context.Context, c *client.Client) error {
	return e.awaitStall(ctx, c, stallPatience)
}

func (e *Embedded) awaitStall(ctx context.Context, c *client.Client, patience time.Duration) error {
	const looks = 5 // in a row, that must all find it stalled
	ticker := time.NewTicker(patience / looks)
	defer ticker.Stop()
	for stalled := 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-e.Done():
			return errors.New("the embedded cluster's ResourceManager has stopped")
		case <-ticker.C:
		}
		problem := e.checkNodes()
		if problem == nil || hasAllItsContainers(ctx, c) {
			stalled = 0
			continue
		}
		stalled++
		if stalled > looks {
			return fmt.Errorf("the embedded cluster can start no container: %w", problem)
		}
	}
}

// hasAllItsContainers reports whether work is running, and none waits for a container.
func hasAllItsContainers(ctx context.Context, c *client.Client) bool {
	response, err := c.Service.ListQueues(ctx, &pb.ListQueuesRequest{})
	if err != nil {
		return false
	}
	runs := func(q *pb.QueueReport) bool { return q.GetAllocated().GetMemoryBytes() > 0 }
	waits := func(q *pb.QueueReport) bool {
		return q.GetDemand().GetMemoryBytes() > q.GetAllocated().GetMemoryBytes()
	}
	return slices.ContainsFunc(response.GetQueues(), runs) && !slices.ContainsFunc(response.GetQueues(), waits)
}
