package containers

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/nodeagent/tracker"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// endsBudget bounds the bytes that ended containers take in one status. A long
// application leaves any number of them, and a message has a limit.
const endsBudget = rpc.MaxRequest / 2

// newsDelay is how long news that nothing waits for is held back. It lets one heartbeat say that a
// container was accepted and started, and for a very short one that it ended too.
const newsDelay = 40 * time.Millisecond

// reportSoon has the ResourceManager hear of changes within newsDelay. The manager's lock is held.
func (m *Manager) reportSoon() {
	if m.newsDue == nil {
		m.newsDue = time.AfterFunc(newsDelay, func() { signal(m.changed) })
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

// Problem says why the node should get no new work, if it should not.
func (m *Manager) Problem() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.describeProblem()
}

func (m *Manager) describeProblem() string {
	if m.closing {
		return "it is shutting down"
	}
	return m.problem
}

// Status returns what the node holds. The ended containers that were reported before come
// latest first, as far as they fit.
func (m *Manager) Status(scope tracker.Scope) *pb.NodeStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.newsDue != nil {
		m.newsDue.Stop()
		m.newsDue = nil
	}
	status := &pb.NodeStatus{Problem: m.describeProblem()}
	var earlier []*Container
	for _, app := range m.apps {
		if app.gone != nil {
			continue
		}
		status.Applications = append(status.Applications, app.id.String())
		if scope < tracker.Everything {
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
		if scope > tracker.News || c.told != c.status.GetState() {
			status.Containers, c.told = append(status.Containers, c.status), c.status.GetState()
		}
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
	if proto.Size(status) > endsBudget/2 { // Not all may have fitted.
		signal(m.changed)
	}
}

func (m *Manager) report(ended *pb.ContainerStatus) {
	m.outbox[ended.GetId()] = ended
	signal(m.changed)
}
