package containers

import (
	"context"
	"fmt"
	"net"

	"google.golang.org/protobuf/proto"
)

// assignPorts picks ports that the kernel finds free, and that no live container
// was given: one that has not bound its port yet still has a claim to it.
func (c *Container) assignPorts(context.Context) error {
	for _, name := range c.launch.GetPorts() {
		for claimed := false; !claimed; {
			listener, err := net.Listen("tcp", ":0")
			if err != nil {
				return fmt.Errorf("find a free port for %s: %w", name, err)
			}
			defer listener.Close() // While it is open, the kernel cannot offer the same port again.
			claimed = c.claimPort(name, int32(listener.Addr().(*net.TCPAddr).Port))
		}
	}
	return nil
}

func (c *Container) claimPort(name string, port int32) bool {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	for _, other := range c.m.live {
		for _, taken := range other.status.GetPorts() {
			if taken == port {
				return false
			}
		}
	}
	c.status = proto.CloneOf(c.status)
	if c.status.Ports == nil {
		c.status.Ports = map[string]int32{}
	}
	c.status.Ports[name] = port
	return true
}
