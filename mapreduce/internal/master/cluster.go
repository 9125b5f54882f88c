package master

import (
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

// A cluster translates between a pool and the ResourceManager.
type cluster struct {
	link     *amsdk.Master
	size     amsdk.Resource // of a worker
	template *amsdk.Launch
	asks     []ask // outstanding, oldest first
	launched int
	avoided  []string
	// placement is called for each worker that is asked for.
	placement func() amsdk.Placement
}

type ask struct {
	id    amsdk.AskID
	count int
}

func newCluster(link *amsdk.Master, spec job.Spec) (*cluster, error) {
	launch, err := spec.WorkerLaunch()
	return &cluster{link: link, size: spec.WorkerSize(), template: launch}, err
}

// workersIn is how many workers fit in room. Nil is no bound.
func (c *cluster) workersIn(room *amsdk.Resource) int {
	if room == nil {
		return math.MaxInt
	}
	return min(int(room.Memory/c.size.Memory), int(room.CPU/c.size.CPU))
}

func (c *cluster) want(n int) {
	for i := range c.asks {
		a := &c.asks[i]
		if a.count > n {
			c.link.Cancel(a.id, a.count-n)
			a.count = n
		}
		n -= a.count
	}
	c.asks = slices.DeleteFunc(c.asks, func(a ask) bool { return a.count == 0 })
	// Beyond maxPlacedAsks, a worker is as useful anywhere: it picks the tasks nearest to it.
	for ; n > 0 && len(c.asks) < maxPlacedAsks; n-- {
		near := c.placement()
		if len(near.Nodes)+len(near.Racks) == 0 {
			break
		}
		c.ask(1, near)
	}
	if n > 0 {
		c.ask(n, amsdk.Placement{})
	}
}

const maxPlacedAsks = 2000

func (c *cluster) ask(n int, near amsdk.Placement) {
	c.asks = append(c.asks, ask{c.link.Ask(amsdk.Ask{Count: n, Resource: c.size, Placement: near}), n})
}

func (c *cluster) avoid(nodes []string) {
	if !slices.Equal(nodes, c.avoided) {
		c.avoided = nodes
		c.link.SetBlacklist(nodes...)
	}
}

func (c *cluster) launch(id string) {
	c.launched++
	launch := proto.CloneOf(c.template)
	launch.Name = fmt.Sprint("worker ", c.launched)
	c.link.Launch(id, launch)
}

func (c *cluster) release(id string)      { c.link.Release(id) }
func (c *cluster) timeOut(id, why string) { c.link.Stop(id, amsdk.TimedOut, why) }

func (c *cluster) apply(e amsdk.Event, p *pool) {
	switch e := e.(type) {
	case amsdk.Granted:
		if i := slices.IndexFunc(c.asks, func(a ask) bool { return a.id == e.Ask }); i >= 0 {
			c.asks[i].count--
		}
		p.granted(e.Container, e.Node)
	case amsdk.Refused:
		p.work.giveUp(fmt.Errorf("the cluster cannot run a worker of %v: %s", c.size, e.Reason))
	case amsdk.Started:
		p.started(e.GetId())
		p.work.timeline.workerStarted(e.ContainerStatus)
	case amsdk.Exited:
		cause, message := c.explain(e.ContainerStatus)
		p.ended(e.GetId(), cause, message)
	case amsdk.PreemptionWarning:
		p.warned(e.Container, !e.Deadline.IsZero())
	case amsdk.NodeLost:
		p.work.tracker.LoseNode(e.Node)
	case amsdk.ShareChanged:
		p.share = c.workersIn(e.Share)
		p.work.tracker.SetNodes(e.Nodes)
	}
}

// explain says what a worker's end means for the task that it was running.
func (c *cluster) explain(status *amsdk.ContainerStatus) (tracker.Cause, string) {
	worker := fmt.Sprintf("its worker %s on node %s", status.GetId(), status.GetNode())
	switch status.GetReason() {
	case amsdk.Preempted, amsdk.Lost, amsdk.Killed:
		return tracker.Interrupted, ""
	case amsdk.OutOfMemory:
		return tracker.Exhausted, fmt.Sprintf("%s ran out of memory: it peaked at %v, and its limit is %v: raise --memory",
			worker, amsdk.Bytes(status.GetUsage().GetPeakMemoryBytes()), c.size.Memory)
	case amsdk.TimedOut:
		return tracker.Exhausted, worker + " timed out: " + status.GetDiagnostics()
	}
	if status.GetDiagnostics() != "" {
		return tracker.Failed, worker + " failed: " + status.GetDiagnostics()
	}
	return tracker.Failed, fmt.Sprintf("%s exited with status %d", worker, status.GetExitCode())
}
