package containers

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// endsBudget bounds the bytes that ended containers take in one status. A long
// application leaves any number of them, and a message has a limit.
const endsBudget = rpc.MaxRequest / 2

// announceDelay lets one heartbeat say that a container was accepted and started,
// and for a very short one that it ended too. An end is never held back.
const announceDelay = 40 * time.Millisecond

func (c *Container) announce() {
	select {
	case <-c.ended:
	default:
		signal(c.m.changed)
	}
}

// Changed receives after a change that the ResourceManager should hear of at once.
func (m *Manager) Changed() <-chan struct{} { return m.changed }

// SetProblem says why the node should get no new work, or with "" that it may.
// It reports whether that is news.
func (m *Manager) SetProblem(problem string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.problem == problem {
		return false
	}
	m.problem = problem
	signal(m.changed)
	return true
}

// Status returns what the node holds. With everything, it adds the ended containers
// that were reported before, the latest first, as far as they fit.
func (m *Manager) Status(everything bool) *pb.NodeStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := &pb.NodeStatus{Problem: m.problem}
	if m.closing {
		status.Problem = "it is shutting down"
	}
	var earlier []*Container
	for _, app := range m.apps {
		if app.gone != nil {
			continue
		}
		status.Applications = append(status.Applications, app.id.String())
		if !everything {
			continue
		}
		for _, c := range app.containers {
			if m.live[c.id] == nil && m.outbox[c.name] == nil {
				earlier = append(earlier, c)
			}
		}
	}
	// Applications with logs still to upload count too: a node that is being
	// decommissioned stays in the cluster for as long as it lists an application.
	if _, unsent := m.config.Uploader.Waiting(); len(unsent) > 0 {
		status.Applications = slices.Compact(slices.Sorted(slices.Values(append(status.Applications, unsent...))))
	}
	ends := slices.Collect(maps.Values(m.outbox))
	slices.SortFunc(earlier, latestFirst)
	for _, c := range earlier {
		ends = append(ends, c.status)
	}
	budget := endsBudget
	for _, ended := range ends {
		budget -= proto.Size(ended)
		if budget < 0 {
			break
		}
		status.Containers = append(status.Containers, ended)
	}
	for _, c := range m.live {
		status.Containers = append(status.Containers, c.status)
	}
	return status
}

// Delivered says that the ResourceManager has taken in status.
func (m *Manager) Delivered(status *pb.NodeStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.delivered = time.Now()
	for _, c := range status.GetContainers() {
		if c.GetState() == pb.ContainerState_CONTAINER_STATE_ENDED {
			delete(m.outbox, c.GetId())
		}
	}
	if len(m.outbox) > 0 {
		signal(m.changed)
	}
}

func (m *Manager) report(ended *pb.ContainerStatus) {
	m.outbox[ended.GetId()] = ended
	signal(m.changed)
}
