package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
)

// A container lives from its grant until its node reports its end or is lost.
// Asking for it to stop frees nothing, so a node is never promised room that a
// process still holds.
//
//	granted -> localizing -> running -> ended
type container struct {
	id         ids.Container
	name       string // the id, spelled out
	app        *application
	node       *node
	allocation *scheduler.Allocation
	status     *pb.ContainerStatus // replaced, never changed
	stopOrder  *pb.StopOrder
	cpu        cpuMeter
	// told is the session whose master knows of the container, and so hears of its end.
	told *session
}

// Container is what a token is made from.
type Container struct {
	ID       ids.Container
	Master   bool
	User     string
	Node     string
	Resource *pb.Resource
}

func (k *container) describe() Container {
	return Container{k.id, k.allocation.Master, k.app.record.Report.User, k.node.name, k.status.Resource}
}

func (k *container) started() bool {
	return k.status.State != pb.ContainerState_CONTAINER_STATE_GRANTED
}

// container finds a live container.
func (c *Core) container(name string) *container {
	id, _ := ids.ParseContainer(name)
	if app := c.apps[id.Application.String()]; app != nil {
		return app.live[name]
	}
	return nil
}

// Wanted describes a container that should be running, if there is one by that name.
func (c *Core) Wanted(name string) (Container, bool) {
	if k := c.container(name); k != nil && k.stopOrder == nil {
		return k.describe(), true
	}
	return Container{}, false
}

func (c *Core) track(id ids.Container, app *application, allocation *scheduler.Allocation) *container {
	k := &container{id: id, name: id.String(), app: app, node: c.nodes[allocation.Node], allocation: allocation}
	k.status = &pb.ContainerStatus{
		Id: k.name, Node: k.node.name, Role: pb.ContainerRole_CONTAINER_ROLE_TASK, Resource: protocol.ToProto(allocation.Resource),
		State: pb.ContainerState_CONTAINER_STATE_GRANTED, Isolation: k.node.report.Isolation,
	}
	if allocation.Master {
		k.status.Role = pb.ContainerRole_CONTAINER_ROLE_MASTER
		app.attempt = attempt{asked: true, master: k}
		c.noteMaster(k)
	}
	app.live[k.name], k.node.containers[k.name], c.allocations[allocation] = k, k, k
	c.touch(app)
	return k
}

// grant hands out what the scheduler has allocated.
func (c *Core) grant(allocation *scheduler.Allocation) {
	app := c.apps[allocation.App]
	app.granted++
	c.counts.Granted++
	k := c.track(ids.Container{Epoch: c.cluster.Epoch, Application: app.id, Attempt: app.record.Report.Attempt, Number: app.granted}, app, allocation)
	c.expireUnlessStarted(k.name)
	if allocation.Master {
		c.effects.Launches = append(c.effects.Launches, Launch{k.describe(), k.node.report.Address, app.record.Submission.Master})
		return
	}
	k.told = app.session
	c.tell(app, &pb.Event{Kind: &pb.Event_Granted{Granted: &pb.Grant{
		ContainerId: k.name, AskId: allocation.Ask, Node: k.node.name, Rack: k.node.report.Rack,
		Resource: k.status.Resource, StartWithin: durationpb.New(c.config.GrantTimeout),
	}}})
}

func (c *Core) expireUnlessStarted(name string) {
	c.timers.add(c.now.Add(c.config.GrantTimeout), func() {
		if k := c.container(name); k != nil && !k.started() {
			c.stop(k, pb.ExitReason_EXIT_REASON_KILLED, fmt.Sprintf("it was not started within %v of its grant (timeouts.grant)", c.config.GrantTimeout))
		}
	})
}

// warn tells a master of a preemption. A zero deadline withdraws the warning.
func (c *Core) warn(k *container, deadline time.Time) {
	warning := &pb.PreemptionWarning{ContainerId: k.name}
	if !deadline.IsZero() {
		warning.Deadline = timestamppb.New(deadline)
	}
	c.tellAbout(k, &pb.Event{Kind: &pb.Event_Preemption{Preemption: warning}})
}

// stop orders a container's node to end it. The first reason stands.
func (c *Core) stop(k *container, reason pb.ExitReason, diagnostics string) {
	if k.stopOrder == nil {
		k.stopOrder = &pb.StopOrder{ContainerId: k.name, Reason: reason, Diagnostics: diagnostics}
		c.reorder(k.node)
	}
}

func (c *Core) stopAll(app *application, diagnostics string) {
	for _, k := range inOrder(app.live) {
		c.stop(k, pb.ExitReason_EXIT_REASON_KILLED, diagnostics)
	}
}

