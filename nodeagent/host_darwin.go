package nodeagent

import (
	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/resource"
)

func hostMemory() (resource.Bytes, error) {
	size, err := unix.SysctlUint64("hw.memsize")
	return resource.Bytes(size), err
}
