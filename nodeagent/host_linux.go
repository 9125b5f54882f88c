package nodeagent

import (
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// hostMemory is the machine's memory, or the limit of a cgroup around the agent.
func hostMemory() (resource.Bytes, error) {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return 0, err
	}
	memory := resource.Bytes(info.Totalram) * resource.Bytes(info.Unit)
	groups, _ := os.ReadFile("/proc/self/cgroup") // Without it there is no limit to find.
	for line := range strings.Lines(string(groups)) {
		var mount, file string
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		switch controllers {
		case "":
			mount, file = "/sys/fs/cgroup", "memory.max"
		case "memory":
			mount, file = "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
		default:
			continue
		}
		for dir := path.Join(mount, group); strings.HasPrefix(dir, mount); dir = path.Dir(dir) {
			text, _ := os.ReadFile(path.Join(dir, file))
			if limit, err := resource.ParseBytes(strings.TrimSpace(string(text))); err == nil {
				memory = min(memory, limit)
			}
		}
	}
	return memory, nil
}
