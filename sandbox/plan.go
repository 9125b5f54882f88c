package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// plan fits a spec to this host. Of the spec it takes the process's arguments,
// environment, directory and user, the root, bind mounts and masked paths, the host name, whether there
// is a network namespace, and the resources. The other layers are not optional.
func (r *Runtime) plan(spec *specs.Spec, options Options) (*pid1.Plan, error) {
	if spec.Process == nil || len(spec.Process.Args) == 0 || spec.Linux == nil {
		return nil, errors.New("the spec needs a process with arguments, and a linux section")
	}
	kind := spec.Annotations[kindKey]
	plan := &pid1.Plan{
		Version:    pid1.Version,
		Args:       rawBytes(spec.Process.Args),
		Env:        rawBytes(spec.Process.Env),
		Reports:    kind != kindNative,
		Door:       options.Door != nil,
		Cwd:        spec.Process.Cwd,
		Namespaces: r.host.namespaces == nil,
		Landlock:   r.host.namespaces != nil && r.host.landlock,
		Seccomp:    r.host.seccomp,
		Hostname:   spec.Hostname,
		HostNetwork: !slices.ContainsFunc(spec.Linux.Namespaces, func(ns specs.LinuxNamespace) bool {
			return ns.Type == specs.NetworkNamespace
		}),
		Tethered: r.config.Tethered,
		Timeout:  options.Timeout,
		Grace:    cmp.Or(options.Grace, defaultGrace),
		LogLimit: int64(cmp.Or(options.LogLimit, defaultLogLimit)),
		Scratch:  int64(options.Scratch),
	}
	if kind != kindNative {
		plan.Program = cmp.Or(spec.Annotations[runnerKey], r.host.self)
	}
	for _, m := range spec.Mounts {
		if m.Type != "bind" || !filepath.IsAbs(m.Source) || !filepath.IsAbs(m.Destination) {
			return nil, fmt.Errorf("mount %q: only bind mounts between absolute paths are supported", m.Destination)
		}
		if shared, ok := sharedPathOf(m); ok {
			plan.Shared = append(plan.Shared, shared)
			continue
		}
		mount := pid1.Mount{Source: m.Source, Target: filepath.Clean(m.Destination), Writable: slices.Contains(m.Options, "rw")}
		mount.Device = slices.Contains(m.Options, deviceOption)
		if mount.Device && !plan.Namespaces {
			return nil, fmt.Errorf("device %s: %w", m.Source, r.CheckDevice(m.Source))
		}
		if !mount.Writable && !slices.Contains(r.folders, m.Source) {
			mount.Inode = inodeOf(m.Source)
		}
		plan.Mounts = append(plan.Mounts, mount)
		if mount.Writable && plan.Scratch > 0 {
			plan.ScratchDirs = append(plan.ScratchDirs, m.Source)
		}
	}
	if plan.Scratch > 0 {
		for _, dir := range options.ScratchDirs {
			dir, err := filepath.Abs(dir)
			if err != nil {
				return nil, err
			}
			plan.ScratchDirs = append(plan.ScratchDirs, dir)
		}
	}
	return plan, r.planShared(plan, spec)
}

// inodeOf is zero for a path that is missing.
func inodeOf(path string) uint64 {
	var st unix.Stat_t
	_ = unix.Stat(path, &st)
	return st.Ino
}

// planUser picks the payload's uid. Without namespaces, the plan's folders must exist.
func (r *Runtime) planUser(plan *pid1.Plan, user specs.User) {
	if !r.host.canBecome(user.UID) || !r.host.canBecome(user.GID) {
		user = specs.User{UID: nobody, GID: nobody}
	}
	// Without a root of its own, another user may be unable to reach its files.
	cutOff := !plan.Namespaces && slices.ContainsFunc(plan.Mounts, func(m pid1.Mount) bool { return !reachable(m.Source) })
	if r.host.canBecome(user.UID) && !cutOff {
		plan.UID, plan.GID = user.UID, user.GID
	}
}

// planLimits leaves to init's polling what no controller enforces.
func (r *Runtime) planLimits(plan *pid1.Plan, res *specs.LinuxResources) {
	if res.Memory != nil && res.Memory.Limit != nil {
		plan.Memory = max(*res.Memory.Limit, 0)
	}
	if res.Pids != nil && res.Pids.Limit != nil {
		plan.Pids = max(*res.Pids.Limit, 0)
	}
	plan.PollMemory = r.cgroups == nil
	plan.PollPids = plan.Pids > 0 && !r.cgroups.has(LayerPids)
	// A fork bomb outruns any polling, so set RLIMIT_NPROC too. That limit counts all
	// of a user's processes, so it must allow for a node full of that user's containers.
	countedApart := plan.UID != 0 || plan.Namespaces && r.host.rootless // from the agent's own processes
	if plan.PollPids && countedApart {
		plan.UserProcesses = uint64(max(plan.Pids, 256)) * uint64(2*runtime.NumCPU())
	}
}

// layers lists the layers of a planned container.
func (r *Runtime) layers(plan *pid1.Plan, res *specs.LinuxResources) (layers []string) {
	for _, l := range []struct {
		layer Layer
		built bool
	}{
		{LayerMemory, res.Memory != nil && r.cgroups.has(LayerMemory)},
		{LayerCPU, res.CPU != nil && r.cgroups.has(LayerCPU)},
		{LayerPids, res.Pids != nil && r.cgroups.has(LayerPids)},
		{LayerIO, res.BlockIO != nil && r.cgroups.has(LayerIO)},
		{LayerUID, plan.UID != 0 && plan.UID != nobody},
		{LayerNamespaces, plan.Namespaces},
		{LayerFiles, plan.Namespaces || plan.Landlock},
		{LayerNetwork, !plan.HostNetwork && (plan.Namespaces || plan.Seccomp)},
		{LayerPrivileges, runtime.GOOS == "linux"},
		{LayerSeccomp, plan.Seccomp},
	} {
		if l.built {
			layers = append(layers, string(l.layer))
		}
	}
	return layers
}

// ErrUnconfined is Start's refusal of a native program, under isolation Cgroup,
// on a host that lacks the layers to confine it.
var ErrUnconfined = errors.New("this node cannot confine a native program")

func (r *Runtime) checkConfined(plan *pid1.Plan, kind string, exactUser bool) error {
	if r.config.Isolation != Cgroup || kind != kindNative && kind != kindParent {
		return nil
	}
	var missing []string
	if !plan.Namespaces {
		missing = append(missing, fmt.Sprintf("no namespaces (%v)", r.host.namespaces))
	}
	if !plan.Seccomp {
		missing = append(missing, "no seccomp")
	}
	if plan.UID == 0 && os.Geteuid() == 0 && !exactUser {
		missing = append(missing, "no uid but root's")
	}
	if missing == nil {
		return nil
	}
	return fmt.Errorf("%w: it has %s; run it as wasm, or see `bobbin doctor` on the node", ErrUnconfined, strings.Join(missing, ", "))
}

func rawBytes(texts []string) [][]byte {
	raw := make([][]byte, len(texts))
	for i, text := range texts {
		raw[i] = []byte(text)
	}
	return raw
}
