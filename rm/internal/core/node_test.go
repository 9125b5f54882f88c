package core

import (
	"fmt"
	"testing"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/queues"
)

func TestHeartbeatsAreSpacedOutAsTheClusterGrows(t *testing.T) {
	c, err := New(Config{NodeTimeout: 10 * time.Second}, queues.Config{}, Stored{}, time.Unix(1, 0))
	if err != nil {
		t.Fatal(err)
	}
	var sessions []uint64
	for _, step := range []struct {
		nodes    int
		sequence uint64
		told     time.Duration
		why      string
	}{
		{1000, 1, 0, "nothing has changed"},
		{1550, 2, 1500 * time.Millisecond, "the cluster has grown"},
		{1550, 2, 1500 * time.Millisecond, "the answer was lost"},
		{1590, 3, 0, "too little has changed"},
		{2500, 4, 2 * time.Second, "a node may miss four"},
	} {
		for len(sessions) < step.nodes {
			registered, err := c.RegisterNode(fmt.Sprint("n", len(sessions)), &pb.RegisterNodeRequest{
				Capacity: &pb.Resource{MemoryBytes: 1 << 30, Millicores: 1000},
			})
			if err != nil {
				t.Fatal(err)
			}
			sessions = append(sessions, registered.Session)
		}
		answer, err := c.Heartbeat("n0", &pb.HeartbeatRequest{Session: sessions[0], Sequence: step.sequence})
		if told := answer.GetHeartbeatInterval().AsDuration(); err != nil || told != step.told {
			t.Errorf("%s: the node was told %v, want %v (%v)", step.why, told, step.told, err)
		}
	}
}
