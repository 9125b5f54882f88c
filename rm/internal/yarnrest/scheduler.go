package yarnrest

import (
	"maps"
	"strings"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// scheduler describes the queues. As in Hadoop, the shape depends on the kind of scheduler.
func scheduler(o Overview) object {
	t := tree{children: map[string][]*pb.QueueReport{}, total: o.Load.Capacity}
	root := o.Queues[0]
	for _, q := range o.Queues[1:] {
		parent := q.Name[:strings.LastIndexByte(q.Name, '.')]
		t.children[parent] = append(t.children[parent], q)
	}
	var info object
	switch o.Scheduler {
	case queues.Capacity:
		info = t.capacity(root, t.total, t.total)
		info["type"] = "capacityScheduler"
	case queues.FIFO:
		info = object{
			"type": "fifoScheduler", "capacity": 1.0,
			"usedCapacity": percent(root.Allocated, t.total) / 100,
			"qstate":       queueState(root),
			"numNodes":     o.Load.Nodes, "numContainers": o.Load.Containers, "totalNodeCapacity": megabytes(t.total),
			"usedNodeCapacity":       megabytes(root.Allocated),
			"availNodeCapacity":      max(0, megabytes(t.total)-megabytes(root.Allocated)),
			"minQueueMemoryCapacity": 1, "maxQueueMemoryCapacity": largestNode(o.Nodes), // the bounds of one container
		}
	default:
		info = object{"type": "fairScheduler", "rootQueue": t.fair(root)}
	}
	return object{"scheduler": object{"schedulerInfo": info}}
}

// largestNode returns the megabytes of the largest node that takes work.
func largestNode(nodes []*pb.NodeReport) (most int64) {
	for _, n := range nodes {
		if n.State == pb.NodeState_NODE_STATE_RUNNING {
			most = max(most, megabytes(n.Capacity))
		}
	}
	return most
}

type tree struct {
	children map[string][]*pb.QueueReport
	total    *pb.Resource
}

func queueState(q *pb.QueueReport) string {
	return strings.TrimPrefix(q.State.String(), "QUEUE_STATE_")
}

func pending(q *pb.QueueReport) *pb.Resource {
	return &pb.Resource{
		MemoryBytes: max(0, q.Demand.GetMemoryBytes()-q.Allocated.GetMemoryBytes()),
		Millicores:  max(0, q.Demand.GetMillicores()-q.Allocated.GetMillicores()),
	}
}

// percent is part over whole, in memory or in CPU, whichever gives more.
func percent(part, whole *pb.Resource) float64 {
	if whole.GetMemoryBytes() == 0 || whole.GetMillicores() == 0 {
		return 0
	}
	return 100 * max(float64(part.GetMemoryBytes())/float64(whole.MemoryBytes),
		float64(part.GetMillicores())/float64(whole.Millicores))
}

// capacity describes a queue whose parent has the given guarantee and maximum.
func (t tree) capacity(q *pb.QueueReport, parent, parentMaximum *pb.Resource) object {
	guarantee := q.Guarantee
	dot := strings.LastIndexByte(q.Name, '.')
	if dot < 0 {
		guarantee = t.total
	}
	info := object{
		"queueName": q.Name[dot+1:], "queuePath": q.Name, "state": queueState(q),
		"capacity": percent(guarantee, parent), "usedCapacity": percent(q.Allocated, guarantee),
		"maxCapacity":      percent(q.Maximum, parentMaximum),
		"absoluteCapacity": percent(guarantee, t.total), "absoluteUsedCapacity": percent(q.Allocated, t.total),
		"absoluteMaxCapacity": percent(q.Maximum, t.total), "resourcesUsed": amount(q.Allocated),
		"numApplications":     q.RunningApplications + q.WaitingApplications,
		"allocatedContainers": q.Containers, "pendingContainers": q.PendingContainers,
	}
	if q.Leaf {
		maps.Copy(info, object{
			"type": "capacitySchedulerLeafQueueInfo", "numContainers": q.Containers,
			"numActiveApplications": q.RunningApplications, "numPendingApplications": q.WaitingApplications,
		})
		return info
	}
	var children []object
	for _, child := range t.children[q.Name] {
		children = append(children, t.capacity(child, guarantee, q.Maximum))
	}
	if children != nil {
		info["queues"] = object{"queue": children}
	}
	return info
}

func (t tree) fair(q *pb.QueueReport) object {
	info := object{
		"queueName": q.Name, "minResources": amount(q.Guarantee),
		"maxResources": amount(q.Maximum), "usedResources": amount(q.Allocated),
		"demandResources": amount(q.Demand), "fairResources": amount(q.Share),
		"steadyFairResources": amount(q.SteadyShare),
		"clusterResources":    amount(t.total), "allocatedContainers": q.Containers,
		"pendingContainers": q.PendingContainers,
	}
	if q.Leaf {
		maps.Copy(info, object{
			"type": "fairSchedulerLeafQueueInfo", "numActiveApps": q.RunningApplications,
			"numPendingApps": q.WaitingApplications,
		})
		return info
	}
	var children []object
	for _, child := range t.children[q.Name] {
		children = append(children, t.fair(child))
	}
	if children != nil {
		info["childQueues"] = object{"queue": children}
	}
	return info
}
