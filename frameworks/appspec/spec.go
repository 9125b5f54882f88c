// Package appspec runs applications that are described and not programmed:
// groups of identical tasks, some after others. The client turns a [Spec] into a
// submission, and [RunMaster] carries it out, through package amsdk alone.
package appspec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/environment"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/upload"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Bounds on a spec.
const (
	maxGroups      = 100
	maxInstances   = 100_000 // in all groups together
	maxWithOutputs = 5000
	maxWithOutput  = 4000 // so that a report can list them all
	maxRetries     = 1000
	// MaxStdin bounds a group's standard input.
	MaxStdin = 2 * resource.MiB
)

// A Spec describes an application.
type Spec struct {
	Name   string
	Groups []Group
	// Secrets go to the tasks of every group.
	Secrets []*pb.SecretUse
	// Output gives the tasks of the groups that come last a folder for files that the user fetches.
	Output bool
	// Notes is told of slow work on a group's Environment or Image.
	Notes environment.Notes
}

// A Group is a number of containers that run the same program.
type Group struct {
	Name string
	// Command is a program and its arguments. A program whose name ends in ".wasm"
	// is a WASI command among Files or on the client's machine. Any other is native.
	Command []string
	Env     map[string]string
	Stdin   []byte
	Files   []upload.File
	// Engine runs a WASI command: "wazero", "wasmtime", or "" for the fastest that each node has.
	Engine string
	// Environment is a venv or a conda folder, for a native program.
	Environment string
	// Image is a container image to run in. Command then follows its entry point, and may be empty.
	Image string
	// Entrypoint, unless it is nil, replaces the image's.
	Entrypoint []string
	// Read and Write are paths on the nodes that a native program has mounted.
	Read, Write []string

	Instances int
	// Resource takes what it leaves at zero from [DefaultSize].
	Resource    resource.Resource
	Pids        int64
	Timeout     time.Duration
	HostNetwork bool

	Retries int
	Gang    bool
	Label   string
	// After names the groups that must succeed, or be running if they are
	// services, before this one starts.
	After []string

	// Outputs are files and folders that each task leaves for the groups right after this one.
	Outputs []string
	// Service restarts the tasks whenever they end. Ports names those that each is given.
	Service bool
	Ports   []string
}

func (g Group) isWasm() bool { return g.Image == "" && strings.HasSuffix(g.Command[0], ".wasm") }

// DefaultSize is that of a task whose group names none.
func DefaultSize() resource.Resource {
	return resource.Resource{Memory: 256 * resource.MiB, CPU: resource.Core}
}

func (g Group) size() resource.Resource {
	size := g.Resource
	size.Memory, size.CPU = cmp.Or(size.Memory, DefaultSize().Memory), cmp.Or(size.CPU, DefaultSize().CPU)
	return size
}

// Validate says what is wrong with s in itself. It reads no file.
func (s Spec) Validate() error {
	if len(s.Groups) == 0 || len(s.Groups) > maxGroups {
		return fmt.Errorf("an application must have 1 to %d groups", maxGroups)
	}
	instances := 0
	for _, g := range s.Groups {
		if err := g.validate(); err != nil {
			return groupError{g.Name, err}
		}
		instances += g.Instances
		if instances > maxInstances {
			return fmt.Errorf("an application may have at most %d tasks", maxInstances)
		}
	}
	if s.Output && instances > maxWithOutput {
		return fmt.Errorf("an application with an output may have at most %d tasks; give more a folder to write in", maxWithOutput)
	}
	return cmp.Or(s.checkOrder(), s.checkInputs(), protocol.CheckSecretUses(s.Secrets))
}

// checkInputs checks that a launch has room for the outputs of the groups before it.
func (s Spec) checkInputs() error {
	outputs := 0
	for _, g := range s.Groups {
		files := len(g.Files)
		for _, before := range s.Groups {
			if len(before.Outputs) > 0 && slices.Contains(g.After, before.Name) {
				files += before.Instances
			}
		}
		if files > protocol.MaxFiles {
			return groupError{g.Name, fmt.Errorf("its files and the tasks whose outputs it reads are %d, and a task may bring at most %d",
				files, protocol.MaxFiles)}
		}
		if len(g.Outputs) > 0 {
			outputs += g.Instances
			if outputs > maxWithOutputs {
				return groupError{g.Name, fmt.Errorf("at most %d of an application's tasks may have outputs", maxWithOutputs)}
			}
		}
	}
	return nil
}

