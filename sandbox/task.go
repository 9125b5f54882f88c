package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm"
)

// A Payload is what a container runs.
type Payload struct {
	kind   string
	args   []string
	module string // a host folder
	// wasmtime has the runner stand in for this binary.
	wasmtime bool
}

// The kinds of payload, as the annotation kindKey of a spec names them. For all
// but kindNative, the program is this binary or the Wasmtime runner.
const (
	kindKey    = "run.bobbin.payload"
	kindNative = ""
	kindSelf   = "self"
	kindParent = "parent"
	kindWasm   = "wasm"
	kindHelper = "compile" // compiles or unpacks, in its working directory
)

// Native is a program in the container's working directory or on its PATH.
func Native(argv ...string) Payload { return Payload{kind: kindNative, args: argv} }

// Wasm is the WASI command in a folder that Runtime.Compile has prepared. The
// guest's argv starts with its name. It sees the working directory as "/", and
// of the environment only Task.Env.
func Wasm(moduleDir string, argv ...string) Payload {
	return Payload{kind: kindWasm, args: argv, module: moduleDir, wasmtime: wasm.ForWasmtime(moduleDir)}
}

// Self is the running binary, with args after its name. On Linux that holds
// wherever its file is, and even if the file has been replaced or deleted.
func Self(args ...string) Payload { return Payload{kind: kindSelf, args: args} }

// Parent is [Self] for a run of this binary that starts a tenant's native
// programs. It is refused wherever those would be.
func Parent(args ...string) Payload { return Payload{kind: kindParent, args: args} }

// A Task is a container in the terms that Spec takes. A zero limit is none.
type Task struct {
	Payload Payload
	// Env holds KEY=VALUE entries; the last of a key counts. Programs also get
	// PATH, HOME, TMPDIR and LANG, and nothing of the agent's.
	Env []string
	// Folders maps the name of an environment variable to a folder of the host.
	// The container sees the folder read-only, at the path in that variable. Its
	// files must be readable by every user.
	Folders map[string]string
	// Trees are shown read-only too, at paths that are known before they are filled.
	Trees []Tree
	// Devices are device files of the host, which the container may open at the same paths.
	Devices []string
	// Image, unless it is nil, takes the place of the host's system folders.
	Image *Image
	// Shared, unless it is nil, shows paths of the host.
	Shared *Shared
	// WorkPaths maps the name of an environment variable to a path in the working directory, which it gets in full.
	WorkPaths map[string]string

	Memory resource.Bytes
	CPU    resource.CPU
	// Burst lets this container use idle CPU beyond its share.
	Burst bool
	// Pids bounds processes and threads together.
	Pids int64

	// UID is the payload's user and group id if the agent is root. Give each
	// tenant its own. Zero means the shared account "nobody".
	UID         uint32
	HostNetwork bool
}

const (
	nobody    = 65534
	cpuPeriod = 100_000 // microseconds
	// sharesPerCore is the unit of an OCI spec's CPU shares.
	sharesPerCore = 1024
	// maxArgument is the kernel's bound on one argument or variable, less room
	// for the prefix of a guest's variables.
	maxArgument = 127 * resource.KiB
	// minOwnPids is the least pids limit of a payload that is this binary. It leaves
	// room for the Go runtime's threads, which the tenant does not control.
	minOwnPids = 64
)

// WorkDir is the working directory of the container in dir. The caller may
// create and fill it before Start, which hands its files to the payload's user.
// A file with a second hard link keeps its owner.
func WorkDir(dir string) string { return filepath.Join(dir, "work") }

func tempDir(dir string) string { return filepath.Join(dir, "tmp") }

