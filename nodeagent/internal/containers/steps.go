package containers

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/nodeagent/internal/cache"
	"github.com/bobbin-run/bobbin/nodeagent/internal/localize"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

// A step is part of a container's set-up. All but the last can be repeated, so
// an agent that finds a container not yet started simply takes them again.
type step func(*Container, context.Context) error

var steps = []step{
	(*Container).awaitOrders,
	(*Container).awaitTurn,
	(*Container).takeRoom,
	(*Container).placeFiles,
	(*Container).compileModules,
	(*Container).unpackArchives,
	(*Container).unpackImage,
	(*Container).assignPorts,
	(*Container).assignDevices,
	(*Container).start,
}

const (
	// roomWait is how long a container waits, beyond the grace period, for others to end.
	roomWait = time.Minute
	// fetchTimeout bounds the fetching of a launch's files, and that of each module and archive.
	fetchTimeout  = 30 * time.Minute
	modulePrefix  = "BOBBIN_MODULE_"
	archivePrefix = "BOBBIN_ARCHIVE_"
)

var errSlowFetch = fmt.Errorf("it took longer than the limit of %v", fetchTimeout)

func (c *Container) awaitOrders(ctx context.Context) error {
	select {
	case <-c.m.ordered:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// takeRoom waits until the container fits. The node can be full for a moment: when a lost
// node comes back, the ResourceManager grants the room of containers that are still stopping.
func (c *Container) takeRoom(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.m.config.Limits.Grace+roomWait)
	defer cancel()
	for {
		c.m.mu.Lock()
		fits, freed := within(c.size, c.m.room.free), c.m.room.freed
		if fits {
			c.reserve()
		}
		c.m.mu.Unlock()
		if fits {
			return nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return fmt.Errorf("node %s had no room for %v", c.m.config.Node, c.size)
		}
	}
}

func (c *Container) reserve() {
	c.m.room.take(c.size)
	c.reserved = true
	c.occupy()
}

func (c *Container) openBlob(ctx context.Context, digest string) (io.ReadCloser, error) {
	return c.m.config.Gateway.OpenBlob(ctx, c, digest)
}

// A timedBlob calls closed when it is closed.
type timedBlob struct {
	io.ReadCloser
	closed func()
}

func (b timedBlob) Close() error {
	b.closed()
	return b.ReadCloser.Close()
}

// openModule is openBlob for a module. It counts the download as time spent fetching, and not compiling.
func (c *Container) openModule(ctx context.Context, digest string) (io.ReadCloser, error) {
	start := time.Now()
	blob, err := c.openBlob(ctx, digest)
	if err != nil {
		return nil, err
	}
	return timedBlob{blob, func() {
		took := time.Since(start)
		c.fetching, c.compiling = c.fetching+took, c.compiling-took
	}}, nil
}

func addTime(sum *time.Duration, since time.Time) { *sum += time.Since(since) }

func (c *Container) scratch() resource.Bytes { return cmp.Or(c.size.Disk, c.m.config.Limits.Disk) }

func (c *Container) placeFiles(ctx context.Context) error {
	if err := tempdir.RemoveAll(c.dir()); err != nil || len(c.launch.GetFiles()) == 0 {
		return err
	}
	defer addTime(&c.fetching, time.Now())
	work := sandbox.WorkDir(c.dir())
	if err := os.MkdirAll(work, 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, errSlowFetch)
	defer cancel()
	source := localize.Source{User: c.user, Open: c.openBlob}
	return c.m.config.Localizer.Files(ctx, source, c.launch.GetFiles(), work, min(c.scratch(), c.m.config.Limits.Files))
}

func (c *Container) compileModules(ctx context.Context) error {
	for _, module := range c.launch.GetModules() {
		if protocol.NeedsWazero(c.launch) {
			module = proto.CloneOf(module)
			module.Engine = protocol.Wazero
		}
		ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, errSlowFetch)
		start := time.Now()
		entry, err := c.m.config.Localizer.Module(ctx, localize.Source{User: c.user, Open: c.openModule}, module)
		addTime(&c.compiling, start)
		cancel()
		if err != nil {
			return fmt.Errorf("module %s: %w", module.GetName(), err)
		}
		c.modules = append(c.modules, entry)
	}
	return nil
}

func (c *Container) unpackArchives(ctx context.Context) error {
	for _, archive := range c.launch.GetArchives() {
		ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, errSlowFetch)
		start, place := time.Now(), c.m.config.Runtime.TreePlace(archive.GetName())
		entry, err := c.m.config.Localizer.Archive(ctx, localize.Source{User: c.user, Open: c.openBlob}, archive.GetDigests(), place)
		addTime(&c.fetching, start)
		cancel()
		if err != nil {
			return fmt.Errorf("unpack the archive %q: %w", archive.GetName(), err)
		}
		c.archives = append(c.archives, entry)
	}
	return nil
}

// cached lists the cache entries that the container uses.
func (c *Container) cached() []*cache.Entry {
	entries := slices.Concat(c.modules, c.archives)
	if c.image != nil {
		entries = append(entries, c.image)
	}
	return entries
}

