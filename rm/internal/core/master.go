package core

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
)

// master finds the application whose current master runs in the container id, and notes that the
// master is alive.
func (c *Core) master(id ids.Container) (*application, error) {
	app := c.apps[id.Application.String()]
	if app != nil && app.attempt.inherited && id.Attempt == app.record.Report.Attempt {
		return nil, refusal.Unavailable.Errorf("the ResourceManager has restarted, and waits for this master's node")
	}
	if app != nil && app.isUnmanagedMaster(id) && app.phase <= stopping {
		app.attempt.heard = c.now
		return app, nil
	}
	if app == nil || !app.attempt.isLedBy(id) {
		return nil, refusal.Forbidden.Errorf("attempt %d of %v is over", id.Attempt, id.Application)
	}
	c.monitorMaster(app.attempt.master)
	app.attempt.heard = c.now
	return app, nil
}

// isLedBy reports whether the attempt's master runs in the container id, and is not being stopped.
func (a *attempt) isLedBy(id ids.Container) bool {
	return a.master != nil && a.master.id == id && a.master.stopOrder == nil
}

// CheckMaster says why the container id is not its application's current master, if it is not.
func (c *Core) CheckMaster(id ids.Container) error {
	_, err := c.master(id)
	return err
}

// inSession is master, for calls that belong to a session.
func (c *Core) inSession(id ids.Container, session uint64) (*application, error) {
	app, err := c.master(id)
	if err == nil && (app.session == nil || app.session.id != session) {
		return nil, errRegisterAgain()
	}
	return app, err
}

func errRegisterAgain() error {
	return refusal.SessionOver.Errorf("the session is over; register again")
}

// RegisterMaster starts a session for the master in the container id.
func (c *Core) RegisterMaster(id ids.Container, request *pb.RegisterMasterRequest) (*pb.RegisterMasterResponse, error) {
	app, err := c.master(id)
	if err != nil {
		return nil, err
	}
	c.endSession(app)
	c.scheduler.CancelAll(app.name)
	if err := c.scheduler.SetBlacklist(app.name, nil); err != nil {
		return nil, schedulerRefusal(err)
	}
	if err := c.requireFeatureLevel(app, request.MinFeatureLevel); err != nil {
		return nil, err
	}
	app.session = &session{id: c.newSession(), awaited: map[string]bool{}}
	report := app.record.Report
	report.TrackingUrl = request.TrackingUrl
	if report.Started == nil {
		report.Started = timestamppb.New(c.now)
	}
	c.touch(app)
	return &pb.RegisterMasterResponse{
		Session: app.session.id, ApplicationId: app.name, Attempt: report.Attempt, User: report.User, Queue: report.Queue,
		LastAttempt: app.record.Failures+1 >= app.allowedFailures(),
		Running:     c.reconcile(app, request.Holding),
		Programs:    app.record.Submission.Programs,
		Completed:   app.endedEarlier(pb.ExitReason_EXIT_REASON_COMPLETED),
		Failed: app.endedEarlier(
			pb.ExitReason_EXIT_REASON_FAILED, pb.ExitReason_EXIT_REASON_TIMEOUT, pb.ExitReason_EXIT_REASON_OUT_OF_MEMORY,
		),
		Nodes: c.usable.nodes, Capacity: protocol.ToProto(c.usable.capacity.resource()),
	}, nil
}

// requireFeatureLevel keeps an application off older nodes from now on. That holds for its later
// masters too, since an older one might misread what this one stores.
func (c *Core) requireFeatureLevel(app *application, level int32) error {
	if level <= app.record.Submission.MinFeatureLevel || app.phase != active {
		return nil
	}
	submission := proto.CloneOf(app.record.Submission) // others may be reading the old one
	submission.MinFeatureLevel = level
	app.record.Submission = submission
	c.save(app)
	return schedulerRefusal(c.scheduler.SetMinFeatureLevel(app.name, int(level)))
}