// Spec describes a container in dir that runs task, with every layer that this
// host can build.
func (r *Runtime) Spec(dir string, task Task) (*specs.Spec, error) {
	if err := task.check(); err != nil {
		return nil, err
	}
	uid := cmp.Or(task.UID, nobody)
	spec := &specs.Spec{
		Version:     specs.Version,
		Hostname:    "bobbin",
		Annotations: map[string]string{kindKey: task.Payload.kind},
		Process:     &specs.Process{User: specs.User{UID: uid, GID: uid}, NoNewPrivileges: true},
		Linux:       &specs.Linux{},
	}
	var err error
	if spec.Linux.Resources, err = r.resources(dir, task); err != nil {
		return nil, err
	}
	spec.Linux.Namespaces = []specs.LinuxNamespace{
		{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
	}
	if name, err := os.Hostname(); task.HostNetwork && err == nil {
		spec.Hostname = name // Programs look their own name up, and the host's files know only that one.
	}
	if !task.HostNetwork {
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.NetworkNamespace})
	}

	// bind returns the path at which the payload finds source.
	bind := func(source, target, access string) string {
		source, absErr := filepath.Abs(source)
		err = errors.Join(err, absErr)
		if r.host.namespaces != nil {
			target = source
		}
		spec.Mounts = append(spec.Mounts, specs.Mount{
			Type: "bind", Source: source, Destination: target, Options: []string{"rbind", access},
		})
		return target
	}
	work := WorkDir(dir)
	if task.Payload.kind == kindHelper {
		work = task.Payload.module
	}
	work = bind(work, task.placeOf("/work"), "rw")
	spec.Process.Cwd = work
	env := []string{"PATH=" + defaultPath, "HOME=" + work, "TMPDIR=" + bind(tempDir(dir), task.placeOf("/tmp"), "rw"), "LANG=C.UTF-8"}
	if task.Payload.kind == kindWasm {
		work = "/"
	}
	for _, name := range slices.Sorted(maps.Keys(task.WorkPaths)) {
		task.Env = append(slices.Clip(task.Env), name+"="+filepath.Join(work, task.WorkPaths[name]))
	}
	folders := r.libraries
	if task.Payload.kind == kindNative || task.Payload.kind == kindParent {
		folders = r.folders
	}
	if task.Image != nil {
		folders = nil
		spec.Root, spec.Process.Cwd = &specs.Root{Path: task.Image.Dir, Readonly: true}, cmp.Or(task.Image.StartIn, work)
	}
	task.Shared.addTo(spec)
	for _, folder := range folders {
		bind(folder, folder, "ro")
	}
	for _, device := range task.Devices {
		bind(device, device, deviceOption)
	}
	if task.HostNetwork {
		for _, file := range existing("/etc/resolv.conf", "/etc/hosts") {
			bind(file, file, "ro")
		}
	}
	if task.Payload.kind != kindNative && task.CPU > 0 {
		// Go sizes itself by the cgroup's files, which a container cannot see.
		cores := int((task.CPU + resource.Core - 1) / resource.Core)
		threads := min(max(cores, 2), runtime.NumCPU())
		env = append(env, "GOMAXPROCS="+strconv.Itoa(threads))
		if task.Payload.wasmtime { // Its compiler would start a thread for each core of the host.
			env = append(env, "RAYON_NUM_THREADS="+strconv.Itoa(threads))
		}
	}
	var runner string
	if task.Payload.wasmtime || slices.ContainsFunc(slices.Collect(maps.Values(task.Folders)), wasm.ForWasmtime) {
		if r.runner.lack != nil {
			return nil, r.runner.lack
		}
		runner = bind(r.runner.path, "/bobbin/wasmtime", "ro")
	}

	switch payload := task.Payload; payload.kind {
	case kindNative:
		spec.Process.Args = payload.args
		env = append(env, task.Env...)
	case kindSelf, kindParent:
		spec.Process.Args = append([]string{"bobbin"}, payload.args...)
		env = append(env, slices.DeleteFunc(slices.Clone(task.Env), affectsLoader)...)
		if runner != "" { // after the tenant's variables, which must not name a program
			env = append(env, runnerVariable+"="+runner)
		}
	case kindWasm:
		module := bind(payload.module, "/bobbin/module", "ro")
		host := []string{wasmName}
		if payload.wasmtime {
			host = []string{runner, "run"}
		}
		spec.Process.Args = slices.Concat(host, []string{module, strconv.FormatInt(int64(task.Memory), 10)}, payload.args)
		env = append(env, guestVariables(task.Env)...)
	case kindHelper:
		spec.Process.Args = payload.args
		if payload.wasmtime {
			spec.Process.Args = []string{runner, "compile", "."}
		}
		env = append(env, fmt.Sprint("GOMEMLIMIT=", int64(task.Memory/4*3)))
	}
	if task.Payload.wasmtime {
		spec.Annotations[runnerKey] = runner
	}
	if task.Payload.kind != kindNative {
		env = append(env, reportsVariable+"=1")
	}
	for i, name := range slices.Sorted(maps.Keys(task.Folders)) {
		env = append(env, name+"="+bind(task.Folders[name], "/bobbin/"+strconv.Itoa(i), "ro"))
	}
	env = lastOfEachKey(env)
	for _, tree := range slices.Backward(task.Trees) {
		env = tree.announce(env, bind(tree.Dir, treePlace(tree.Name), "ro"))
	}
	spec.Process.Env = lastOfEachKey(env)
	return spec, err
}

