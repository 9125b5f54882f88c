package core

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

const (
	// builtinCommitGrace is how long a kill waits for the commit of a built-in master, whose store may be away.
	// A tenant's own master gets only finishGrace, or it could keep its containers against an operator's will.
	builtinCommitGrace = 10 * time.Minute
	// commitAttempts are the further attempts that may fail once a commit has begun.
	commitAttempts = 3

	unfinishedCommit = "; its commit had begun, so look whether its output is there"
)

// BeginCommit puts a kill and a master's commit in one order: whichever comes first
// decides the verdict. The caller must not acknowledge it before the next Writes are stored.
func (c *Core) BeginCommit(id ids.Container) error {
	app, err := c.master(id)
	if err != nil {
		return err
	}
	if app.record.Verdict != nil {
		return refusal.Forbidden.Errorf("%s has ended, and may not commit", app.name)
	}
	if !app.record.Committing {
		app.record.Committing = true
		c.save(app)
	}
	c.dependOn(app)
	return nil
}

// allowedFailures is how many failed attempts end an application.
func (app *application) allowedFailures() int32 {
	if app.record.Committing {
		return app.record.Submission.MaxAttempts + commitAttempts
	}
	return app.record.Submission.MaxAttempts
}

// deferKill gives an application's masters time to finish their commit and say how it went.
func (c *Core) deferKill(app *application, diagnostics string) {
	record := app.record
	if record.Verdict != nil || record.DeferredKill != nil {
		return
	}
	grace := finishGrace
	if record.Submission.Master.GetBuiltin() != nil {
		grace = builtinCommitGrace
	}
	record.DeferredKill = &state.DeferredKill{Diagnostics: diagnostics, Deadline: timestamppb.New(c.now.Add(grace))}
	record.Report.Diagnostics = diagnostics + ", but its commit had begun and goes first"
	c.save(app)
	c.scheduleDeferredKill(app)
}

func (c *Core) scheduleDeferredKill(app *application) {
	kill := app.record.DeferredKill
	if kill == nil {
		return
	}
	name := app.name // The timer must not keep the application in memory.
	c.timers.add(kill.Deadline.AsTime(), func() {
		if app := c.apps[name]; app != nil {
			c.setVerdict(app, pb.ApplicationState_APPLICATION_STATE_KILLED, pb.FinalStatus_FINAL_STATUS_KILLED,
				kill.Diagnostics+unfinishedCommit)
		}
	})
}

// Liveness reports whether an application has ended with all its containers. It is
// known for every application that this cluster has admitted.
func (c *Core) Liveness(id ids.Application) (ended, known bool) {
	if app := c.apps[id.String()]; app != nil {
		return app.phase >= closing, true
	}
	forgotten := id.Cluster == c.cluster.Id && id.Number <= c.cluster.LastApplication
	return forgotten, forgotten
}
