// Package protocol holds the rules that the cluster's messages obey, for every part
// that makes or receives one. It knows nothing of how they travel.
package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Bounds on one launch.
const (
	MaxLaunch      = 4 * resource.MiB // as a whole, its standard input included
	MaxCommandLine = resource.MiB     // arguments and environment together
	MaxArgument    = 128*resource.KiB - 1
	MaxFiles       = 1000
	MaxOutputs     = 1000
	MaxPorts       = 16
	MaxModules     = 64
	MaxArchives    = 16
	MaxPieces      = 64 // of one archive
	MaxPathGrants  = 20_000
	MaxPath        = 4096
	MaxName        = 256
)

// CheckLaunch says what is wrong with a launch in itself, if anything.
func CheckLaunch(l *pb.Launch) error {
	switch {
	case resource.Bytes(proto.Size(l)) > MaxLaunch:
		return fmt.Errorf("the launch is larger than the limit of %v", MaxLaunch)
	case len(l.GetFiles()) > MaxFiles, len(l.GetModules()) > MaxModules, len(l.GetPaths()) > MaxPathGrants:
		return fmt.Errorf("a launch may have at most %d files, %d modules and %d paths",
			MaxFiles, MaxModules, MaxPathGrants)
	case len(l.GetName()) > MaxName:
		return fmt.Errorf("the container's name is longer than %d bytes", MaxName)
	case l.GetPids() < 0, l.GetTimeout().AsDuration() < 0:
		return errors.New("pids and timeout must not be negative")
	}
	for _, check := range []func(*pb.Launch) error{
		checkPayload, checkCommandLine, checkFiles, checkOutputs, checkPorts, checkModules, checkArchives, checkStorage,
		checkImage, checkMounts,
	} {
		if err := check(l); err != nil {
			return err
		}
	}
	for _, grant := range l.GetPaths() {
		if err := CheckPath(grant.GetPath()); err != nil {
			return err
		}
	}
	return nil
}

func checkPayload(l *pb.Launch) error {
	switch p := l.GetPayload().(type) {
	case *pb.Launch_Native:
		if argv := p.Native.GetArgv(); len(argv) == 0 || argv[0] == "" {
			return errors.New("the launch names no program")
		}
	case *pb.Launch_Wasm:
		if !slices.ContainsFunc(l.GetModules(), func(m *pb.Module) bool { return m.GetName() == p.Wasm.GetModule() }) {
			return fmt.Errorf("the launch has no module called %.80q", p.Wasm.GetModule())
		}
		if l.GetHostNetwork() {
			return errors.New("a wasm guest cannot have a network")
		}
	case *pb.Launch_Builtin:
		return ids.CheckName("built-in", p.Builtin.GetName())
	default:
		return errors.New("the launch has no payload")
	}
	return nil
}

func checkCommandLine(l *pb.Launch) error {
	words := slices.Concat(l.GetNative().GetArgv(), l.GetWasm().GetArgv(), l.GetBuiltin().GetArgs())
	for key, value := range l.GetEnv() {
		if key == "" || strings.Contains(key, "=") {
			return fmt.Errorf("%.80q is not the name of a variable", key)
		}
		words = append(words, key+"="+value)
	}
	var total resource.Bytes
	for _, word := range words {
		total += resource.Bytes(len(word) + 1)
		if strings.ContainsRune(word, 0) {
			return errors.New("an argument or variable holds a NUL byte")
		}
		if resource.Bytes(len(word)) > MaxArgument || total > MaxCommandLine {
			return fmt.Errorf("arguments and variables are limited to %v each and %v together",
				MaxArgument, MaxCommandLine)
		}
	}
	return nil
}

func inWorkingDirectory(name string) bool {
	return filepath.IsLocal(name) && len(name) <= MaxPath && !strings.ContainsRune(name, 0)
}

func checkFiles(l *pb.Launch) error {
	for _, file := range l.GetFiles() {
		name := file.GetPath()
		replacesTheDirectory := path.Clean(name) == "." && !file.GetArchive()
		if !inWorkingDirectory(name) || replacesTheDirectory {
			return fmt.Errorf("%.200q is not a place inside the working directory", name)
		}
		if err := ids.CheckDigest(file.GetDigest()); err != nil {
			return err
		}
	}
	return nil
}

func checkOutputs(l *pb.Launch) error {
	if len(l.GetOutputs()) > MaxOutputs {
		return fmt.Errorf("a launch may have at most %d outputs; put them in a folder and name that", MaxOutputs)
	}
	for _, name := range l.GetOutputs() {
		if !inWorkingDirectory(name) {
			return fmt.Errorf("the output %.200q is not a place inside the working directory", name)
		}
	}
	return nil
}

func checkPorts(l *pb.Launch) error {
	switch ports := l.GetPorts(); {
	case len(ports) > MaxPorts:
		return fmt.Errorf("a launch may have at most %d ports", MaxPorts)
	case len(ports) > 0 && !l.GetHostNetwork():
		return errors.New("ports need the host's network")
	}
	return checkVariableNames("port", l.GetPorts())
}

