package nodeagent

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// HostResources returns the memory and cores that a node offers unless its
// config says otherwise. A reserve of zero is an eighth of the memory, at most 4 GiB.
func HostResources(reserve resource.Bytes) (resource.Resource, error) {
	memory, err := hostMemory()
	if err != nil {
		return resource.Resource{}, fmt.Errorf("measure the host's memory: %w; set resources.memory", err)
	}
	reserve = cmp.Or(reserve, min(memory/8, 4*resource.GiB))
	if reserve >= memory {
		return resource.Resource{}, fmt.Errorf("a reserve of %v leaves nothing of the host's %v", reserve, memory)
	}
	return resource.Resource{
		Memory: (memory - reserve) / resource.MiB * resource.MiB,
		// Unlike NumCPU, this heeds the quota of a cgroup that the agent runs in.
		CPU: resource.CPU(runtime.GOMAXPROCS(0)) * resource.Core,
	}, nil
}
