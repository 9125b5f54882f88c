package protocol

import pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"

// Feature levels say what a node can do for its containers. While a cluster is being upgraded, an
// application that needs a level gets no container on a node below it.
const (
	// LevelSecrets is the first at which a node delivers secrets.
	LevelSecrets = 1
	// FeatureLevel is this build's. Raise it in a release whose masters need something new of
	// nodes or of their built-in workers.
	FeatureLevel = 1
)

// InCluster reports whether a node in the given state may hold containers.
func InCluster(state pb.NodeState) bool {
	switch state {
	case pb.NodeState_NODE_STATE_DECOMMISSIONED, pb.NodeState_NODE_STATE_LOST, pb.NodeState_NODE_STATE_SHUTDOWN:
		return false
	default:
		return true
	}
}