// checkVariableNames checks names that, in upper case, become part of an environment variable's
// name.
func checkVariableNames(what string, names []string) error {
	seen := map[string]bool{}
	for _, given := range names {
		name := strings.ToUpper(given)
		if ids.CheckName(what, given) != nil || strings.ContainsAny(name, ".-") || seen[name] {
			return fmt.Errorf("%s name %.80q must be unique, and 1 to 64 letters, digits or underscores", what, given)
		}
		seen[name] = true
	}
	return nil
}

func checkModules(l *pb.Launch) error {
	var names []string
	for _, module := range l.GetModules() {
		names = append(names, module.GetName())
		if err := cmp.Or(ids.CheckDigest(module.GetDigest()), CheckEngine(module.GetEngine())); err != nil {
			return err
		}
		if module.GetEngine() == Wasmtime && NeedsWazero(l) {
			return errors.New("the engine wasmtime serves neither a guest with a door nor a native program: leave the engine out")
		}
	}
	return checkVariableNames("module", names)
}

func checkArchives(l *pb.Launch) error {
	switch archives := l.GetArchives(); {
	case len(archives) > MaxArchives:
		return fmt.Errorf("a launch may have at most %d archives", MaxArchives)
	case len(archives) > 0 && l.GetWasm() != nil:
		return errors.New("a wasm guest sees only its working directory, so it cannot have an environment or another archive")
	}
	var names []string
	for _, archive := range l.GetArchives() {
		names = append(names, archive.GetName())
		if pieces := len(archive.GetDigests()); pieces < 1 || pieces > MaxPieces {
			return fmt.Errorf("archive %.80q must be 1 to %d blobs", archive.GetName(), MaxPieces)
		}
		for _, digest := range archive.GetDigests() {
			if err := ids.CheckDigest(digest); err != nil {
				return err
			}
		}
		if bin := archive.GetBin(); bin != "" && (!inWorkingDirectory(bin) || strings.Contains(bin, ":")) {
			return fmt.Errorf("%.200q must be a folder inside archive %.80q, without a colon", bin, archive.GetName())
		}
	}
	return checkVariableNames("archive", names)
}

// CheckPath checks a path on a node.
func CheckPath(p string) error {
	if !path.IsAbs(p) || path.Clean(p) != p || len(p) > MaxPath || strings.ContainsRune(p, 0) {
		return fmt.Errorf("path %.200q must be absolute, without . or .. or a final slash, and at most %d bytes",
			p, MaxPath)
	}
	return nil
}

// Within reports whether the clean, absolute path p is root or lies below it.
func Within(p, root string) bool {
	rest, ok := strings.CutPrefix(p, root)
	return ok && (rest == "" || rest[0] == '/' || root == "/")
}

// Blobs lists the digests that a launch uses.
func Blobs(l *pb.Launch) (digests []string) {
	for _, file := range l.GetFiles() {
		digests = append(digests, file.GetDigest())
	}
	for _, module := range l.GetModules() {
		digests = append(digests, module.GetDigest())
	}
	for _, archive := range l.GetArchives() {
		digests = append(digests, archive.GetDigests()...)
	}
	return append(digests, l.GetImage().GetLayers()...)
}

// NativeSuffix ends the name of every built-in that may start a tenant's native
// programs. The name alone picks what a built-in does, so no input can get round it.
const NativeSuffix = "-native"

// RunsNative reports whether a launch can execute a tenant's machine code.
func RunsNative(l *pb.Launch) bool {
	return l.GetNative() != nil || strings.HasSuffix(l.GetBuiltin().GetName(), NativeSuffix)
}

// Permit says why a policy forbids a launch, if it does. The ResourceManager
// asks at submission, for a quick refusal; the node asks again at every start.
func Permit(policy *pb.Policy, l *pb.Launch) error {
	if policy.GetWasmOnly() && RunsNative(l) {
		return errors.New("the queue runs only wasm and built-in masters (payloads: wasm), and this is a native program")
	}
	if policy.GetWasmOnly() && len(l.GetArchives()) > 0 {
		return errors.New("the queue runs only wasm and built-in masters (payloads: wasm), and an archive is for native programs")
	}
	if l.GetHostNetwork() && !policy.GetHostNetwork() {
		return errors.New("the queue does not allow the host's network (host_network)")
	}
	for _, digest := range Blobs(l) {
		if !slices.Contains(policy.GetBlobs(), digest) {
			return fmt.Errorf("blob %s is not among those that the application was submitted with", digest)
		}
	}
	for _, grant := range l.GetPaths() {
		roots, verb := policy.GetData().GetWrite(), "write"
		if !grant.GetWrite() && !grant.GetTemporary() {
			roots, verb = slices.Concat(roots, policy.GetData().GetRead()), "read"
		}
		if !slices.ContainsFunc(roots, func(root string) bool { return Within(grant.GetPath(), root) }) {
			return fmt.Errorf(
				"neither the user nor the queue may %s %q; an administrator allows it with: bobbin admin data grant",
				verb, grant.GetPath())
		}
	}
	return nil
}
