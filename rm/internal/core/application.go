package core

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// A phase is a step in an application's life. Each step is stored before it is acted on or shown,
// so that a restart never has to take anything back.
//
//	admitting -> active -> stopping -> closing -> ended
type phase int

const (
	admitting phase = iota // its record is being stored
	active                 // its attempts run, one after another
	stopping               // it has a verdict, and containers that still live
	closing                // its final report is being stored
	ended
)

type application struct {
	id     ids.Application
	name   string // the id as text
	phase  phase
	record *state.Application // the core's own copy, changed in place
	dirty  bool               // the record is newer than the store

	size resource.Bytes // of its submission

	recovered bool // from the store; an earlier core may have granted it containers

	wait    waitClock
	attempt attempt
	session *session // of the current master, once it has registered

	checkpoint checkpoint

	live    map[string]*container
	past    pastContainers
	granted int64            // containers so far, in this epoch
	nodes   map[string]*node // those that have its containers, files or shuffle data
	// lostNodes were lost while no master was registered. The next one is told of them.
	lostNodes []string
}

// A request identifies a submission, so that a repeated one makes no second application.
type request struct{ user, id string }

// A Submission is an application that has passed the checks that need no state.
type Submission struct {
	*pb.Submission
	RequestID   string
	Fingerprint []byte
	User        string
	Groups      []string
}

// Submit admits an application and returns its id. Once it is placed in a
// queue, permit may still refuse it. The caller must not acknowledge it before
// the next Writes are stored.
func (c *Core) Submit(s Submission, permit func(queue string) error) (string, error) {
	if app := c.requests[request{s.User, s.RequestID}]; app != nil {
		if !bytes.Equal(app.record.Fingerprint, s.Fingerprint) {
			return "", refusal.Exists.Errorf("request id %q already made a different application, %s",
				s.RequestID, app.name)
		}
		c.dependOn(app)
		return app.name, nil
	}
	queue, err := c.scheduler.Place(s.User, s.Groups, s.Queue)
	if err != nil {
		return "", schedulerRefusal(err)
	}
	if err := permit(queue); err != nil {
		return "", err
	}
	if err := c.checkNeeds(s.Needs); err != nil {
		return "", schedulerRefusal(err)
	}
	id := ids.Application{Cluster: c.cluster.Id, Number: c.cluster.LastApplication + 1}
	app := newApplication(id, &state.Application{
		Report: &pb.ApplicationReport{
			Id: id.String(), Name: s.Name, Type: s.Type, User: s.User, Queue: queue, Priority: s.Priority,
			Submitted: timestamppb.New(c.now), Attempt: 1,
		},
		Submission: s.Submission, RequestId: s.RequestID, Fingerprint: s.Fingerprint, Groups: s.Groups,
	})
	if err := c.checkRoom(s.User, app.size); err != nil {
		return "", err
	}
	if err := c.scheduler.AddApp(app.forScheduler(false)); err != nil {
		return "", schedulerRefusal(err)
	}
	c.cluster.LastApplication++
	c.unsaved.cluster = true
	c.remember(app)
	c.save(app)
	return app.name, nil
}

// checkNeeds refuses what no node could run, unless there may be nodes that have not told their traits yet.
func (c *Core) checkNeeds(needs []string) error {
	if err := protocol.CheckTraits(needs); err != nil || len(needs) == 0 || len(c.nodes) == 0 {
		return err
	}
	for _, n := range c.nodes {
		lacks := func(trait string) bool { return !slices.Contains(n.report.Traits, trait) }
		if len(n.report.Traits) == 0 || !slices.ContainsFunc(needs, lacks) {
			return nil
		}
	}
	return fmt.Errorf("the application needs a node with %s, and the cluster has none: `bobbin doctor` shows what a node has",
		strings.Join(needs, " and "))
}

func newApplication(id ids.Application, record *state.Application) *application {
	app := &application{
		id: id, name: id.String(), record: record, live: map[string]*container{}, nodes: map[string]*node{},
	}
	app.size = resource.Bytes(proto.Size(record.Submission))
	if app.unmanaged() {
		app.granted = unmanagedNumber
	}
	return app
}

func (app *application) forScheduler(recovering bool) scheduler.App {
	report, submission := app.record.Report, app.record.Submission
	return scheduler.App{
		ID: app.name, User: report.User, Groups: app.record.Groups, Queue: report.Queue,
		Priority: int(report.Priority), Submitted: report.Submitted.AsTime(), Label: submission.Label,
		Master: protocol.FromProto(submission.MasterResource), Task: protocol.FromProto(submission.TaskResource),
		Recovering: recovering, MinFeatureLevel: int(submission.MinFeatureLevel), Needs: submission.Needs,
	}
}

