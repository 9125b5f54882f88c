package core

import (
	"cmp"
	"fmt"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

// An unmanaged master runs outside the cluster, so its one attempt has no
// container. It still goes by a container's id, which no task is given.

const (
	unmanagedNumber = 1
	// unmanagedTimeout is long because such a master may be stopped in a debugger.
	unmanagedTimeout = time.Hour
)

func (app *application) unmanaged() bool { return app.record.Submission.GetUnmanaged() }

// isUnmanagedMaster ignores the id's epoch, so that the master's token still works after a
// restart.
func (app *application) isUnmanagedMaster(id ids.Container) bool {
	return app.unmanaged() && id.Number == unmanagedNumber
}

// Attach describes the master of an unmanaged application, for its token.
func (a Application) Attach() (Container, error) {
	app := a.app
	switch {
	case app.phase > stopping:
		return Container{}, refusal.WrongState.Errorf("%s has ended", app.name)
	case !app.unmanaged():
		return Container{}, refusal.WrongState.Errorf("the cluster runs the master of %s: it was not submitted as unmanaged",
			app.name)
	}
	id := ids.Container{
		Epoch: a.core.cluster.Epoch, Application: app.id,
		Attempt: app.record.Report.Attempt, Number: unmanagedNumber,
	}
	return Container{ID: id, Master: true, User: app.record.Report.User, Node: "unmanaged"}, nil
}

func (c *Core) monitorUnmanaged(app *application) {
	app.attempt.heard = c.now
	timeout := cmp.Or(app.record.Submission.GetMasterSilence().AsDuration(), unmanagedTimeout)
	c.monitor(timeout, func() time.Time {
		if app.phase != active {
			return time.Time{}
		}
		return app.attempt.heard
	}, func() { c.fail(app, fmt.Sprintf("its unmanaged master was silent for %v", timeout)) })
}