func (t *Task) check() error {
	if t.Payload.kind == kindNative && (len(t.Payload.args) == 0 || t.Payload.args[0] == "") {
		return errors.New("the container has no program to run")
	}
	if t.Memory < 0 || t.CPU < 0 || t.Pids < 0 {
		return errors.New("a container's memory, CPU and pids cannot be negative")
	}
	for _, text := range slices.Concat(t.Payload.args, t.Env) {
		if strings.ContainsRune(text, 0) {
			return fmt.Errorf("the argument or variable %.40q holds a NUL byte", text)
		}
		if size := resource.Bytes(len(text)); size > maxArgument {
			return fmt.Errorf("the argument or variable %.40q... is %v, and the limit is %v: pass it as a file", text, size, maxArgument)
		}
	}
	for _, entry := range t.Env {
		if strings.IndexByte(entry, '=') < 1 {
			return fmt.Errorf("the variable %.40q is not of the form KEY=VALUE", entry)
		}
	}
	return nil
}

// affectsLoader picks the variables with which a tenant could make a dynamically
// linked build of this binary load native code from the working directory.
func affectsLoader(entry string) bool {
	return slices.ContainsFunc([]string{"LD_", "DYLD_", "GLIBC_", "GCONV_"}, func(prefix string) bool {
		return strings.HasPrefix(entry, prefix)
	})
}

func lastOfEachKey(env []string) []string {
	var out []string
	index := map[string]int{}
	for _, entry := range env {
		key, _, _ := strings.Cut(entry, "=")
		if i, ok := index[key]; ok {
			out[i] = entry
			continue
		}
		index[key] = len(out)
		out = append(out, entry)
	}
	return out
}

func (r *Runtime) resources(dir string, task Task) (*specs.LinuxResources, error) {
	res := &specs.LinuxResources{}
	if task.Memory > 0 {
		// OCI's swap limit includes memory, so the same figure means no swap.
		res.Memory = &specs.LinuxMemory{Limit: new(int64(task.Memory)), Swap: new(int64(task.Memory))}
	}
	if task.CPU > 0 {
		res.CPU = &specs.LinuxCPU{Shares: new(uint64(task.CPU * sharesPerCore / resource.Core))}
		if !task.Burst && !r.config.Burst {
			const minQuota = 1000 // the kernel's
			res.CPU.Quota = new(max(int64(task.CPU*cpuPeriod/resource.Core), minQuota))
			res.CPU.Period = new(uint64(cpuPeriod))
		}
	}
	if task.Pids > 0 {
		if task.Payload.kind != kindNative {
			task.Pids = max(task.Pids, minOwnPids)
		}
		res.Pids = &specs.LinuxPids{Limit: &task.Pids}
	}
	if r.cgroups == nil || r.config.IO == (IOLimits{}) {
		return res, nil
	}
	disk, err := diskOf(dir)
	if err != nil {
		return nil, fmt.Errorf("I/O limits: %w", err)
	}
	rate := func(n uint64) []specs.LinuxThrottleDevice {
		if n == 0 {
			return nil
		}
		return []specs.LinuxThrottleDevice{{LinuxBlockIODevice: disk, Rate: n}}
	}
	res.BlockIO = &specs.LinuxBlockIO{
		ThrottleReadBpsDevice: rate(uint64(r.config.IO.Read)), ThrottleWriteBpsDevice: rate(uint64(r.config.IO.Write)),
		ThrottleReadIOPSDevice: rate(r.config.IO.ReadOps), ThrottleWriteIOPSDevice: rate(r.config.IO.WriteOps),
	}
	return res, nil
}
