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
)

// A container lives from its grant until its node reports its end or is lost.
// Asking for it to stop frees nothing, so a node is never promised room that a
// process still holds.
//
//	granted -> localizing -> running -> ended
type container struct {
	id        ids.Container
	name      string // the id as text
	app       *application
	node      *node
	lease     *lease
	status    *pb.ContainerStatus // replaced, never changed
	stopOrder *pb.StopOrder
	cpu       cpuMeter
	// knownTo is the session whose master knows of the container. Only that one gets its events.
	knownTo *session
}

// Container describes a container, with all that its token needs.
type Container struct {
	ID       ids.Container
	Master   bool
	User     string
	Node     string
	Resource *pb.Resource
	Lease    string
}

func (ctr *container) describe() Container {
	return Container{ctr.id, ctr.lease.Master, ctr.app.record.Report.User, ctr.node.name, ctr.status.Resource, ctr.status.Lease}
}

func (ctr *container) started() bool {
	return ctr.status.State != pb.ContainerState_CONTAINER_STATE_GRANTED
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
	if ctr := c.container(name); ctr != nil && ctr.stopOrder == nil {
		return ctr.describe(), true
	}
	return Container{}, false
}

// track records a container that was just granted, or that a node reported after a restart.
func (c *Core) track(id ids.Container, app *application, l *lease) *container {
	ctr := &container{id: id, name: id.String(), app: app, node: c.nodes[l.Node], lease: l}
	ctr.status = &pb.ContainerStatus{
		Id: ctr.name, Node: ctr.node.name, Role: pb.ContainerRole_CONTAINER_ROLE_TASK,
		Resource: protocol.ToProto(l.Resource), Lease: l.name,
		State: pb.ContainerState_CONTAINER_STATE_GRANTED, Isolation: ctr.node.report.Isolation,
	}
	l.name, l.members = cmp.Or(l.name, ctr.name), append(l.members, ctr)
	if l.Master {
		ctr.status.Role = pb.ContainerRole_CONTAINER_ROLE_MASTER
		app.attempt = attempt{asked: true, master: ctr}
		c.noteMaster(ctr)
		app.wait.pause(c.now)
	} else {
		c.endWait(app)
	}
	app.live[ctr.name], ctr.node.containers[ctr.name] = ctr, ctr
	c.touch(app)
	return ctr
}

// grant hands out a container in the room that the scheduler has allocated.
func (c *Core) grant(l *lease, ask uint64) {
	app := c.apps[l.App]
	app.granted++
	c.counts.Granted++
	id := ids.Container{
		Epoch: c.cluster.Epoch, Application: app.id, Attempt: app.record.Report.Attempt, Number: app.granted,
	}
	ctr := c.track(id, app, l)
	c.expireUnlessStarted(ctr.name)
	if l.Master {
		launch := Launch{ctr.describe(), ctr.node.report.Address, app.record.Submission.Master}
		c.effects.Launches = append(c.effects.Launches, launch)
		return
	}
	ctr.knownTo = app.session
	c.tell(app, &pb.Event{Kind: &pb.Event_Granted{Granted: &pb.Grant{
		ContainerId: ctr.name, AskId: ask, Lease: ctr.status.Lease, Node: ctr.node.name, Rack: ctr.node.report.Rack,
		Resource: ctr.status.Resource, StartWithin: durationpb.New(c.config.GrantTimeout),
	}}})
}

func (c *Core) expireUnlessStarted(name string) {
	c.timers.add(c.now.Add(c.config.GrantTimeout), func() {
		if ctr := c.container(name); ctr != nil && !ctr.started() {
			why := fmt.Sprintf("it was not started within %v of its grant (timeouts.grant)", c.config.GrantTimeout)
			c.stop(ctr, pb.ExitReason_EXIT_REASON_KILLED, why)
		}
	})
}

// warn tells a master of a preemption. A zero deadline withdraws the warning.
func (c *Core) warn(l *lease, deadline time.Time) {
	for _, ctr := range l.members {
		warning := &pb.PreemptionWarning{ContainerId: ctr.name}
		if !deadline.IsZero() {
			warning.Deadline = timestamppb.New(deadline)
		}
		c.tellAbout(ctr, &pb.Event{Kind: &pb.Event_Preemption{Preemption: warning}})
	}
}

// stop orders a container's node to end it. If it is called again, the first reason is kept.
func (c *Core) stop(ctr *container, reason pb.ExitReason, diagnostics string) {
	if ctr.stopOrder == nil {
		ctr.stopOrder = &pb.StopOrder{ContainerId: ctr.name, Reason: reason, Diagnostics: diagnostics}
		c.markOrdersStale(ctr.node)
	}
}

