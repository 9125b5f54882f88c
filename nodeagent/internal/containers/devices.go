package containers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/internal/protocol"
)

// gpuResource is the named resource whose holders get CUDA_VISIBLE_DEVICES.
const gpuResource = "gpu"

// Devices are as in the node's config.
type Devices struct{ Files, Shared []string }

// assignDevices picks a file that no live container has for each unit that the container holds.
// It needs no record: the next agent reads the files of a running container from its sandbox.
func (c *Container) assignDevices(context.Context) error {
	if !protocol.RunsNative(c.launch) {
		return nil
	}
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	var assigned []string
	for _, name := range slices.Sorted(maps.Keys(c.size.Named)) {
		devices, mapped := c.m.config.Devices[name]
		count := c.size.Named[name]
		if !mapped || count == 0 {
			continue
		}
		free := slices.DeleteFunc(slices.Clone(devices.Files), c.m.deviceInUse)
		if int64(len(free)) < count {
			return fmt.Errorf("node %s has %d free devices of %s, and %d are needed: containers that started "+
				"before its config changed hold the others", c.m.config.Node, len(free), name, count)
		}
		assigned = slices.Concat(assigned, free[:count], devices.Shared)
	}
	slices.Sort(assigned)
	c.devices = slices.Compact(assigned)
	return nil
}

func (m *Manager) deviceInUse(path string) bool {
	for _, c := range m.live {
		if slices.Contains(c.devices, path) {
			return true
		}
	}
	return false
}

func (c *Container) deviceVariables() (env []string) {
	var own, gpus []string
	for _, name := range slices.Sorted(maps.Keys(c.m.config.Devices)) {
		for _, path := range c.m.config.Devices[name].Files {
			if !slices.Contains(c.devices, path) {
				continue
			}
			own = append(own, path)
			if name == gpuResource {
				// CUDA numbers the devices that it can open from 0, whatever their numbers on the host.
				gpus = append(gpus, strconv.Itoa(len(gpus)))
			}
		}
	}
	if own != nil {
		env = append(env, "BOBBIN_DEVICES="+strings.Join(own, ","))
	}
	if gpus != nil {
		env = append(env, "CUDA_VISIBLE_DEVICES="+strings.Join(gpus, ","))
	}
	return env
}
