package rm

import (
	"testing"

	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func (m *master) askForAll(id uint64, leasable bool, size *pb.Resource) {
	must(m.allocate(&pb.AllocateRequest{Asks: []*pb.Ask{{Id: id, Count: 1000, Resource: size, Leasable: leasable}}}))
}

// grants waits for news, and returns the grants among it.
func (m *master) grants() (grants []*pb.Grant) {
	for _, event := range m.events() {
		if grant := event.GetGranted(); grant != nil {
			grants = append(grants, grant)
		}
	}
	return grants
}

func ranFor(grant *pb.Grant, seconds float64) *pb.ContainerStatus {
	return &pb.ContainerStatus{
		Id: grant.ContainerId, State: pb.ContainerState_CONTAINER_STATE_ENDED, Reason: pb.ExitReason_EXIT_REASON_COMPLETED,
		Started: at(0), Ended: at(seconds),
	}
}

func TestOnlyQuickLeasableTasksAreGrantedAhead(t *testing.T) {
	for name, test := range map[string]struct {
		leasable bool
		level    int32
		seconds  float64
		want     int
	}{
		"quick":           {true, protocol.LevelLeases, 0.01, 20},
		"slow":            {true, protocol.LevelLeases, 1, 1},
		"not leasable":    {false, protocol.LevelLeases, 0.01, 1},
		"on an old agent": {true, protocol.LevelArchives, 0.01, 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "")
			n := c.nodeOfLevel("a", test.level)
			must(c.user("ana").submit())
			m := c.nextMaster(n)
			m.askForAll(1, test.leasable, &pb.Resource{MemoryBytes: 1 << 20, Millicores: 1000})
			var first []*pb.Grant
			for len(first) == 0 {
				first = m.grants()
			}
			check(t, n.heartbeat(&pb.NodeStatus{Containers: []*pb.ContainerStatus{ranFor(first[0], test.seconds)}}))
			var next []*pb.Grant
			for len(next) == 0 {
				next = m.grants()
			}
			if len(next) != test.want {
				t.Fatalf("%d were granted", len(next))
			}
			if lease := n.verify(next[0].Token).Lease; lease != next[0].Lease || (lease != "") != (test.want > 1) {
				t.Errorf("the grant has the lease %q, and its token %q", next[0].Lease, lease)
			}
		})
	}
}