func (c *Core) stopAll(app *application, diagnostics string) {
	for _, ctr := range inOrder(app.live) {
		c.stop(ctr, pb.ExitReason_EXIT_REASON_KILLED, diagnostics)
	}
}

// observe takes in what a node says of one of its containers.
func (c *Core) observe(ctr *container, reported *pb.ContainerStatus) {
	before := ctr.status
	if reported.State < before.State {
		return
	}
	ctr.status = proto.CloneOf(reported)
	ctr.status.Node, ctr.status.Role, ctr.status.Resource = before.Node, before.Role, before.Resource
	ctr.status.Lease = before.Lease
	ctr.status.Isolation = cmp.Or(reported.Isolation, before.Isolation)
	// A master that is to be stopped is refused from then on, so it may give up before its node has the order.
	if order := ctr.stopOrder; order != nil && ctr.lease.Master && reported.Reason == pb.ExitReason_EXIT_REASON_FAILED {
		ctr.status.Reason, ctr.status.Diagnostics = order.Reason, order.Diagnostics
	}
	if len(reported.Ports) > 0 {
		ctr.status.Host = hostOf(ctr.node.report.Address)
	}
	ctr.cpu.read(c.now, reported)
	if reported.State == before.State {
		return
	}
	c.touch(ctr.app)
	switch reported.State {
	case pb.ContainerState_CONTAINER_STATE_RUNNING:
		c.monitorMaster(ctr)
		c.tellAbout(ctr, &pb.Event{Kind: &pb.Event_Started{Started: ctr.status}})
	case pb.ContainerState_CONTAINER_STATE_ENDED:
		c.release(ctr)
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
	ctr := c.container(name)
	if ctr == nil {
		return refusal.NotFound.Errorf("there is no live container %.80q", name)
	}
	c.stop(ctr, pb.ExitReason_EXIT_REASON_PREEMPTED, diagnostics)
	return nil
}

// lose ends a container that its node will never report on again.
func (c *Core) lose(ctr *container, diagnostics string) {
	c.observe(ctr, c.lost(ctr.status, diagnostics))
}

func (c *Core) lost(last *pb.ContainerStatus, diagnostics string) *pb.ContainerStatus {
	status := proto.CloneOf(last)
	status.State, status.Reason = pb.ContainerState_CONTAINER_STATE_ENDED, pb.ExitReason_EXIT_REASON_NODE_LOST
	status.ExitCode, status.Diagnostics, status.Ended = -1, diagnostics, timestamppb.New(c.now)
	return status
}

// release frees the room of a container that has ended.
func (c *Core) release(ctr *container) {
	app := ctr.app
	delete(ctr.node.containers, ctr.name)
	delete(app.live, ctr.name)
	app.addPast(ctr.status)
	c.counts.Exited[ctr.status.Reason]++
	if ctr.stopOrder != nil {
		c.markOrdersStale(ctr.node)
	}
	c.tellAbout(ctr, &pb.Event{Kind: &pb.Event_Exited{Exited: ctr.status}})
	c.leave(ctr)
	if app.attempt.master == ctr {
		c.masterEnded(app, ctr.status)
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
	routine, relevant []string // ids, oldest first: of tasks that completed, and of the rest
	omitted           int64
	consumed          consumption // by the omitted ones too
}

type pastContainer struct {
	status  *pb.ContainerStatus
	version uint64 // the report's version when the container ended; every later version shows its end
}

// hasEnded reports whether a container is among the ended ones that the application remembers.
func (app *application) hasEnded(id string) bool { return app.past.byID[id].status != nil }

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

// containers lists an application's containers in the order of their grants. It leaves out those
// whose end the caller has already seen, in the report with version since.
func (app *application) containers(since uint64) []*pb.ContainerStatus {
	type entry struct {
		id     ids.Container
		status *pb.ContainerStatus
	}
	var entries []entry
	for _, ctr := range app.live {
		entries = append(entries, entry{ctr.id, ctr.status})
	}
	for name, past := range app.past.byID {
		if past.version >= since {
			id, _ := ids.ParseContainer(name)
			entries = append(entries, entry{id, past.status})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.id.Epoch, b.id.Epoch), cmp.Compare(a.id.Number, b.id.Number),
			cmp.Compare(a.id.Attempt, b.id.Attempt))
	})
	statuses := make([]*pb.ContainerStatus, len(entries))
	for i, e := range entries {
		statuses[i] = e.status
	}
	return statuses
}
