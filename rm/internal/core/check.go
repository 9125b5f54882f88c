package core

import (
	"fmt"
	"slices"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Check verifies the core's invariants, and returns the first that does not hold. It looks at
// everything, so it is for tests.
func (c *Core) Check() error {
	if err := c.scheduler.Check(); err != nil {
		return err
	}
	inApps, onNodes, expected, usable := 0, 0, 0, int32(0)
	for _, app := range c.byAge {
		inApps += len(app.live)
		if err := c.checkApplication(app); err != nil {
			return fmt.Errorf("%s: %w", app.name, err)
		}
	}
	for _, n := range c.nodes {
		onNodes += len(n.containers)
		if n.expected {
			expected++
		}
		if n.usable {
			usable++
		}
		if n.session == 0 && (len(n.containers) > 0 || n.usable) {
			return fmt.Errorf("node %s has no session, yet has containers or takes work", n.name)
		}
	}
	leased := 0
	for _, l := range c.leases {
		leased += len(l.members)
		if len(l.members) == 0 {
			return fmt.Errorf("the lease %s holds room for no container", l.name)
		}
	}
	switch {
	case inApps != leased || onNodes != leased:
		return fmt.Errorf("%d containers in leases, but %d in applications and %d on nodes", leased, inApps, onNodes)
	case expected != c.expected || usable != c.usable.nodes:
		return fmt.Errorf("%d nodes are expected and %d usable, but the counts say %d and %d",
			expected, usable, c.expected, c.usable.nodes)
	case len(c.byAge) != len(c.apps) || len(c.requests) != len(c.apps):
		return fmt.Errorf("%d applications, but %d by age and %d by request", len(c.apps), len(c.byAge), len(c.requests))
	}
	return nil
}

func (c *Core) checkApplication(app *application) error {
	switch master := app.attempt.master; {
	case (app.phase == admitting || app.phase > stopping) && len(app.live) > 0:
		return fmt.Errorf("it has %d containers in phase %d", len(app.live), app.phase)
	case app.phase > active && app.record.Verdict == nil:
		return fmt.Errorf("it has no verdict in phase %d", app.phase)
	case app.session != nil && master == nil && !app.unmanaged():
		return fmt.Errorf("it has session %d and no master", app.session.id)
	case master != nil && app.live[master.name] != master:
		return fmt.Errorf("its master %s is not live", master.name)
	}
	for _, ctr := range app.live {
		indexed := ctr.node.containers[ctr.name] == ctr && slices.Contains(c.leases[ctr.lease.Allocation].members, ctr)
		if !indexed || ctr.status.State == pb.ContainerState_CONTAINER_STATE_ENDED {
			return fmt.Errorf("%s is live, but its node, its allocation or its status says otherwise", ctr.name)
		}
		if ctr.lease.Master && ctr != app.attempt.master {
			return fmt.Errorf("%s is a second master", ctr.name)
		}
	}
	return nil
}
