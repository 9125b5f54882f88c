package yarnrest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// A Schedule is an Overview with the details of its queues.
type Schedule struct {
	Overview
	Settings map[string]queues.Queue // by path, with what they inherit
	Holders  []Holder
}

// A Holder is an application that has not ended.
type Holder struct {
	Queue             string
	User              string // empty unless the caller may view the application
	Active            bool   // it has a container
	Allocated, Master *pb.Resource
}

// scheduler describes the queues. As in Hadoop, the shape depends on the kind of scheduler.
func (s routes) scheduler(r *http.Request) (any, error) {
	o, err := s.Schedule(r.Context())
	if err != nil {
		return nil, err
	}
	t := tree{
		Schedule: o, total: o.Load.Capacity, largest: largestNode(o.Nodes),
		children: map[string][]*pb.QueueReport{}, holders: map[string][]Holder{},
	}
	for _, h := range o.Holders {
		t.holders[h.Queue] = append(t.holders[h.Queue], h)
	}
	root := o.Queues[0]
	for _, q := range o.Queues[1:] {
		parent := q.Name[:strings.LastIndexByte(q.Name, '.')]
		t.children[parent] = append(t.children[parent], q)
	}
	var info object
	switch o.Scheduler {
	case queues.Capacity:
		info = t.capacity(root, t.total, t.total)
		info["type"], info["health"] = "capacityScheduler", health()
	case queues.FIFO:
		info = object{
			"type": "fifoScheduler", "capacity": 1.0,
			"usedCapacity": percent(root.Allocated, t.total) / 100,
			"qstate":       queueState(root),
			"numNodes":     o.Load.Nodes, "numContainers": o.Load.Containers, "totalNodeCapacity": megabytes(t.total),
			"usedNodeCapacity":       megabytes(root.Allocated),
			"availNodeCapacity":      max(0, megabytes(t.total)-megabytes(root.Allocated)),
			"minQueueMemoryCapacity": 1, "maxQueueMemoryCapacity": megabytes(t.largest), // the bounds of one container
		}
	default:
		info = object{"type": "fairScheduler", "rootQueue": t.fair(root)}
	}
	return object{"scheduler": object{"schedulerInfo": info}}, nil
}

// health is neutral. Hadoop's describes the latest of its periodic passes, and Bobbin schedules at each change.
func health() object {
	var operations, details []object
	for _, name := range []string{"allocation", "release", "preemption", "reservation"} {
		operations = append(operations, object{"operation": "last-" + name, "nodeId": "N/A", "containerId": "N/A", "queue": "N/A"})
	}
	for _, name := range []string{"releases", "allocations", "reservations"} {
		details = append(details, object{"operation": name, "count": 0, "resources": amount(nil)})
	}
	return object{"lastrun": time.Now().UnixMilli(), "operationsInfo": operations, "lastRunDetails": details}
}

// largestNode returns the most memory and the most CPU of any node that takes work.
func largestNode(nodes []*pb.NodeReport) *pb.Resource {
	most := &pb.Resource{}
	for _, n := range nodes {
		if n.State == pb.NodeState_NODE_STATE_RUNNING {
			most.MemoryBytes = max(most.MemoryBytes, n.Capacity.GetMemoryBytes())
			most.Millicores = max(most.Millicores, n.Capacity.GetMillicores())
		}
	}
	return most
}

type tree struct {
	Schedule
	children       map[string][]*pb.QueueReport
	holders        map[string][]Holder
	total, largest *pb.Resource
}

// unlimited is how Hadoop shows a count that has no limit.
const unlimited = math.MaxInt32

func or[T any](setting *T, otherwise T) T { return *cmp.Or(setting, &otherwise) }

// maxApps returns the least of the limits of a queue and those above it.
func (t tree) maxApps(path string) int {
	dot := strings.LastIndexByte(path, '.')
	if dot < 0 {
		return or(t.Settings[path].MaxApps, queues.DefaultMaxApps)
	}
	return min(or(t.Settings[path].MaxApps, unlimited), t.maxApps(path[:dot]))
}

// masters returns what the masters of a leaf hold, and their limit, given the leaf's share.
func (t tree) masters(q *pb.QueueReport, share *pb.Resource) (used, limit *pb.Resource) {
	if !q.Leaf {
		return nil, nil
	}
	for _, h := range t.holders[q.Name] {
		used = plus(used, h.Master)
	}
	part := or(t.Settings[q.Name].MaxMasterPercent, queues.DefaultMasterPercent) / 100
	return used, &pb.Resource{
		MemoryBytes: int64(part * float64(share.GetMemoryBytes())), Millicores: int64(part * float64(share.GetMillicores())),
	}
}

