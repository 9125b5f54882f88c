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
		if n.report.State <= pb.NodeState_NODE_STATE_DECOMMISSIONING {
			n.expected = true
			c.expected++
			c.heardFrom(n)
			c.review(n)
		}
		c.offer(n)
	}
	records := slices.SortedFunc(slices.Values(stored.Applications), func(a, b *state.Application) int {
		return cmp.Or(cmp.Compare(len(a.Report.GetId()), len(b.Report.GetId())), cmp.Compare(a.Report.GetId(), b.Report.GetId()))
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
	record.Report.Version = uint64(c.cluster.Epoch) << 40
	if err := c.scheduler.AddApp(app.forScheduler(true)); err != nil {
		return fmt.Errorf("%s still runs in queue %s, which the config must keep: %w", app.name, record.Report.Queue, err)
	}
	return nil
}

// adopt takes on a container that an earlier core granted, if it is still wanted.
func (c *Core) adopt(n *node, reported *pb.ContainerStatus) *container {
	id, err := ids.ParseContainer(reported.Id)
	app := c.apps[id.Application.String()]
	if err != nil || id.Epoch >= c.cluster.Epoch || app == nil || app.phase > stopping ||
		app.past.byID[reported.Id].status != nil || app.live[reported.Id] != nil {
		return nil
	}
	master := reported.Role == pb.ContainerRole_CONTAINER_ROLE_MASTER
	current := id.Attempt == app.record.Report.Attempt
	leads := master && current && app.attempt.inherited
	if reported.State == pb.ContainerState_CONTAINER_STATE_ENDED && !leads {
		app.addPast(reported)
		if app.session != nil && app.session.awaited[reported.Id] {
			c.tellExited(app, reported)
		}
		return nil
	}
	if master && !leads && (app.phase == active || app.attempt.master != nil) {
		return nil
	}
	allocation, err := c.scheduler.Recover(app.name, n.name, protocol.FromProto(reported.Resource), master)
	if err != nil {
		return nil
	}
	k := c.track(id, app, allocation)
	switch {
	case app.phase == stopping:
		c.stop(k, pb.ExitReason_EXIT_REASON_KILLED, "the application has ended")
	case !current && !app.record.Submission.KeepContainers:
		c.stop(k, pb.ExitReason_EXIT_REASON_KILLED, "its master has ended")
	case app.session != nil:
		c.introduce(k)
	}
	return k
}

// Recovering reports whether containers of the last ResourceManager may yet turn up.
func (c *Core) Recovering() bool { return c.expected > 0 }

// accountFor notes that a node has returned or been given up.
func (c *Core) accountFor(n *node) {
	if !n.expected {
		return
	}
	n.expected = false
	c.expected--
	if c.expected == 0 {
		c.finishRecovery()
	}
}

// finishRecovery concludes that what has not turned up by now is gone.
func (c *Core) finishRecovery() {
	for _, app := range inOrder(c.unended()) {
		if app.attempt.inherited {
			c.endAttempt(app, "no node had its master after the ResourceManager restarted", false)
		}
		c.settleAwaited(app)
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
