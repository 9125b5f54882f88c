// Package sandbox runs one payload, native or wasm, under one OCI spec. It
// knows nothing of clusters, applications or users.
//
// A container lives in a folder of its own and starts as a small init, which is
// the calling binary executed again. Importing this package is all that a
// binary, or a test, needs for that. The init is detached, so a container
// outlives the agent that started it, and the next agent can adopt it.
//
//	rt, err := sandbox.Open(sandbox.Config{Isolation: sandbox.Auto})
//	spec, err := rt.Spec(dir, sandbox.Task{Payload: sandbox.Native("date"), Memory: 64 << 20})
//	c, err := rt.Start(dir, spec, sandbox.Options{Timeout: time.Minute})
//	exit, err := c.Wait(ctx)
//	err = c.Remove()
package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// Isolation says what enforces a container's memory and CPU. The other layers
// apply under either, wherever the host allows them.
type Isolation string

const (
	// Cgroup leaves the limits to the kernel's cgroup v2 controllers. Asked for
	// by name, it also refuses native programs that the host cannot confine.
	Cgroup Isolation = "cgroup"
	// Monitor touches no cgroup. It polls memory, and cannot cap CPU.
	Monitor Isolation = "monitor"
	// Auto is Cgroup where the host allows it, and Monitor elsewhere.
	Auto Isolation = "auto"
)

// Config is what holds for all containers of a Runtime.
type Config struct {
	// Isolation is Cgroup if empty.
	Isolation Isolation
	// Name tells this runtime's cgroup from others on the host, and lets it be
	// found again after a restart. The agent's data folder is a good one.
	Name string
	// CgroupPath is a delegated cgroup's folder, below which the containers go.
	// If empty, one is found from the process's own cgroup.
	CgroupPath string
	// Reserve is the memory that the containers together must leave to the
	// agent. If zero, it is an eighth of what there is, at most 512 MiB.
	Reserve resource.Bytes
	// Burst lets every container use idle CPU beyond its share.
	Burst bool
	// IO bounds each container's use of the disk that holds its folder.
	IO IOLimits
	// SystemFolders are shown to containers, read-only, beside the usual ones.
	SystemFolders []string
	// Tethered kills the containers when this process closes the runtime or
	// dies. It is for an agent that no other will succeed.
	Tethered bool
	// Wasmtime is the path of the second engine's runner, if there is one. See [FindWasmtime].
	Wasmtime string
}

// IOLimits are rates per second. Zero is no limit.
type IOLimits struct {
	Read     resource.Bytes `yaml:"read,omitempty"`
	Write    resource.Bytes `yaml:"write,omitempty"`
	ReadOps  uint64         `yaml:"read_ops,omitempty"`
	WriteOps uint64         `yaml:"write_ops,omitempty"`
}

// A Runtime starts containers. Its methods may be called concurrently.
type Runtime struct {
	config Config
	host   host
	runner runner
	// folders are the host's folders that native programs see. This binary sees only libraries.
	folders, libraries []string
	// cgroups is nil under Monitor, and noCgroups then says why.
	cgroups   *cgroupTree
	noCgroups error
	idleTime  time.Duration

	mu         sync.Mutex
	containers map[*Container]struct{} // those being watched; nil once closed
	idle       []*idleInit
	watchers   sync.WaitGroup
}

// Open finds out what the host allows, and prepares the containers' cgroup.
// That may move the calling process into a leaf of its own cgroup.
func Open(config Config) (*Runtime, error) {
	r := &Runtime{
		config: config, idleTime: idleTime, containers: map[*Container]struct{}{},
		folders: systemFolders(), libraries: libraryFolders(),
	}
	for _, folder := range config.SystemFolders {
		folder = filepath.Clean(folder)
		if !filepath.IsAbs(folder) || folder == "/" {
			return nil, fmt.Errorf("system folder %q: give an absolute path other than /", folder)
		}
		if _, err := os.Stat(folder); err != nil {
			return nil, fmt.Errorf("system folder: %w", err)
		}
		if !slices.Contains(r.folders, folder) {
			r.folders = append(r.folders, folder)
		}
	}
	var err error
	if r.host, err = inspectHost(); err != nil {
		return nil, err
	}
	r.runner = r.host.inspectRunner(config.Wasmtime)
	switch config.Isolation {
	case "", Cgroup:
		r.config.Isolation = Cgroup
		if r.cgroups, err = openCgroups(config); err != nil {
			return nil, fmt.Errorf("isolation cgroup: %w; `bobbin doctor` says how to get it, or set isolation to monitor or auto", err)
		}
	case Auto:
		r.cgroups, r.noCgroups = openCgroups(config)
	case Monitor:
		r.noCgroups = errMonitor
	default:
		return nil, fmt.Errorf("unknown isolation %q: use cgroup, monitor or auto", config.Isolation)
	}
	return r, nil
}

// Isolation is what the runtime got: Cgroup or Monitor.
func (r *Runtime) Isolation() Isolation {
	if r.cgroups != nil {
		return Cgroup
	}
	return Monitor
}

// Close lets go of the containers that still run, for a later Adopt; their Wait
// returns ErrDetached. If none does, or if they are Tethered and so killed, no
// cgroup is left behind.
func (r *Runtime) Close() error {
	r.mu.Lock()
	containers := r.containers
	r.containers = nil
	for _, idle := range r.idle {
		if idle.expiry.Stop() {
			idle.expiry.Reset(0)
		}
	}
	r.mu.Unlock()
	if containers == nil {
		return nil
	}
	for c := range containers {
		if r.config.Tethered {
			c.Kill()
		} else {
			c.detach()
		}
	}
	r.watchers.Wait()
	if r.cgroups == nil {
		return nil
	}
	return r.cgroups.close()
}