// users sums the applications in a leaf by user.
func (t tree) users(q *pb.QueueReport) []object {
	byUser := map[string][]Holder{}
	for _, h := range t.holders[q.Name] {
		if h.User != "" {
			byUser[h.User] = append(byUser[h.User], h)
		}
	}
	users := []object{}
	for _, name := range slices.Sorted(maps.Keys(byUser)) {
		var used, masters *pb.Resource
		active := 0
		for _, h := range byUser[name] {
			used, masters = plus(used, h.Allocated), plus(masters, h.Master)
			if h.Active {
				active++
			}
		}
		users = append(users, object{
			"username": name, "resourcesUsed": amount(used), "AMResourceUsed": amount(masters),
			"numActiveApplications": active, "numPendingApplications": len(byUser[name]) - active,
		})
	}
	return users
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
	settings := t.Settings[q.Name]
	capacities := object{
		"capacity": percent(guarantee, parent), "absoluteCapacity": percent(guarantee, t.total),
		"usedCapacity": percent(q.Allocated, guarantee), "absoluteUsedCapacity": percent(q.Allocated, t.total),
		"maxCapacity": percent(q.Maximum, parentMaximum), "absoluteMaxCapacity": percent(q.Maximum, t.total),
	}
	info := object{
		"queueName": q.Name[dot+1:], "queuePath": q.Name, "state": queueState(q), "resourcesUsed": amount(q.Allocated),
		"usedResources":   fmt.Sprintf("<memory:%d, vCores:%d>", megabytes(q.Allocated), cores(q.Allocated)),
		"numApplications": q.RunningApplications + q.WaitingApplications, "maxParallelApps": or(settings.MaxRunningApps, unlimited),
		"allocatedContainers": q.Containers, "pendingContainers": q.PendingContainers,
		"reservedContainers": t.reservedIn(q.Name).Containers, "nodeLabels": append([]string{}, settings.Labels...),
		"minEffectiveCapacity": amount(guarantee), "maxEffectiveCapacity": amount(q.Maximum), "maximumAllocation": amount(t.largest),
		"capacities": object{"queueCapacitiesByPartition": []object{capacities}},
	}
	maps.Copy(info, capacities)
	capacities["partitionName"] = "" // The one partition stands for the nodes of all labels.
	if q.Leaf {
		masters, masterLimit := t.masters(q, guarantee)
		maps.Copy(info, object{
			"type": "capacitySchedulerLeafQueueInfo", "numContainers": q.Containers, "users": object{"user": t.users(q)},
			"numActiveApplications": q.RunningApplications, "numPendingApplications": q.WaitingApplications,
			"maxApplications": t.maxApps(q.Name), "maxApplicationsPerUser": t.maxApps(q.Name),
			"maxActiveApplications":        or(settings.MaxRunningApps, unlimited),
			"maxActiveApplicationsPerUser": or(settings.MaxRunningAppsPerUser, unlimited),
			"userLimit":                    int(or(settings.MinUserLimitPercent, 100)),
			"userLimitFactor":              or(settings.UserLimitFactor, -1),
			"usedAMResource":               amount(masters), "AMResourceLimit": amount(masterLimit),
			"defaultPriority": 0, "maxApplicationLifetime": -1, "defaultApplicationLifetime": -1,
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
	settings, reserved := t.Settings[q.Name], t.reservedIn(q.Name)
	masters, masterLimit := t.masters(q, q.Share)
	policy := string(cmp.Or(settings.Policy, queues.PolicyFair))
	if settings.Policy == queues.PolicyDRF || settings.Policy == queues.PolicyFIFO {
		policy = strings.ToUpper(policy) // as Hadoop spells them
	}
	info := object{
		"queueName": q.Name, "minResources": amount(q.Guarantee),
		"maxResources": amount(q.Maximum), "usedResources": amount(q.Allocated),
		"demandResources": amount(q.Demand), "fairResources": amount(q.Share),
		"steadyFairResources": amount(q.SteadyShare),
		"clusterResources":    amount(t.total), "allocatedContainers": q.Containers,
		"pendingContainers": q.PendingContainers, "reservedContainers": reserved.Containers,
		"reservedResources": amount(reserved.Resource), "maxContainerAllocation": amount(t.largest),
		"amUsedResources": amount(masters), "amMaxResources": amount(masterLimit),
		"maxApps": or(settings.MaxRunningApps, unlimited), "schedulingPolicy": policy, "preemptable": or(settings.Preemptable, true),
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