func (c *Core) remember(app *application) {
	c.apps[app.name] = app
	c.countForUser(app, +1)
	c.byAge = append(c.byAge, app)
	c.requests[request{app.record.Report.User, app.record.RequestId}] = app
}

func (c *Core) forget(app *application) {
	delete(c.apps, app.name)
	c.countForUser(app, -1)
	delete(c.requests, request{app.record.Report.User, app.record.RequestId})
	if i, found := c.position(app.id); found {
		c.byAge = slices.Delete(c.byAge, i, i+1)
	}
	c.changed(Report, app.name)
}

// position returns where an application is, or would be, in byAge.
func (c *Core) position(id ids.Application) (int, bool) {
	return slices.BinarySearchFunc(c.byAge, id.Number, func(app *application, number int64) int {
		return cmp.Compare(app.id.Number, number)
	})
}

// Kill ends an application, unless it already has a verdict. If its commit has begun, that goes first.
func (c *Core) Kill(id, diagnostics string) error {
	app, err := c.find(id)
	if err != nil {
		return err
	}
	if app.record.Committing {
		c.deferKill(app, diagnostics)
	} else {
		c.setVerdict(app, pb.ApplicationState_APPLICATION_STATE_KILLED, pb.FinalStatus_FINAL_STATUS_KILLED, diagnostics)
	}
	c.dependOn(app)
	return nil
}

// Update moves an application to the leaf queue and the priority that are given.
func (c *Core) Update(id string, queue *string, priority *int32) error {
	app, err := c.find(id)
	if err != nil {
		return err
	}
	if app.phase != active {
		return refusal.WrongState.Errorf("%s has ended", id)
	}
	report := app.record.Report
	queue, priority = cmp.Or(queue, &report.Queue), cmp.Or(priority, &report.Priority)
	if err := c.scheduler.UpdateApp(id, *queue, int(*priority)); err != nil {
		return schedulerRefusal(err)
	}
	report.Queue, report.Priority = *queue, *priority
	c.save(app)
	return nil
}

// setVerdict decides how the application ends, unless that is decided already. Its containers are
// stopped once the verdict is stored.
func (c *Core) setVerdict(app *application, to pb.ApplicationState, status pb.FinalStatus, diagnostics string) {
	if app.record.Verdict != nil {
		return
	}
	app.record.Verdict = &state.Verdict{State: to, Status: status, Diagnostics: diagnostics}
	if app.phase == active {
		app.phase = stopping
	}
	c.scheduler.CancelAll(app.name)
	c.endWait(app)
	c.save(app)
	c.proceed(app)
}

// finishGrace is how long a master has to exit after giving its verdict.
const finishGrace = 10 * time.Second

// outputsGrace takes its place if the master's node then has to store the master's outputs.
const outputsGrace = 10 * time.Minute

// proceed takes the next step in an application's life, if it is ready for one.
func (c *Core) proceed(app *application) {
	if app.phase == stopping && len(app.live) == 0 && c.expected == 0 {
		c.charge(app)
		app.phase = closing
		c.dropCheckpoint(app)
		app.record.Report.Finished = timestamppb.New(c.now)
		c.save(app)
	}
	if app.dirty {
		return
	}
	switch app.phase {
	case admitting:
		app.phase = active
		c.counts.Submitted++
		if app.record.Verdict != nil {
			app.phase = stopping
		}
		c.proceed(app)
	case active:
		c.askForMaster(app)
	case stopping:
		if !app.attempt.leaving {
			c.stopAll(app, "the application has ended")
		}
	case closing:
		c.close(app)
	}
}

// close drops most of an application from memory once its final report is stored, and lets its
// nodes clean up.
func (c *Core) close(app *application) {
	c.scheduler.RemoveApp(app.name)
	c.endSession(app)
	app.record = app.endedRecord()
	app.past, app.lostNodes = pastContainers{}, nil
	c.retire(app)
	for _, node := range inOrder(app.nodes) {
		c.markOrdersStale(node)
	}
	c.changed(Report, app.name)
	c.ForgetEndedBefore(time.Time{})
}

func (c *Core) find(id string) (*application, error) {
	if app := c.apps[id]; app != nil {
		return app, nil
	}
	return nil, NoSuchApplication(id)
}

// NoSuchApplication is the error for an unknown id. Users who may not view an application get it
// too.
func NoSuchApplication(id string) error {
	return refusal.NotFound.Errorf("there is no application %.80q that you may view", id)
}

// schedulerRefusal gives an error of the scheduler its kind. It returns nil for nil.
func schedulerRefusal(err error) error {
	if errors.Is(err, scheduler.ErrNotFound) {
		return refusal.NotFound.Wrap(err)
	}
	return refusal.WrongState.Wrap(err)
}