func (c *Container) start(ctx context.Context) error {
	runtime, limits := c.m.config.Runtime, c.m.config.Limits
	task := c.task()
	if err := c.addFileTree(&task); err != nil {
		return err
	}
	spec, err := runtime.Spec(c.dir(), task)
	if err != nil {
		return err
	}
	options := sandbox.Options{
		Stdin: c.launch.GetInput(), LogDir: c.m.config.Logs.Dir(c.id), LogLimit: limits.Log,
		Timeout: c.timeout(), Grace: limits.Grace, Scratch: c.scratch(),
	}
	if options.Secrets, err = c.fetchSecrets(ctx); err != nil {
		return err
	}
	if c.launch.GetWholeOutput() {
		options.LogLimit = limits.Output
	}
	if c.hasDoor() {
		if options.Door, options.AgentDoor, err = door.Pair(); err != nil {
			return err
		}
		defer options.Door.Close()
		defer options.AgentDoor.Close()
		options.ScratchDirs = []string{c.storeDir()}
	}
	started := timestamppb.Now()
	if c.sandbox, err = runtime.Start(c.dir(), spec, options); err != nil {
		return err
	}
	c.markRunning(started)
	c.m.mu.Lock()
	c.m.reportSoon()
	c.m.mu.Unlock()
	return c.serveDoor(options.AgentDoor)
}

func (c *Container) markRunning(started *timestamppb.Timestamp) {
	missing := missingLayers(c.m.config.Runtime.Checks(), c.sandbox.Layers())
	engines := c.engines()
	c.update(func(s *pb.ContainerStatus) {
		s.State, s.Started = pb.ContainerState_CONTAINER_STATE_RUNNING, started
		s.Isolation, s.MissingLayers, s.Engine = string(c.sandbox.Isolation()), missing, engines
		s.FetchSeconds, s.CompileSeconds = c.fetching.Seconds(), c.compiling.Seconds()
	})
}

// engines names what its modules were compiled by.
func (c *Container) engines() string {
	var names []string
	for _, module := range c.modules {
		name := protocol.Wazero
		if wasm.ForWasmtime(module.Dir) {
			name = protocol.Wasmtime
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}

// hasDoor is false for a wasm guest, unless its launch asks for one.
func (c *Container) hasDoor() bool { return c.launch.GetWasm() == nil || c.launch.GetWasm().GetDoor() }

// timeout is the shorter of the launch's and the node's, where zero is none.
func (c *Container) timeout() time.Duration {
	asked, allowed := c.launch.GetTimeout().AsDuration(), c.m.config.Limits.RunTime
	return cmp.Or(min(asked, allowed), asked, allowed)
}

func (c *Container) task() sandbox.Task {
	c.m.mu.Lock()
	uid, role := c.app.uid, c.status.GetRole()
	c.m.mu.Unlock()
	task := sandbox.Task{
		Env: c.environment(), Folders: map[string]string{}, UID: uid, HostNetwork: c.launch.GetHostNetwork(),
		Memory: c.size.Memory, CPU: c.size.CPU, Pids: cmp.Or(c.launch.GetPids(), c.m.config.Limits.Pids), Devices: c.devices,
	}
	for i, module := range c.launch.GetModules() {
		if guest := c.launch.GetWasm(); guest == nil {
			task.Folders[modulePrefix+strings.ToUpper(module.GetName())] = c.modules[i].Dir
		} else if guest.GetModule() == module.GetName() {
			task.Payload = sandbox.Wasm(c.modules[i].Dir, guest.GetArgv()...)
		}
	}
	for i, archive := range c.launch.GetArchives() {
		name := archive.GetName()
		task.Trees = append(task.Trees, sandbox.Tree{
			Name: name, Dir: c.archives[i].Dir, Variable: archivePrefix + strings.ToUpper(name), Bin: archive.GetBin(),
		})
	}
	switch payload := c.launch.GetPayload().(type) {
	case *pb.Launch_Native:
		task.Payload = sandbox.Native(payload.Native.GetArgv()...)
	case *pb.Launch_Builtin:
		self := sandbox.Self
		if protocol.RunsNative(c.launch) {
			self = sandbox.Parent
		}
		task.Payload = self(append([]string{"builtin", payload.Builtin.GetName()}, payload.Builtin.GetArgs()...)...)
		// A built-in master asks for a sliver of a core, and a hard quota that small would stall it.
		task.Burst = role == pb.ContainerRole_CONTAINER_ROLE_MASTER
	}
	return task
}

// environment puts the node's variables last, where they win. A launch cannot name
// a module's folder: it could pass off machine code of its own as compiled wasm.
func (c *Container) environment() (env []string) {
	given := c.launch.GetEnv()
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !strings.HasPrefix(key, modulePrefix) && key != door.Env {
			env = append(env, key+"="+given[key])
		}
	}
	env = append(env,
		"BOBBIN_CONTAINER_ID="+c.name,
		"BOBBIN_APPLICATION_ID="+c.id.Application.String(),
		"BOBBIN_NODE="+c.m.config.Node,
		fmt.Sprintf("BOBBIN_MEMORY=%d", int64(c.size.Memory)),
		fmt.Sprintf("BOBBIN_MILLICORES=%d", int64(c.size.CPU)),
	)
	for _, name := range c.launch.GetPorts() {
		env = append(env, fmt.Sprintf("BOBBIN_PORT_%s=%d", strings.ToUpper(name), c.Status().GetPorts()[name]))
	}
	if c.hasDoor() {
		env = append(env, door.Env+"=3")
	}
	return append(env, c.deviceVariables()...)
}
