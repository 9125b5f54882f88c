package core

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Orders returns what is wanted of a node. Orders follow from the state and are
// not queued, so there is nothing to acknowledge and nothing to lose.
func (c *Core) Orders(name string, session uint64) (*pb.Orders, error) {
	n, err := c.nodeInSession(name, session)
	if err != nil {
		return nil, err
	}
	return n.orders, nil
}

// SetKeys sets the public keys that nodes check tokens with.
func (c *Core) SetKeys(keys map[string][]byte) {
	c.keys = keys
	for _, n := range inOrder(c.nodes) {
		c.markOrdersStale(n)
	}
}

// markOrdersStale has the next Advance compute a node's orders again.
func (c *Core) markOrdersStale(n *node) {
	if !n.ordersStale {
		n.ordersStale = true
		c.staleOrders = append(c.staleOrders, n)
	}
}

func (c *Core) refreshOrders() {
	for _, n := range c.staleOrders {
		n.ordersStale = false
		if orders := c.ordersFor(n); !proto.Equal(orders, n.orders) {
			orders.Version++
			n.orders = orders
			c.changed(Orders, n.name)
		}
	}
	c.staleOrders = c.staleOrders[:0]
}

func (c *Core) ordersFor(n *node) *pb.Orders {
	orders := &pb.Orders{Version: n.orders.Version, Keys: c.keys, KeptLogBytes: c.config.KeptLog}
	for _, ctr := range inOrder(n.containers) {
		if ctr.stopOrder != nil {
			orders.Stops = append(orders.Stops, ctr.stopOrder)
		}
	}
	for _, name := range n.orphans {
		orders.Stops = append(orders.Stops, &pb.StopOrder{
			ContainerId: name, Reason: pb.ExitReason_EXIT_REASON_KILLED,
			Diagnostics: "the ResourceManager had given it up",
		})
	}
	for _, id := range n.apps {
		switch app := c.apps[id]; {
		case app == nil || app.phase == ended:
			orders.FinishedApplications = append(orders.FinishedApplications, id)
		case app.record.Report.Attempt > 1:
			if orders.Attempts == nil {
				orders.Attempts = map[string]int32{}
			}
			orders.Attempts[id] = app.record.Report.Attempt
		}
	}
	return orders
}
