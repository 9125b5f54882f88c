package core

import (
	"iter"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A cpuMeter turns the CPU time that a container has used into a rate.
type cpuMeter struct {
	at         time.Time
	seconds    float64
	millicores int64
}

// meterPeriod keeps heartbeats that come in a burst from giving wild rates.
const meterPeriod = 900 * time.Millisecond

func (m *cpuMeter) read(now time.Time, status *pb.ContainerStatus) {
	if status.Started == nil {
		return
	}
	seconds := status.Usage.GetCpuSeconds()
	if m.at.IsZero() {
		m.at, m.seconds = now, seconds
	} else if elapsed := now.Sub(m.at); elapsed >= meterPeriod {
		*m = cpuMeter{now, seconds, int64(1000 * max(0, seconds-m.seconds) / elapsed.Seconds())}
	}
}

func (ctr *container) addUse(sum *pb.Use) *pb.Use {
	sum.MemoryBytes += ctr.status.Usage.GetMemoryBytes()
	sum.Millicores += ctr.cpu.millicores
	return sum
}

func used(containers map[string]*container) *pb.Use {
	sum := &pb.Use{}
	for _, ctr := range containers {
		ctr.addUse(sum)
	}
	return sum
}

func (c *Core) liveContainers(yield func(*container) bool) {
	for _, l := range c.leases {
		for _, ctr := range l.members {
			if !yield(ctr) {
				return
			}
		}
	}
}

// addQueueUse fills in the real use of queues, each with all that is below it.
func (c *Core) addQueueUse(reports []*pb.QueueReport) {
	byPath := map[string]*pb.Use{}
	for _, report := range reports {
		report.Used = &pb.Use{}
		byPath[report.Name] = report.Used
	}
	for ctr := range c.liveContainers {
		for path := ctr.app.record.Report.Queue; byPath[path] != nil; path = parentQueue(path) {
			ctr.addUse(byPath[path])
		}
	}
}

// parentQueue returns the path of a queue's parent, or "" for root.
func parentQueue(path string) string { return path[:max(0, strings.LastIndexByte(path, '.'))] }

// Sample describes the whole cluster now.
func (c *Core) Sample() *pb.ClusterSample {
	root := c.scheduler.Queues()
	sample := &pb.ClusterSample{
		Time: timestamppb.New(c.now), Allocated: protocol.ToProto(root.Allocated),
		Used: &pb.Use{}, Containers: int32(len(c.leases)),
		RunningApplications: int32(root.RunningApps), WaitingApplications: int32(root.WaitingApps),
		HeldBackApplications: int32(root.HeldBackApps),
	}
	capacity := tally(c.usable.capacity.resource())
	for _, n := range c.nodes {
		if n.present() {
			sample.Nodes++
		}
		if !n.usable && len(n.containers) > 0 {
			capacity.add(protocol.FromProto(allocated(n.containers)), 1)
		}
	}
	for ctr := range c.liveContainers {
		ctr.addUse(sample.Used)
	}
	sample.Capacity = protocol.ToProto(capacity.resource())
	return sample
}

// ContainersOn yields the live containers of a node, each with its application.
func (c *Core) ContainersOn(node string) iter.Seq2[Application, *pb.NodeContainer] {
	return func(yield func(Application, *pb.NodeContainer) bool) {
		n := c.nodes[node]
		if n == nil {
			return
		}
		for _, ctr := range inOrder(n.containers) {
			report := ctr.app.record.Report
			if !yield(Application{c, ctr.app}, &pb.NodeContainer{
				ApplicationId: report.Id, ApplicationName: report.Name, User: report.User,
				Status: ctr.status, Used: ctr.addUse(&pb.Use{}),
			}) {
				return
			}
		}
	}
}

// consumption sums containers over time. It is not stored until its application
// ends: after a restart, nodes report the application's ended containers again.
type consumption struct {
	byteSeconds, coreSeconds, cpuSeconds float64
	containers                           int64
}

func (s *consumption) add(status *pb.ContainerStatus, until time.Time) {
	if status.Started == nil {
		return
	}
	seconds := max(0, until.Sub(status.Started.AsTime()).Seconds())
	s.byteSeconds += seconds * float64(status.Resource.GetMemoryBytes())
	s.coreSeconds += seconds * float64(status.Resource.GetMillicores()) / 1000
	s.cpuSeconds += status.Usage.GetCpuSeconds()
	s.containers++
}

// consumed counts each live container up to its node's last report.
func (app *application) consumed() *pb.Consumption {
	sum := app.past.consumed
	for _, ctr := range inOrder(app.live) {
		sum.add(ctr.status, ctr.node.heard)
	}
	return &pb.Consumption{
		MemoryByteSeconds: sum.byteSeconds, CoreSeconds: sum.coreSeconds,
		CpuSeconds: sum.cpuSeconds, Containers: sum.containers,
	}
}

// noteMaster lists the attempt that a master's container belongs to, unless it is listed.
func (c *Core) noteMaster(ctr *container) {
	report := ctr.app.record.Report
	if n := len(report.Attempts); n > 0 && report.Attempts[n-1].Number >= ctr.id.Attempt {
		return
	}
	report.Attempts = append(report.Attempts, &pb.ApplicationAttempt{
		Number: ctr.id.Attempt, ContainerId: ctr.name, Node: ctr.node.name, Started: timestamppb.New(c.now),
	})
}

// noteAttemptEnd closes the last attempt on the list. It makes a new list, since reports share the old one.
func (c *Core) noteAttemptEnd(app *application, cause string) {
	report := app.record.Report
	last := len(report.Attempts) - 1
	if last < 0 || report.Attempts[last].Ended != nil {
		return
	}
	closed := proto.CloneOf(report.Attempts[last])
	closed.Ended = timestamppb.New(c.now)
	if app.phase == active {
		closed.Diagnostics = cause
	}
	report.Attempts = append(report.Attempts[:last:last], closed)
}
