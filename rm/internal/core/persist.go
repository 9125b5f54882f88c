package core

import (
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// unsaved is what differs from the store.
type unsaved struct {
	cluster  bool
	apps     []*application
	nodes    []*node
	removals []string
	// removeBy is until when removals may wait for other writes, to share their commit.
	removeBy time.Time
	// checkpoints are by their keys in the store.
	checkpoints map[string]state.Write

	// waiters counts the calls whose answers become true only once all this is stored.
	waiters uint64
	// retryAt delays the next try after a commit has failed. A call that needs a commit ends the
	// delay.
	retryAt time.Time
}

const (
	storeRetry   = time.Second
	removalDelay = time.Second
)

// CommitWaiters grows with every call that must not be acknowledged unless the next Writes are
// stored. The owner compares it before and after a call.
func (c *Core) CommitWaiters() uint64 { return c.unsaved.waiters }

func (c *Core) save(app *application) {
	if !app.dirty {
		app.dirty = true
		c.unsaved.apps = append(c.unsaved.apps, app)
	}
	c.dependOn(app)
	c.touch(app)
}

// dependOn makes the current call's answer depend on an application's record.
func (c *Core) dependOn(app *application) {
	if app.dirty {
		c.requireCommit()
	}
}

// requireCommit makes the current call's answer depend on the next Writes.
func (c *Core) requireCommit() {
	c.unsaved.waiters++
	c.unsaved.retryAt = time.Time{}
}

func (c *Core) saveNode(n *node) {
	if !n.dirty {
		n.dirty = true
		c.unsaved.nodes = append(c.unsaved.nodes, n)
	}
}

// removeSoon removes records that would do no harm if a restart found them. They wait for the next
// commit, since one of their own would delay the answers that the last commit has just made ready.
func (c *Core) removeSoon(keys ...string) {
	u := &c.unsaved
	if len(u.removals) == 0 {
		u.removeBy = c.now.Add(removalDelay)
		c.timers.add(u.removeBy, func() {}) // only so that Advance is called then
	}
	u.removals = append(u.removals, keys...)
}

// touch notes that an application's report has changed.
func (c *Core) touch(app *application) {
	app.record.Report.Version++
	c.changed(Report, app.name)
}

func (c *Core) writes() (writes []state.Write) {
	u := &c.unsaved
	if c.now.Before(u.retryAt) {
		return nil
	}
	if u.cluster {
		writes = append(writes, state.Write{Key: state.ClusterKey, Value: proto.CloneOf(c.cluster)})
	}
	for _, app := range u.apps {
		record := proto.CloneOf(app.record)
		if app.phase == closing {
			record = app.endedRecord()
			writes = append(writes, state.Write{Key: state.ReportKey(app.name), Value: app.finalReport()})
		}
		writes = append(writes, state.Write{Key: state.ApplicationKey(app.name), Value: record})
	}
	writes = append(writes, c.ledger.writes()...)
	for _, n := range u.nodes {
		writes = append(writes, state.Write{
			Key: state.NodeKey(n.name), Value: &state.Node{Report: proto.CloneOf(n.report)},
		})
	}
	writes = append(writes, inOrder(u.checkpoints)...)
	if len(writes) == 0 && c.now.Before(u.removeBy) {
		return nil
	}
	for _, key := range u.removals {
		writes = append(writes, state.Write{Key: key})
	}
	return writes
}

// Saved gives the outcome of the last Writes. After a failure, submissions are
// taken back, and everything else is written again later.
func (c *Core) Saved(ok bool) {
	u := c.unsaved
	if !ok {
		c.unsaved.apps, c.unsaved.retryAt = nil, c.now.Add(storeRetry)
		c.timers.add(c.unsaved.retryAt, func() {}) // only so that Advance is called then
		for _, app := range u.apps {
			if app.phase != admitting {
				c.unsaved.apps = append(c.unsaved.apps, app)
				continue
			}
			c.scheduler.RemoveApp(app.name)
			c.forget(app)
			// A commit that reports a failure may still have been written.
			c.unsaved.removals = append(c.unsaved.removals, state.ApplicationKey(app.name))
		}
		return
	}
	c.unsaved, c.ledger.unsaved = unsaved{waiters: u.waiters}, nil
	for _, n := range u.nodes {
		n.dirty = false
	}
	for _, app := range u.apps {
		app.dirty = false
		c.touch(app)
		c.proceed(app)
	}
}

// endedRecord is what stays in memory of an application that has ended: enough
// to list it and to say who may read the rest.
func (app *application) endedRecord() *state.Application {
	submission := app.record.Submission
	return &state.Application{
		Report:    brief(app.withVerdict(app.report())),
		RequestId: app.record.RequestId, Fingerprint: app.record.Fingerprint,
		Submission: &pb.Submission{
			Blobs: submission.Blobs, TemporaryBlobs: submission.TemporaryBlobs,
			ViewAcl: submission.ViewAcl, ModifyAcl: submission.ModifyAcl,
		},
		AddedBlobs: app.record.AddedBlobs,
		Verdict:    &state.Verdict{State: app.record.Verdict.State, Status: app.record.Verdict.Status},
	}
}

func (app *application) finalReport() *pb.ApplicationReport {
	report := app.withVerdict(app.report())
	report.Containers = app.containers(0)
	return report
}
