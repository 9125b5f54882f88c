package protocol

import (
	"errors"
	"runtime"
	"slices"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Feature levels say what a node can do for its containers. While a cluster is being upgraded, an
// application that needs a level gets no container on a node below it.
const (
	// LevelSecrets is the first at which a node delivers secrets.
	LevelSecrets = 1
	// LevelArchives is the first at which a node shows a launch's archives, and heeds a module's engine.
	LevelArchives = 2
	// LevelLeases is the first at which a node runs the containers of a lease in turn.
	LevelLeases = 3
	// LevelMounts is the first at which a node mounts images and granted paths, and makes the [OutputFolder].
	LevelMounts = 4
	// FeatureLevel is this build's. Raise it in a release whose masters need something new of
	// nodes or of their built-in workers.
	FeatureLevel = 4
)

// Platform is the trait of the nodes that can run this build's machine code.
const Platform = runtime.GOOS + "/" + runtime.GOARCH

// CheckTraits says what is wrong with a node's traits or an application's needs, if anything.
func CheckTraits(traits []string) error {
	if len(traits) > 16 || slices.ContainsFunc(traits, func(t string) bool { return t == "" || len(t) > 64 }) {
		return errors.New("there may be up to 16 traits, of 1 to 64 bytes each")
	}
	return nil
}

// Need keeps an application to the nodes that have a trait, unless that is empty.
func Need(s *pb.Submission, trait string) {
	if trait != "" && !slices.Contains(s.GetNeeds(), trait) {
		s.Needs = append(s.Needs, trait)
	}
}

// AddNeeds keeps an application to the nodes that understand one of its launches, and have the engine that it names.
func AddNeeds(s *pb.Submission, l *pb.Launch) {
	namesEngine := false
	for _, module := range l.GetModules() {
		namesEngine = namesEngine || module.GetEngine() != ""
		if module.GetEngine() == Wasmtime {
			Need(s, Wasmtime)
		}
	}
	if namesEngine || len(l.GetArchives()) > 0 {
		s.MinFeatureLevel = max(s.GetMinFeatureLevel(), LevelArchives)
	}
	if l.GetImage() != nil || HasMounts(l) || slices.Contains(l.GetOutputs(), OutputFolder) {
		s.MinFeatureLevel = max(s.GetMinFeatureLevel(), LevelMounts)
	}
}

// InCluster reports whether a node in the given state may hold containers.
func InCluster(state pb.NodeState) bool {
	switch state {
	case pb.NodeState_NODE_STATE_DECOMMISSIONED, pb.NodeState_NODE_STATE_LOST, pb.NodeState_NODE_STATE_SHUTDOWN:
		return false
	default:
		return true
	}
}
