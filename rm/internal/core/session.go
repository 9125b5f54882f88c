package core

import (
	"fmt"
	"maps"
	"slices"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A session is one registration of a master. It keeps each event until a later call of the master
// shows that the event arrived, so a lost answer loses nothing.
type session struct {
	id       uint64
	sequence uint64
	answer   *pb.AllocateResponse // to the call with that sequence number

	cursor uint64 // counts events and changes of share
	unread []queuedEvent
	// awaited names the containers that the master holds and no node has reported yet.
	awaited map[string]bool
}

type queuedEvent struct {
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
		why := fmt.Sprintf("left %d events unread", maxUnread)
		if app.unmanaged() {
			c.fail(app, "its unmanaged master "+why)
		} else {
			c.stop(app.attempt.master, pb.ExitReason_EXIT_REASON_FAILED, "it "+why)
		}
		return
	}
	s.cursor++
	s.unread = append(s.unread, queuedEvent{s.cursor, event})
	c.changed(Events, app.name)
}

// tellAbout tells the master, if it knows of the container.
func (c *Core) tellAbout(ctr *container, event *pb.Event) {
	if ctr.knownTo != nil && ctr.knownTo == ctr.app.session {
		c.tell(ctr.app, event)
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

// reconcile compares the containers that a newly registered master says it holds with those that
// the core knows. It returns the tasks that really run, and queues events for those that have
// ended.
func (c *Core) reconcile(app *application, holding []string) (running []*pb.ContainerStatus) {
	s := app.session
	for _, name := range holding {
		s.awaited[name] = true
	}
	for _, ctr := range inOrder(app.live) {
		if c.assignToSession(ctr) && ctr.started() {
			running = append(running, ctr.status)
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
		c.expireAwaited(app)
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

// assignToSession gives a task to the registered master, if that says it holds the task or
// inherits it from an earlier attempt. Any other task is a grant that the master never received,
// and is stopped.
func (c *Core) assignToSession(ctr *container) bool {
	s := ctr.app.session
	inherits := ctr.id.Attempt < ctr.app.record.Report.Attempt
	switch {
	case ctr.lease.Master:
		return false
	case s.awaited[ctr.name], inherits && ctr.stopOrder == nil:
		delete(s.awaited, ctr.name)
		ctr.knownTo = s
		return true
	}
	c.stop(ctr, pb.ExitReason_EXIT_REASON_KILLED, "its master does not know of it")
	return false
}

func (c *Core) tellExited(app *application, status *pb.ContainerStatus) {
	delete(app.session.awaited, status.Id)
	c.tell(app, &pb.Event{Kind: &pb.Event_Exited{Exited: status}})
}

// expireAwaited gives up the containers that a master holds and no node has reported, now that
// every node has registered. It waits a moment first: one that an earlier core granted may be
// about to start.
func (c *Core) expireAwaited(app *application) {
	if app.session == nil || len(app.session.awaited) == 0 {
		return
	}
	id := app.session.id // the timer holds the id, since it would keep the whole session in memory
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
