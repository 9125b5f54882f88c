package yarnrest

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func metrics(o Overview) object {
	nodes := map[string]int{}
	for _, n := range o.Nodes {
		nodes[nodeState(n)]++
	}
	total, allocated, reserved := o.Load.Capacity, o.Load.Allocated, o.reservedIn("root")
	used := &pb.Resource{MemoryBytes: o.Load.Used.GetMemoryBytes(), Millicores: o.Load.Used.GetMillicores()}
	return object{"clusterMetrics": object{
		"appsSubmitted": o.Submitted, "appsPending": o.Load.WaitingApplications,
		"appsRunning":   o.Load.RunningApplications,
		"appsCompleted": o.Ended[pb.ApplicationState_APPLICATION_STATE_FINISHED],
		"appsFailed":    o.Ended[pb.ApplicationState_APPLICATION_STATE_FAILED],
		"appsKilled":    o.Ended[pb.ApplicationState_APPLICATION_STATE_KILLED],

		"totalMB": megabytes(total), "allocatedMB": megabytes(allocated),
		"availableMB":       max(0, megabytes(total)-megabytes(allocated)),
		"totalVirtualCores": cores(total), "allocatedVirtualCores": cores(allocated),
		"availableVirtualCores": max(0, cores(total)-cores(allocated)),
		"pendingMB":             megabytes(pending(o.Queues[0])), "pendingVirtualCores": cores(pending(o.Queues[0])),
		"containersAllocated": o.Load.Containers, "containersPending": o.Queues[0].PendingContainers,
		"reservedMB": megabytes(reserved.Resource), "reservedVirtualCores": cores(reserved.Resource),
		"containersReserved": reserved.Containers,

		"utilizedMB": megabytes(used), "utilizedVirtualCores": cores(used),
		"utilizedMBPercent":           100 * used.MemoryBytes / max(1, total.GetMemoryBytes()),
		"utilizedVirtualCoresPercent": 100 * used.Millicores / max(1, total.GetMillicores()),

		"totalUsedResourcesAcrossPartition": amount(allocated), "totalClusterResourcesAcrossPartition": amount(total),
		"totalReservedResourcesAcrossPartition":   amount(reserved.Resource),
		"totalAllocatedContainersAcrossPartition": o.Load.Containers, "crossPartitionMetricsAvailable": true,

		// Bobbin does not measure these.
		"rmSchedulerBusyPercent": -1, "rmEventQueueSize": 0, "schedulerEventQueueSize": 0, "containerAssignedPerSecond": 0,

		"totalNodes": len(o.Nodes), "activeNodes": nodes["RUNNING"],
		"unhealthyNodes": nodes["UNHEALTHY"], "lostNodes": nodes["LOST"],
		"decommissioningNodes": nodes["DECOMMISSIONING"], "decommissionedNodes": nodes["DECOMMISSIONED"],
		"shutdownNodes": nodes["SHUTDOWN"], "rebootedNodes": nodes["REBOOTED"],
	}}
}

// nodeState is in YARN's terms, where a healthy node that takes no new containers is decommissioning.
func nodeState(n *pb.NodeReport) string {
	switch n.State {
	case pb.NodeState_NODE_STATE_CORDONED, pb.NodeState_NODE_STATE_DRAINING, pb.NodeState_NODE_STATE_DRAINED:
		return "DECOMMISSIONING"
	default:
		return strings.TrimPrefix(n.State.String(), "NODE_STATE_")
	}
}

func node(n *pb.NodeReport) object {
	address, _ := rpc.ParseAddress(n.Address)
	available := &pb.Resource{}
	if n.State == pb.NodeState_NODE_STATE_RUNNING {
		available.MemoryBytes = max(0, megabytes(n.Capacity)-megabytes(n.Allocated)) << 20
		available.Millicores = max(0, cores(n.Capacity)-cores(n.Allocated)) * 1000
	}
	return object{
		"id": n.Name, "nodeHostName": n.Name, "nodeHTTPAddress": address, "nodeLabels": strings.Fields(n.Label),
		"rack": "/" + cmp.Or(strings.TrimPrefix(n.Rack, "/"), "default-rack"), "state": nodeState(n), "version": n.Version,
		"healthReport": n.Diagnostics, "lastHealthUpdate": millis(n.LastHeartbeat), "numContainers": n.Containers,
		"usedMemoryMB": megabytes(n.Allocated), "availMemoryMB": megabytes(available),
		"usedVirtualCores": cores(n.Allocated), "availableVirtualCores": cores(available),
		"totalResource": amount(n.Capacity), "usedResource": amount(n.Allocated), "availableResource": amount(available),
		"resourceUtilization": object{
			"aggregatedContainersPhysicalMemoryMB": n.Used.GetMemoryBytes() >> 20,
			"containersCPUUsage":                   float64(n.Used.GetMillicores()) / 1000,
			// Nodes report only what their containers use, and no virtual memory.
			"nodePhysicalMemoryMB": 0, "nodeVirtualMemoryMB": 0, "nodeCPUUsage": 0, "aggregatedContainersVirtualMemoryMB": 0,
		},
		// Bobbin has no opportunistic containers.
		"numRunningOpportContainers": 0, "usedMemoryOpportGB": 0, "usedVirtualCoresOpport": 0, "numQueuedContainers": 0,
	}
}

func (s routes) nodes(r *http.Request) (any, error) {
	states := words(r, "states")
	for _, name := range states {
		if pb.NodeState_value["NODE_STATE_"+name] == 0 && name != "NEW" && name != "REBOOTED" {
			return nil, badRequest("%.40q is not one of RUNNING, UNHEALTHY, DECOMMISSIONING, DECOMMISSIONED, LOST and SHUTDOWN",
				name)
		}
	}
	o, err := s.Overview(r.Context())
	list := []object{}
	for _, n := range o.Nodes {
		if len(states) == 0 || slices.Contains(states, nodeState(n)) {
			list = append(list, node(n))
		}
	}
	return object{"nodes": object{"node": list}}, err
}

func (s routes) node(r *http.Request) (any, error) {
	o, err := s.Overview(r.Context())
	for _, n := range o.Nodes {
		if n.Name == r.PathValue("id") {
			return object{"node": node(n)}, nil
		}
	}
	return nil, cmp.Or(err, rpc.Errorf(connect.CodeNotFound, "there is no node %.80q", r.PathValue("id")))
}
