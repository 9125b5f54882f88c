package core

import (
	"fmt"
	"time"

	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
)

// An attempt is one try at running an application's master. Its number is in the application's
// record, which is stored before the attempt gets a container.
//
//	(zero) -> asked -> has a master -> heard from -> leaving
type attempt struct {
	asked bool // the scheduler has been asked for its master's container
	// inherited marks an attempt that began under an earlier ResourceManager, and whose master no node
	// has reported yet.
	inherited bool
	master    *container
	heard     time.Time // when the master last called, or else when it began to run
	leaving   bool      // the master has given its verdict and is about to exit
}

const (
	masterAsk = 0 // the id of the ask for a master; masters' own asks have ids above zero
	// maxAttempts bounds all attempts, including those that end through no fault of the master.
	maxAttempts = 99
)

func (c *Core) askForMaster(app *application) {
	if app.attempt.asked || app.attempt.inherited {
		return
	}
	app.attempt.asked = true
	if app.unmanaged() {
		c.monitorUnmanaged(app)
		return
	}
	app.wait.resume(c.now)
	err := c.scheduler.Ask(app.name, scheduler.Ask{
		ID: masterAsk, Count: 1, Master: true, Patient: true,
		Resource: protocol.FromProto(app.record.Submission.MasterResource), Label: app.record.Submission.Label,
	})
	if err != nil {
		c.fail(app, err.Error())
	}
}

func (c *Core) fail(app *application, diagnostics string) {
	c.setVerdict(app, pb.ApplicationState_APPLICATION_STATE_FAILED, pb.FinalStatus_FINAL_STATUS_FAILED, diagnostics)
}

// LaunchFailed says that a master's node refused to start it.
func (c *Core) LaunchFailed(id, cause string) {
	if ctr := c.container(id); ctr != nil {
		c.stop(ctr, pb.ExitReason_EXIT_REASON_FAILED, fmt.Sprintf("node %s refused to start it: %s",
			ctr.node.name, cause))
	}
}

// monitorMaster starts to expect calls from a master that runs.
func (c *Core) monitorMaster(ctr *container) {
	app := ctr.app
	if app.attempt.master != ctr || !app.attempt.heard.IsZero() {
		return
	}
	app.attempt.heard = c.now
	name := ctr.name // the timer holds the name, since the container would keep its application in memory
	c.monitor(c.config.MasterTimeout, func() time.Time {
		if ctr := c.container(name); ctr != nil && ctr.app.attempt.master == ctr {
			return ctr.app.attempt.heard
		}
		return time.Time{}
	}, func() {
		ctr, silence := c.container(name), "was silent for"
		if ctr.app.session == nil {
			silence = "did not register within"
		}
		c.stop(ctr, pb.ExitReason_EXIT_REASON_TIMEOUT, fmt.Sprintf("it %s %v (timeouts.master)",
			silence, c.config.MasterTimeout))
	})
}

// masterEnded follows the end of the current master's container.
func (c *Core) masterEnded(app *application, status *pb.ContainerStatus) {
	what, blamed := "failed", true
	switch status.Reason {
	case pb.ExitReason_EXIT_REASON_COMPLETED:
		what = "exited without giving a final status"
	case pb.ExitReason_EXIT_REASON_OUT_OF_MEMORY:
		what = "ran out of memory"
	case pb.ExitReason_EXIT_REASON_TIMEOUT:
		what = "timed out"
	case pb.ExitReason_EXIT_REASON_PREEMPTED, pb.ExitReason_EXIT_REASON_NODE_LOST, pb.ExitReason_EXIT_REASON_KILLED:
		what, blamed = "was stopped", false
	}
	cause := fmt.Sprintf("the master (%s on %s) %s", status.Id, status.Node, what)
	if status.Diagnostics != "" {
		cause += ": " + status.Diagnostics
	}
	c.endAttempt(app, cause, blamed)
}

// endAttempt starts the next attempt, or fails the application if none is left. Only an end that
// the master is blamed for counts against the submission's MaxAttempts.
func (c *Core) endAttempt(app *application, cause string, blamed bool) {
	app.attempt = attempt{}
	c.noteAttemptEnd(app, cause)
	c.endSession(app)
	if app.phase != active {
		return
	}
	record := app.record
	if blamed {
		record.Failures++
	}
	if record.Failures >= app.allowedFailures() || record.Report.Attempt >= maxAttempts {
		if record.Committing {
			cause += unfinishedCommit
		}
		c.fail(app, fmt.Sprintf("attempt %d was the last, and %s", record.Report.Attempt, cause))
		return
	}
	record.Report.Diagnostics = fmt.Sprintf("attempt %d ended: %s", record.Report.Attempt, cause)
	record.Report.Attempt++
	c.save(app)
	c.scheduler.CancelAll(app.name)
	for _, ctr := range inOrder(app.live) {
		if !record.Submission.KeepContainers || !ctr.started() {
			c.stop(ctr, pb.ExitReason_EXIT_REASON_KILLED, "its master has ended")
		}
	}
	for _, node := range inOrder(app.nodes) {
		c.markOrdersStale(node)
	}
}
