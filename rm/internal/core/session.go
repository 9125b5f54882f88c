package core

import (
	"fmt"
	"maps"
	"slices"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A session is one registration of a master. It keeps each event until the
// master shows that it has it, so a lost answer loses nothing.
type session struct {
	id       uint64
	sequence uint64
	answer   *pb.AllocateResponse // to the call with that sequence number

	cursor uint64 // counts events and changes of share
	unread []notice
	// awaited names the containers that the master holds and no node has reported yet.
	awaited map[string]bool
}

type notice struct {
	cursor uint64
	event  *pb.Event
}

const (
	maxEventsPerAnswer = 1000
	maxUnread          = 1_000_000
)

func (c *Core) endSession(app *application) {
	app.session = nil
	c.changed(Events, app.name)
}

// tell queues an event for an application's master.
func (c *Core) tell(app *application, event *pb.Event) {
	s := app.session
	if len(s.unread) >= maxUnread {
		if why := fmt.Sprintf("left %d events unread", maxUnread); app.unmanaged() {
			c.fail(app, "its unmanaged master "+why)
		} else {
			c.stop(app.attempt.master, pb.ExitReason_EXIT_REASON_FAILED, "it "+why)
		}
		return
	}
	s.cursor++
	s.unread = append(s.unread, notice{s.cursor, event})
	c.changed(Events, app.name)
}

// tellAbout tells the master, if it knows of the container.
func (c *Core) tellAbout(k *container, event *pb.Event) {
	if k.told != nil && k.told == k.app.session {
		c.tell(k.app, event)
	}
}

func (c *Core) tellNodeLost(app *application, node string) {
	if app.session != nil {
		c.tell(app, &pb.Event{Kind: &pb.Event_NodeLost{NodeLost: node}})
	} else if app.phase == active && !slices.Contains(app.lostNodes, node) {
		app.lostNodes = append(app.lostNodes, node)
	}
}

// Events returns what a master has not seen. If that is nothing, the answer's
// cursor is the request's.
func (c *Core) Events(id ids.Container, request *pb.AwaitEventsRequest) (*pb.AwaitEventsResponse, error) {
	app, err := c.inSession(id, request.Session)
	if err != nil {
		return nil, err
	}
	s := app.session
	for len(s.unread) > 0 && s.unread[0].cursor <= request.Cursor {
		s.unread = s.unread[1:]
	}
	response := &pb.AwaitEventsResponse{Cursor: s.cursor, Share: c.taskShare(app), Nodes: c.usable.nodes}
	unread := s.unread
	if len(unread) > maxEventsPerAnswer {
		unread = unread[:maxEventsPerAnswer]
		response.Cursor = unread[len(unread)-1].cursor
	}
	for _, n := range unread {
		response.Events = append(response.Events, n.event)
	}
	return response, nil
}

// reconcile squares what a master that has just registered holds with what the
// core knows, and returns the tasks that it may count on.
func (c *Core) reconcile(app *application, holding []string) (running []*pb.ContainerStatus) {
	s := app.session
	for _, name := range holding {
		s.awaited[name] = true
	}
	for _, k := range inOrder(app.live) {
		if c.introduce(k) && k.started() {
			running = append(running, k.status)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.awaited)) {
		if status := app.past.byID[name].status; status != nil {
			c.tellExited(app, status)
		}
	}
	for _, node := range app.lostNodes {
		c.tellNodeLost(app, node)
	}
	app.lostNodes = nil
	if c.expected == 0 {
		c.settleAwaited(app)
	}
	return running
}

// endedEarlier lists the tasks of earlier attempts that ended for one of the given
// reasons. The master before this one may never have heard of their end.
func (app *application) endedEarlier(reasons ...pb.ExitReason) (ended []*pb.ContainerStatus) {
	if app.record.Report.Attempt == 1 || !app.record.Submission.KeepContainers {
		return nil
	}
	for _, name := range slices.Concat(app.past.routine, app.past.relevant) {
		id, _ := ids.ParseContainer(name)
		status := app.past.byID[name].status
		isTask := status.GetRole() == pb.ContainerRole_CONTAINER_ROLE_TASK
		if isTask && id.Attempt < app.record.Report.Attempt && slices.Contains(reasons, status.GetReason()) {
			ended = append(ended, status)
		}
	}
	return ended
}

// introduce decides whether the registered master is to look after a task. It
// does if it holds it, or inherits it from an earlier attempt. A grant that it
// never received would be of use to nobody.
func (c *Core) introduce(k *container) bool {
	s := k.app.session
	switch inherits := k.id.Attempt < k.app.record.Report.Attempt; {
	case k.allocation.Master:
		return false
	case s.awaited[k.name], inherits && k.stopOrder == nil:
		delete(s.awaited, k.name)
		k.told = s
		return true
	}
	c.stop(k, pb.ExitReason_EXIT_REASON_KILLED, "its master does not know of it")
	return false
}

func (c *Core) tellExited(app *application, status *pb.ContainerStatus) {
	delete(app.session.awaited, status.Id)
	c.tell(app, &pb.Event{Kind: &pb.Event_Exited{Exited: status}})
}

// settleAwaited deals with the containers that a master holds and no node has
// reported, though all have spoken. Each is either gone or about to start, since
// its grant may be older than this core; so it gets a moment more.
func (c *Core) settleAwaited(app *application) {
	if app.session == nil || len(app.session.awaited) == 0 {
		return
	}
	id := app.session.id // and not the session, which the timer would keep in memory
	c.timers.add(c.now.Add(c.config.NodeTimeout/5), func() {
		s := app.session
		if s == nil || s.id != id {
			return
		}
		for _, name := range slices.Sorted(maps.Keys(s.awaited)) {
			status := c.lost(&pb.ContainerStatus{Id: name, Role: pb.ContainerRole_CONTAINER_ROLE_TASK},
				"no node reported it after the ResourceManager restarted")
			app.addPast(status)
			c.tellExited(app, status)
		}
	})
}
