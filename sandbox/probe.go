package sandbox

import (
	"errors"
	"fmt"
	"runtime"
)

// A Layer is one mechanism that confines a container.
type Layer string

// The layers. The first four are cgroup v2 controllers, by the kernel's names.
const (
	LayerMemory     Layer = "memory"
	LayerCPU        Layer = "cpu"
	LayerPids       Layer = "pids"
	LayerIO         Layer = "io"
	LayerUID        Layer = "uid"
	LayerNamespaces Layer = "namespaces"
	LayerFiles      Layer = "files"
	LayerNetwork    Layer = "network"
	LayerPrivileges Layer = "privileges"
	LayerSeccomp    Layer = "seccomp"
)

// A Check says whether containers get a layer, or an engine.
type Check struct {
	Layer     Layer `json:"layer,omitempty"`
	Available bool  `json:"available"`
	// Detail is what the layer does here, or why it is missing.
	Detail string `json:"detail"`
	// Advice is how to get a missing layer.
	Advice string `json:"advice,omitempty"`
}

// A missingFeature is something that the host lacks, with advice on how to get it.
type missingFeature struct{ what, advice string }

func (o *missingFeature) Error() string { return o.what }

var errMonitor = &missingFeature{"isolation is set to monitor", "set isolation to cgroup or auto"}

// Probe reports what a Runtime with isolation Auto would get in this process.
func Probe() (Isolation, []Check, error) {
	r, err := Open(Config{Isolation: Auto})
	if err != nil {
		return "", nil, err
	}
	isolation, checks := r.Isolation(), r.Checks()
	return isolation, checks, r.Close()
}

// Checks reports on every layer, for this runtime's containers.
func (r *Runtime) Checks() []Check {
	var checks []Check
	add := func(layer Layer, does string, lack error) {
		check := Check{Layer: layer, Available: lack == nil, Detail: does}
		if lack != nil {
			check.Detail = lack.Error()
			if o, ok := errors.AsType[*missingFeature](lack); ok {
				check.Advice = o.advice
			}
		}
		checks = append(checks, check)
	}
	controller := func(layer Layer) error {
		if r.cgroups == nil || r.cgroups.has(layer) {
			return r.noCgroups
		}
		return &missingFeature{
			fmt.Sprintf("the %s controller is not delegated to this process", layer),
			"set Delegate=cpu io memory pids in the systemd unit; without root, also in a drop-in for user@.service",
		}
	}
	unless := func(ok bool, lack error) error {
		if ok {
			return nil
		}
		return lack
	}
	add(LayerMemory, "hard limit, no swap, and an OOM kill takes the whole container", controller(LayerMemory))
	add(LayerCPU, "weight and quota", controller(LayerCPU))
	add(LayerPids, "limit on processes and threads", controller(LayerPids))
	add(LayerIO, "disk rate limits, if configured", controller(LayerIO))

	uid := "an unprivileged uid for each application"
	files, network := "a private root that holds only the allowed folders", "a network namespace with only loopback"
	if r.host.namespaces != nil {
		files, network = "Landlock allows only the listed folders", "seccomp refuses network sockets"
		uid += ", if every user may pass through the folders above the node's data"
	}
	add(LayerUID, uid, unless(r.host.canBecome(nobody),
		&missingFeature{"containers run as the agent's own user", "run the agent as root, on Linux"}))
	add(LayerNamespaces, "own pid, mount, ipc and uts namespaces", r.host.namespaces)
	add(LayerFiles, files, unless(r.host.landlock, r.host.namespaces))
	add(LayerNetwork, network, unless(r.host.seccomp, r.host.namespaces))
	add(LayerPrivileges, "no capabilities, and no_new_privs", unless(runtime.GOOS == "linux", r.host.namespaces))
	add(LayerSeccomp, "no tracing, mounting, namespaces, BPF, io_uring or keyrings", unless(r.host.seccomp,
		&missingFeature{"this system has no seccomp filters", "use Linux on amd64 or arm64, built with CONFIG_SECCOMP_FILTER"}))
	return checks
}
