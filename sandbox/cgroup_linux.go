package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/containerd/cgroups/v3/cgroup2/stats"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// create makes the group of the container in dir, and returns its path. Only
// the payload goes there: init has to survive the group's OOM kill.
func (t *cgroupTree) create(dir string, spec *specs.LinuxResources) (string, error) {
	res := cgroup2.ToResources(spec)
	if res.Memory == nil {
		res.Memory = &cgroup2.Memory{}
	}
	res.Memory.OOMGroup = new(true)
	if !t.swap {
		res.Memory.Swap = nil
	}
	if res.CPU != nil && spec.CPU.Shares != nil {
		// The library's conversion is not linear, and shares must keep their ratio.
		const weightPerCore, maxWeight = 100, 10000
		weight := (*spec.CPU.Shares*weightPerCore + sharesPerCore/2) / sharesPerCore
		res.CPU.Weight = new(min(max(weight, 1), maxWeight))
	}
	if !t.has(LayerCPU) {
		res.CPU = nil
	}
	if !t.has(LayerPids) {
		res.Pids = nil
	}
	if !t.has(LayerIO) {
		res.IO = nil
	}

	path := filepath.Join(t.path, fmt.Sprintf("%.100s-%s", filepath.Base(dir), digest(dir)))
	// A group of this name is a dead container's, whose counters must not count.
	if _, err := releaseCgroup(path); err != nil {
		return "", err
	}
	if err := os.Mkdir(path, 0o755); err != nil {
		return "", err
	}
	group, err := loadCgroup(path)
	if err == nil {
		err = group.Update(res)
	}
	if err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	return path, nil
}

func loadCgroup(path string) (*cgroup2.Manager, error) {
	return cgroup2.Load("/"+filepath.Base(path), cgroup2.WithMountpoint(filepath.Dir(path)))
}

func readCgroup(path string) (*counters, error) {
	group, err := loadCgroup(path)
	if err != nil {
		return nil, err
	}
	m, err := group.StatFiltered(cgroup2.StatCPU | cgroup2.StatMemory | cgroup2.StatMemoryEvents | cgroup2.StatPids | cgroup2.StatIO)
	if err != nil {
		return nil, err
	}
	// The library reads a missing file as zero.
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	micros := func(n uint64) time.Duration { return time.Duration(n) * time.Microsecond }
	stalled := func(psi *stats.PSIStats) time.Duration { return micros(psi.GetSome().GetTotal()) }
	forks, _ := os.ReadFile(filepath.Join(path, "pids.events")) // Missing with its controller.
	return &counters{
		Usage: Usage{
			CPU:        micros(m.GetCPU().GetUsageUsec()),
			Throttled:  micros(m.GetCPU().GetThrottledUsec()),
			Memory:     resource.Bytes(m.GetMemory().GetUsage()),
			PeakMemory: resource.Bytes(m.GetMemory().GetMaxUsage()),
			Pids:       int64(m.GetPids().GetCurrent()),
			OOMKills:   int64(m.GetMemoryEvents().GetOomKill()),
			Pressure: Pressure{
				CPU: stalled(m.GetCPU().GetPSI()), Memory: stalled(m.GetMemory().GetPSI()), IO: stalled(m.GetIo().GetPSI()),
			},
		},
		MemoryRefused: m.GetMemoryEvents().GetOom() > 0,
		ForksRefused:  len(forks) > 0 && !bytes.HasPrefix(forks, []byte("max 0\n")),
	}, nil
}

// releaseCgroup empties a group and removes it. The counters are its last, or
// nil if it was gone already.
func releaseCgroup(path string) (*counters, error) {
	events, err := unix.Open(filepath.Join(path, "cgroup.events"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("open cgroup %s: %w", path, err)
	}
	defer unix.Close(events)
	group, err := loadCgroup(path)
	if err != nil {
		return nil, err
	}
	buf := make([]byte, 256)
	for deadline := time.Now().Add(answerTimeout); time.Now().Before(deadline); {
		if n, err := unix.Pread(events, buf, 0); err != nil || !bytes.Contains(buf[:n], []byte("populated 1")) {
			break
		}
		// Init leaves a group empty, unless it was killed itself.
		if err := group.Kill(); err != nil {
			return nil, err
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(events), Events: unix.POLLPRI}}, 100) // The loop looks again.
	}
	final, err := readCgroup(path)
	return final, errors.Join(err, os.Remove(path))
}

// diskOf finds the whole disk that holds path, or will once path is created.
func diskOf(path string) (disk specs.LinuxBlockIODevice, err error) {
	var st unix.Stat_t
	for unix.Stat(path, &st) != nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	device := fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(st.Dev), unix.Minor(st.Dev))
	if _, err := os.Stat(device + "/partition"); err == nil {
		device += "/.."
	}
	number, err := os.ReadFile(device + "/dev")
	if err != nil {
		return disk, fmt.Errorf("%s is not on one block device: move the node's data, or set no limits", path)
	}
	_, err = fmt.Sscanf(strings.TrimSpace(string(number)), "%d:%d", &disk.Major, &disk.Minor)
	return disk, err
}