// Allocate applies a master's asks, cancellations and releases, each exactly once.
func (c *Core) Allocate(id ids.Container, request *pb.AllocateRequest) (*pb.AllocateResponse, error) {
	app, err := c.inSession(id, request.Session)
	if err != nil {
		return nil, err
	}
	s := app.session
	switch {
	case request.Sequence == s.sequence && s.answer != nil:
		return s.answer, nil
	case request.Sequence != s.sequence+1:
		return nil, refusal.Invalid.Errorf("sequence number %d does not follow %d", request.Sequence, s.sequence)
	}
	if request.Blacklist != nil {
		if err := c.scheduler.SetBlacklist(app.name, request.Blacklist.Nodes); err != nil {
			return nil, schedulerRefusal(err)
		}
	}
	s.sequence, s.answer = request.Sequence, &pb.AllocateResponse{}
	for _, ask := range request.Asks {
		if err := c.ask(app, ask); err != nil {
			s.answer.Refusals = append(s.answer.Refusals, &pb.Refusal{AskId: ask.Id, Reason: err.Error()})
		}
	}
	for _, cancel := range request.Cancels {
		c.scheduler.Cancel(app.name, cancel.AskId, int(cancel.Count))
	}
	for _, name := range request.Releases {
		if ctr := app.live[name]; ctr != nil && !ctr.lease.Master {
			c.stop(ctr, pb.ExitReason_EXIT_REASON_KILLED, "its master gave it back")
		}
	}
	if request.TrackingUrl != nil {
		app.record.Report.TrackingUrl = *request.TrackingUrl
		c.touch(app)
	}
	c.setProgress(app, request.Progress)
	s.answer.Share = c.taskShare(app)
	return s.answer, nil
}

func (c *Core) ask(app *application, ask *pb.Ask) error {
	if app.phase != active {
		return refusal.WrongState.Errorf("the application has ended")
	}
	if err := protocol.CheckResource(ask.Resource); err != nil {
		return err
	}
	if ask.Label != "" {
		if err := ids.CheckName("label", ask.Label); err != nil {
			return err
		}
	}
	app.wait.resume(c.now)
	return c.scheduler.Ask(app.name, scheduler.Ask{
		ID: ask.Id, Count: int(ask.Count), Resource: protocol.FromProto(ask.Resource),
		Priority: int(ask.Priority), Nodes: ask.Nodes, Racks: ask.Racks, Gang: ask.Gang, Leasable: ask.Leasable,
		Label: cmp.Or(ask.Label, app.record.Submission.Label), Patient: c.expected > 0,
	})
}

func (c *Core) setProgress(app *application, progress *pb.Progress) {
	if progress != nil && app.phase == active {
		app.record.Report.Progress = progress
		c.touch(app)
	}
}

// taskShare is what an application's tasks should hold now.
func (c *Core) taskShare(app *application) *pb.Resource {
	var share tally
	share.add(c.scheduler.Share(app.name), 1)
	if master := app.attempt.master; master != nil {
		share.add(master.lease.Resource, -1)
	}
	return protocol.ToProto(share.resource())
}

// Finish takes a master's verdict. The caller must not acknowledge it before
// the next Writes are stored.
func (c *Core) Finish(id ids.Container, request *pb.FinishApplicationRequest) error {
	app, err := c.master(id)
	if err != nil {
		return err
	}
	c.setProgress(app, request.Progress)
	if app.phase == active && !app.unmanaged() {
		master := app.attempt.master.name
		app.attempt.leaving = true
		grace := finishGrace
		if len(app.record.Submission.GetMaster().GetOutputs()) > 0 {
			grace = outputsGrace
		}
		c.timers.add(c.now.Add(grace), func() {
			if ctr := c.container(master); ctr != nil {
				c.stop(ctr, pb.ExitReason_EXIT_REASON_KILLED, "it did not exit after giving its final status")
			}
		})
	}
	c.setVerdict(app, stateAfter(request.Status), request.Status, request.Diagnostics)
	c.dependOn(app)
	return nil
}

func stateAfter(status pb.FinalStatus) pb.ApplicationState {
	switch status {
	case pb.FinalStatus_FINAL_STATUS_FAILED:
		return pb.ApplicationState_APPLICATION_STATE_FAILED
	case pb.FinalStatus_FINAL_STATUS_KILLED:
		return pb.ApplicationState_APPLICATION_STATE_KILLED
	}
	return pb.ApplicationState_APPLICATION_STATE_FINISHED
}
