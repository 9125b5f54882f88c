package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// Containers and asks are not stored. After a restart, nodes report their
// containers again and masters repeat their asks; the store only says which
// applications exist and which nodes to wait for.

func (c *Core) recover(stored Stored) error {
	for _, record := range stored.Nodes {
		n := c.addNode(proto.CloneOf(record.Report))
		if protocol.InCluster(n.report.State) {
			n.expected = true
			c.expected++
			c.heardFrom(n)
			c.updateState(n)
		}
		c.updateScheduler(n)
	}
	// Oldest first: a longer id has a higher number.
	records := slices.SortedFunc(slices.Values(stored.Applications), func(a, b *state.Application) int {
		x, y := a.Report.GetId(), b.Report.GetId()
		return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	})
	for _, record := range records {
		if err := c.recoverApplication(proto.CloneOf(record)); err != nil {
			return err
		}
	}
	c.recoverCheckpoints(stored.Checkpoints)
	slices.SortStableFunc(c.ended, func(a, b *application) int {
		return a.record.Report.Finished.AsTime().Compare(b.record.Report.Finished.AsTime())
	})
	c.ForgetEndedBefore(time.Time{}) // the last core may not have removed all that it forgot
	if c.expected == 0 {
		c.finishRecovery()
	}
	return nil
}

func (c *Core) recoverApplication(record *state.Application) error {
	id, err := ids.ParseApplication(record.Report.GetId())
	if err != nil {
		return err
	}
	app := newApplication(id, record)
	app.recovered = true
	c.remember(app)
	switch {
	case record.Report.Finished != nil:
		c.retire(app)
		return nil
	case record.Verdict != nil:
		app.phase = stopping
	default:
		app.phase, app.attempt.inherited = active, !app.unmanaged()
		c.scheduleDeferredKill(app)
	}
	// A watcher must not mistake a report of this core for one that it has seen.
	record.Report.Version = c.epochBase()
	if err := c.scheduler.AddApp(app.forScheduler(true)); err != nil {
		return fmt.Errorf("%s still runs in queue %s, which the config must keep: %w", app.name, record.Report.Queue, err)
	}
	return nil
}

// adopt takes on a container that an earlier core granted, if it is still wanted.
func (c *Core) adopt(n *node, reported *pb.ContainerStatus) *container {
	id, err := ids.ParseContainer(reported.Id)
	app := c.apps[id.Application.String()]
	if err != nil || id.Epoch >= c.cluster.Epoch || app == nil || app.phase > stopping {
		return nil
	}
	if app.live[reported.Id] != nil || app.hasEnded(reported.Id) {
		return nil
	}
	master := reported.Role == pb.ContainerRole_CONTAINER_ROLE_MASTER
	current := id.Attempt == app.record.Report.Attempt
	awaitedMaster := master && current && app.attempt.inherited
	if reported.State == pb.ContainerState_CONTAINER_STATE_ENDED && !awaitedMaster {
		app.addPast(reported)
		if app.session != nil && app.session.awaited[reported.Id] {
			c.tellExited(app, reported)
		}
		return nil
	}
	if master && !awaitedMaster && (app.phase == active || app.attempt.master != nil) {
		return nil // a superseded master; its node is told to stop it
	}
	l, err := c.recoverLease(app, n, reported)
	if err != nil {
		return nil
	}
	ctr := c.track(id, app, l)
	switch {
	case app.phase == stopping:
		c.stop(ctr, pb.ExitReason_EXIT_REASON_KILLED, "the application has ended")
	case !current && !app.record.Submission.KeepContainers:
		c.stop(ctr, pb.ExitReason_EXIT_REASON_KILLED, "its master has ended")
	case app.session != nil:
		c.assignToSession(ctr)
	}
	return ctr
}

// Recovering reports whether a node may still report containers of the previous ResourceManager.
func (c *Core) Recovering() bool { return c.expected > 0 }

// stopExpecting notes that a node has registered again, or has been given up.
func (c *Core) stopExpecting(n *node) {
	if !n.expected {
		return
	}
	n.expected = false
	c.expected--
	if c.expected == 0 {
		c.finishRecovery()
	}
}

// finishRecovery concludes that every container that no node has reported by now is gone.
func (c *Core) finishRecovery() {
	for _, app := range inOrder(c.unended()) {
		if app.attempt.inherited {
			c.endAttempt(app, "no node had its master after the ResourceManager restarted", false)
		}
		c.expireAwaited(app)
		c.proceed(app)
	}
}

func (c *Core) unended() map[string]*application {
	apps := map[string]*application{}
	for id, app := range c.apps {
		if app.phase != ended {
			apps[id] = app
		}
	}
	return apps
}