// observe takes in what a node says of one of its containers.
func (c *Core) observe(k *container, reported *pb.ContainerStatus) {
	before := k.status
	if reported.State < before.State {
		return
	}
	k.status = proto.CloneOf(reported)
	k.status.Node, k.status.Role, k.status.Resource = before.Node, before.Role, before.Resource
	k.status.Isolation = cmp.Or(reported.Isolation, before.Isolation)
	if len(reported.Ports) > 0 {
		k.status.Host = hostOf(k.node.report.Address)
	}
	k.cpu.read(c.now, reported)
	if reported.State == before.State {
		return
	}
	c.touch(k.app)
	switch reported.State {
	case pb.ContainerState_CONTAINER_STATE_RUNNING:
		c.monitorMaster(k)
		c.tellAbout(k, &pb.Event{Kind: &pb.Event_Started{Started: k.status}})
	case pb.ContainerState_CONTAINER_STATE_ENDED:
		c.release(k)
	}
}

// hostOf returns the host in a node's address, https://host:port.
func hostOf(address string) string {
	host := strings.TrimSuffix(strings.TrimPrefix(address, "https://"), "/")
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	return strings.Trim(host, "[]")
}

// Preempt takes a container back without warning.
func (c *Core) Preempt(name, diagnostics string) error {
	k := c.container(name)
	if k == nil {
		return refusal.NotFound.Errorf("there is no live container %.80q", name)
	}
	c.stop(k, pb.ExitReason_EXIT_REASON_PREEMPTED, diagnostics)
	return nil
}

// lose ends a container whose node can no longer speak for it.
func (c *Core) lose(k *container, diagnostics string) {
	c.observe(k, c.lost(k.status, diagnostics))
}

func (c *Core) lost(last *pb.ContainerStatus, diagnostics string) *pb.ContainerStatus {
	status := proto.CloneOf(last)
	status.State, status.Reason = pb.ContainerState_CONTAINER_STATE_ENDED, pb.ExitReason_EXIT_REASON_NODE_LOST
	status.ExitCode, status.Diagnostics, status.Ended = -1, diagnostics, timestamppb.New(c.now)
	return status
}

// release frees the room of a container that has ended.
func (c *Core) release(k *container) {
	app := k.app
	c.scheduler.Release(k.allocation)
	delete(c.allocations, k.allocation)
	delete(k.node.containers, k.name)
	delete(app.live, k.name)
	app.addPast(k.status)
	c.counts.Exited[k.status.Reason]++
	if k.stopOrder != nil {
		c.reorder(k.node)
	}
	c.tellAbout(k, &pb.Event{Kind: &pb.Event_Exited{Exited: k.status}})
	if app.attempt.master == k {
		c.masterEnded(app, k.status)
		c.proceed(app)
	} else if len(app.live) == 0 {
		c.proceed(app)
	}
}

// maxPast bounds the ended containers that one application's report lists.
const maxPast = 5000

// pastContainers remembers ended containers. When there are too many, the
// oldest tasks that completed go first, since they explain the least.
type pastContainers struct {
	byID              map[string]pastContainer
	routine, relevant []string // oldest first
	omitted           int64
	consumed          consumption // by the omitted ones too
}

type pastContainer struct {
	status  *pb.ContainerStatus
	version uint64 // of the report when it was added; later ones are sure to have it
}

func (app *application) addPast(status *pb.ContainerStatus) {
	p := &app.past
	if p.byID == nil {
		p.byID = map[string]pastContainer{}
	}
	p.byID[status.Id] = pastContainer{status, app.record.Report.Version}
	p.consumed.add(status, status.Ended.AsTime())
	if status.Reason == pb.ExitReason_EXIT_REASON_COMPLETED && status.Role == pb.ContainerRole_CONTAINER_ROLE_TASK {
		p.routine = append(p.routine, status.Id)
	} else {
		p.relevant = append(p.relevant, status.Id)
	}
	if len(p.byID) > maxPast {
		oldest := &p.routine
		if len(p.routine) < maxPast/10 {
			oldest = &p.relevant
		}
		delete(p.byID, (*oldest)[0])
		*oldest = (*oldest)[1:]
		p.omitted++
	}
}

// containers lists an application's containers in the order of their grants,
// less those that the report of the given version showed as ended.
func (app *application) containers(since uint64) []*pb.ContainerStatus {
	type entry struct {
		id     ids.Container
		status *pb.ContainerStatus
	}
	var entries []entry
	for _, k := range app.live {
		entries = append(entries, entry{k.id, k.status})
	}
	for name, past := range app.past.byID {
		if past.version >= since {
			id, _ := ids.ParseContainer(name)
			entries = append(entries, entry{id, past.status})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.id.Epoch, b.id.Epoch), cmp.Compare(a.id.Number, b.id.Number), cmp.Compare(a.id.Attempt, b.id.Attempt))
	})
	statuses := make([]*pb.ContainerStatus, len(entries))
	for i, e := range entries {
		statuses[i] = e.status
	}
	return statuses
}
