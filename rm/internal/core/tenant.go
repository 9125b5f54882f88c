package core

import (
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// maxSubmittedPerUser bounds the submissions of one user's unended applications,
// which the core keeps whole.
const maxSubmittedPerUser = 256 * resource.MiB

// A tenant is what one user takes up of the core itself.
type tenant struct {
	unended, ended int
	submitted      resource.Bytes // by the unended ones
}

// checkRoom refuses a submission that would take its user past a limit.
func (c *Core) checkRoom(user string, size resource.Bytes) error {
	switch t := c.tenants[user]; {
	case c.config.AppsPerUser > 0 && t.unended >= c.config.AppsPerUser:
		return refusal.OverLimit.Errorf(
			"%s has %d applications that have not ended, which is the limit (limits.applications_per_user); "+
				"submit again once one ends", user, t.unended)
	case t.submitted+size > maxSubmittedPerUser:
		return refusal.OverLimit.Errorf(
			"the submissions of %s that have not ended would pass the limit of %v; "+
				"submit again once one ends, or send large inputs as files", user, maxSubmittedPerUser)
	}
	return nil
}

// countForUser adds an application to its user's sums, or with by -1 takes it out. Which sums
// those are depends on its phase.
func (c *Core) countForUser(app *application, by int) {
	user := app.record.Report.User
	t := c.tenants[user]
	if app.phase == ended {
		t.ended += by
	} else {
		t.unended += by
		t.submitted += app.size * resource.Bytes(by)
	}
	c.tenants[user] = t
}

// retire moves an application to the ended ones.
func (c *Core) retire(app *application) {
	c.countForUser(app, -1)
	app.phase = ended
	c.countForUser(app, +1)
	c.ended = append(c.ended, app)
}

// ForgetEndedBefore forgets the applications that ended before a time, and then more until at most
// KeepEnded are left. For that it picks the oldest of the user who has the most, so that nobody
// can push out the reports of others.
func (c *Core) ForgetEndedBefore(t time.Time) {
	for len(c.ended) > 0 && c.ended[0].record.Report.Finished.AsTime().Before(t) {
		c.forgetEnded(0)
	}
	for len(c.ended) > c.config.KeepEnded {
		most := 0
		for _, t := range c.tenants {
			most = max(most, t.ended)
		}
		ofLargestUser := func(app *application) bool { return c.tenants[app.record.Report.User].ended == most }
		c.forgetEnded(slices.IndexFunc(c.ended, ofLargestUser))
	}
}

func (c *Core) forgetEnded(i int) {
	app := c.ended[i]
	c.forget(app)
	c.removeSoon(state.ApplicationKey(app.name), state.ReportKey(app.name))
	c.ended = slices.Delete(c.ended, i, i+1)
}