// A groupError is a fault in one group. Its text leaves the group out: exec has
// only one, and a file's errors give the place.
type groupError struct {
	group string
	err   error
}

func (e groupError) Error() string { return e.err.Error() }

func (g Group) validate() error {
	switch {
	case g.Image == "" && (len(g.Command) == 0 || g.Command[0] == ""):
		return errors.New("name a program to run")
	case g.Image == "" && g.Entrypoint != nil:
		return errors.New("an entry point is for an image, and none is named")
	case g.Image != "" && g.Environment != "":
		return errors.New("an image brings its own system, so it cannot have an environment")
	case g.isWasm() && len(g.Read)+len(g.Write) > 0:
		return errors.New("a wasm guest cannot have paths mounted: bring files to it, and fetch its output")
	case g.Instances < 1 || g.Instances > maxInstances:
		return fmt.Errorf("the number of containers must be from 1 to %d, not %d", maxInstances, g.Instances)
	case g.Retries < 0 || g.Retries > maxRetries:
		return fmt.Errorf("retries must be from 0 to %d, not %d", maxRetries, g.Retries)
	case g.Pids < 0 || g.Timeout < 0:
		return errors.New("pids and timeout must not be negative")
	case g.HostNetwork && g.isWasm():
		return errors.New("a wasm guest cannot have a network")
	case g.Engine != "" && !g.isWasm():
		return errors.New("an engine is for a .wasm program, and this one is native")
	case g.Environment != "" && g.isWasm():
		return errors.New("a wasm guest cannot have an environment")
	case protocol.CheckEngine(g.Engine) != nil:
		return protocol.CheckEngine(g.Engine)
	case g.Service && (g.Gang || g.Retries > 0 || len(g.Outputs) > 0):
		return errors.New("a service never finishes, so it has no gang, retries or outputs")
	case len(g.Files) > protocol.MaxFiles:
		return fmt.Errorf("a task may bring at most %d files; put them in a folder and bring that", protocol.MaxFiles)
	case resource.Bytes(len(g.Stdin)) > MaxStdin:
		return fmt.Errorf("standard input is limited to %v; bring more as a file", MaxStdin)
	}
	for _, word := range slices.Concat(g.Command, slices.Collect(maps.Keys(g.Env)), slices.Collect(maps.Values(g.Env))) {
		if !utf8.ValidString(word) {
			return fmt.Errorf("the argument or variable %.80q is not UTF-8; pass such bytes in a file", word)
		}
	}
	for _, file := range g.Files {
		if err := file.Validate(); err != nil {
			return err
		}
	}
	if g.Label != "" {
		if err := ids.CheckName("label", g.Label); err != nil {
			return err
		}
	}
	launch := amsdk.Command("any")
	launch.Outputs, launch.Ports, launch.HostNetwork, launch.Paths = g.Outputs, g.Ports, g.HostNetwork, protocol.Mounts(g.Read, g.Write)
	return cmp.Or(ids.CheckName("group", g.Name), protocol.CheckLaunch(launch), protocol.CheckResource(protocol.ToProto(g.size())))
}

// checkOrder checks that every group can start, if those before it succeed.
func (s Spec) checkOrder() error {
	known := map[string]bool{}
	for _, g := range s.Groups {
		if known[g.Name] {
			return fmt.Errorf("two groups are called %s", g.Name)
		}
		known[g.Name] = true
	}
	for _, g := range s.Groups {
		if i := slices.IndexFunc(g.After, func(name string) bool { return !known[name] }); i >= 0 {
			return groupError{g.Name, fmt.Errorf("it is to run after %.80q, and there is no such group", g.After[i])}
		}
	}
	if _, stuck := s.inOrder(); stuck != nil {
		return groupError{stuck[0], fmt.Errorf("a cycle in after keeps these groups from starting: %s", strings.Join(stuck, ", "))}
	}
	return nil
}

// inOrder lists the groups so that each follows those that it runs after, and
// names those for which that is impossible.
func (s Spec) inOrder() (groups []Group, stuck []string) {
	placed := map[string]bool{}
	for range s.Groups { // Each pass places one more at least, unless the rest are stuck.
		for _, g := range s.Groups {
			if !placed[g.Name] && !slices.ContainsFunc(g.After, func(name string) bool { return !placed[name] }) {
				placed[g.Name], groups = true, append(groups, g)
			}
		}
	}
	for _, g := range s.Groups {
		if !placed[g.Name] {
			stuck = append(stuck, g.Name)
		}
	}
	return groups, stuck
}
