package containers

import (
	"context"
	"errors"
	"time"

	"github.com/bobbin-run/bobbin/internal/observe"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// outOfTouch is the silence of the ResourceManager after which a node is not ready.
const outOfTouch = 15 * time.Second

// Ready says why the node would get no new work. The cause of ill health is left
// out, since anyone may ask.
func (m *Manager) Ready(context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.closing:
		return errors.New("it is shutting down")
	case m.problem != "":
		return errors.New("it is unhealthy; `bobbin node status` says why")
	case time.Since(m.delivered) > outOfTouch:
		return errors.New("it is out of touch with the ResourceManager")
	}
	return nil
}

// Measure takes the node's metrics.
func (m *Manager) Measure(ctx context.Context, scrape *observe.Scrape) error {
	ready := 0.0
	if m.Ready(ctx) == nil {
		ready = 1
	}
	scrape.Gauge("node_ready", "1 while the node is healthy and in touch with the ResourceManager.", ready)
	waiting, _ := m.config.Uploader.Waiting()
	scrape.Gauge("node_logs_waiting", "Containers whose logs are not yet in the history.", float64(waiting))

	m.mu.Lock()
	defer m.mu.Unlock()
	var allocated pb.Resource
	var memory, localizing float64
	cpu := m.endedCPU
	for _, c := range m.live {
		allocated.MemoryBytes += int64(c.size.Memory)
		allocated.Millicores += int64(c.size.CPU)
		memory += float64(c.status.GetUsage().GetMemoryBytes())
		cpu += c.status.GetUsage().GetCpuSeconds()
		if c.status.GetState() == pb.ContainerState_CONTAINER_STATE_LOCALIZING {
			localizing++
		}
	}
	scrape.Amount("node_capacity", "that the node offers.", protocol.ToProto(m.config.Capacity))
	scrape.Amount("node_allocated", "allocated to its containers.", &allocated)
	scrape.Gauge("node_used_memory_bytes", "Memory that its containers really use.", memory)
	scrape.Counter("node_used_cpu_seconds", "CPU time that its containers have used.", cpu)
	scrape.Gauge("node_containers", "Containers on the node.", localizing, "state", "localizing")
	scrape.Gauge("node_containers", "Containers on the node.", float64(len(m.live))-localizing, "state", "running")
	scrape.Exits("node_containers_ended", m.exits)
	return nil
}
