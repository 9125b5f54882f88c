package nodeagent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/untar"
	"github.com/bobbin-run/bobbin/internal/version"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/nodeagent/internal/cache"
	"github.com/bobbin-run/bobbin/nodeagent/internal/containers"
	"github.com/bobbin-run/bobbin/nodeagent/internal/disk"
	"github.com/bobbin-run/bobbin/nodeagent/internal/files"
	"github.com/bobbin-run/bobbin/nodeagent/internal/gateway"
	"github.com/bobbin-run/bobbin/nodeagent/internal/health"
	"github.com/bobbin-run/bobbin/nodeagent/internal/localize"
	"github.com/bobbin-run/bobbin/nodeagent/internal/logs"
	"github.com/bobbin-run/bobbin/nodeagent/internal/service"
	"github.com/bobbin-run/bobbin/nodeagent/tracker"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/sandbox"
)

// What the data folder holds, beside the logs and the cache.
const (
	lockFile        = "agent.lock"
	applicationsDir = "applications"
	compilersDir    = "compilers"
)

func (a *Agent) atEnd(f func()) {
	a.closers = append(a.closers, func() error { f(); return nil })
}

func (a *Agent) openFolders(context.Context) (err error) {
	c := &a.config
	for _, dir := range []*string{&c.DataDir, &c.LogDir, &c.CacheDir} {
		if *dir, err = filepath.Abs(*dir); err == nil {
			err = disk.MkdirTraversable(*dir)
		}
		if err != nil {
			return fmt.Errorf("make the node's folders: %w", err)
		}
	}
	lock, err := os.OpenFile(filepath.Join(c.DataDir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("lock the data folder: %w", err)
	}
	a.atEnd(func() { disk.Unlock(lock) })
	if err = disk.TryLock(lock, true); errors.Is(err, disk.ErrLocked) {
		return fmt.Errorf("another NodeManager is using %s; stop it, or give this one a data_dir of its own", c.DataDir)
	}
	a.logs = logs.Store{Root: c.LogDir, MaxAge: c.Retention.LogAge, MaxSize: c.Retention.LogSize}
	a.sweeper = &logs.Sweeper{Store: a.logs}
	return err
}

func (a *Agent) openRuntime(context.Context) (err error) {
	c := a.config
	a.runtime, err = sandbox.Open(sandbox.Config{
		Isolation: c.Isolation, Name: c.DataDir, CgroupPath: c.CgroupPath, Reserve: c.Reserve,
		Burst: c.Burst, IO: c.IO, SystemFolders: c.SystemFolders, Tethered: c.Tethered, Wasmtime: a.options.Wasmtime,
	})
	if err != nil {
		return err
	}
	a.closers = append(a.closers, a.runtime.Close)
	for _, check := range a.runtime.Checks() {
		if !check.Available {
			a.log.Info("containers lack a layer", "layer", check.Layer, "cause", check.Detail)
		}
	}
	if check := a.runtime.Wasmtime(); !check.Available && a.options.Wasmtime != "" {
		a.log.Warn("the node lacks the engine wasmtime", "cause", check.Detail, "advice", check.Advice)
	}
	// Nobody waits for the compilations of an earlier agent.
	dir := filepath.Join(c.DataDir, compilersDir)
	if err := disk.MkdirTraversable(dir); err != nil {
		return err
	}
	listing, err := os.ReadDir(dir)
	for _, item := range listing {
		err = errors.Join(err, containers.RemoveOrphan(a.runtime, filepath.Join(dir, item.Name())))
	}
	return err
}

func (a *Agent) listen(context.Context) (err error) {
	if a.listener, err = net.Listen("tcp", a.config.Listen); err != nil {
		return err
	}
	a.atEnd(func() { a.listener.Close() })
	a.address = a.config.Advertise
	if a.address != "" {
		return nil
	}
	bound := a.listener.Addr().(*net.TCPAddr)
	host, _, err := net.SplitHostPort(a.config.Listen)
	if bound.IP.IsUnspecified() {
		host, err = os.Hostname()
	}
	a.address = "https://" + net.JoinHostPort(host, strconv.Itoa(bound.Port))
	return err
}

func (a *Agent) enrol(ctx context.Context) (err error) {
	if a.member, err = a.config.Enrol(ctx, a.config.Name); err == nil {
		a.atEnd(a.member.Manager.Close)
	}
	return err
}

// assemble joins the parts. Adopted containers are served from here on, whether
// or not the ResourceManager can be reached.
func (a *Agent) assemble(context.Context) (err error) {
	c := &a.config
	if c.Resources, err = c.capacity(); err != nil {
		return err
	}
	if a.cache, err = cache.Open(c.CacheDir, c.Retention.CacheSize); err != nil {
		return err
	}
	aux := map[string]service.Aux{}
	for _, s := range a.options.Services {
		if err := ids.CheckName("auxiliary service", s.Name); err != nil {
			return err
		}
		aux[s.Name] = s.Serve
	}
	client := bobbinv1connect.NewTrackerServiceClient(a.member.Manager, rpc.ManagerURL, rpc.ClientOptions())
	gate, err := gateway.New(c.Name, c.Addresses, a.member.Identity, client)
	if err != nil {
		return err
	}
	a.atEnd(gate.Close)
	err = a.openContainers(containers.Config{
		Node: c.Name, Capacity: c.Resources, Builtins: a.options.Builtins, FirstUID: c.UIDs.First + 1, UIDs: c.UIDs.Count - 1,
		Limits: containers.Limits{
			Pids: c.Limits.Pids, MaxPids: c.Limits.MaxPids, Disk: c.Limits.Disk, Log: c.Limits.Log, Files: c.Limits.Files,
			RunTime: c.Limits.RunTime, Grace: c.Limits.Grace, Output: c.Limits.Output,
		},
		Devices: c.containerDevices(), Sweeper: a.sweeper, MinFree: c.Health.MinFree,
		Tracker: client, Gateway: gate, Cache: a.cache, Localizer: a.newLocalizer(),
	})
	if err != nil {
		return err
	}
	// Adopted containers already use the gateway, but none of their calls can reach Local
	// before it is set: they have no tokens until the node has registered.
	a.handler = service.New(a.containers, a.logs, aux)
	gate.Local = a.handler
	a.health = &health.Checker{Folders: c.disks(), MinFree: c.Health.MinFree, Script: c.Health.Script, Timeout: c.Health.Timeout}
	a.tracker = &tracker.Tracker{Client: client, Node: a.containers, Logs: a.uploader, Log: a.log, Description: &pb.RegisterNodeRequest{
		Address: a.address, Rack: c.Rack, Label: c.Label, Isolation: string(a.Isolation()), Capacity: protocol.ToProto(c.Resources),
		Version: version.Read().Version, FeatureLevel: protocol.FeatureLevel, Traits: a.traits(),
	}}
	return nil
}

func (a *Agent) openContainers(config containers.Config) (err error) {
	c := a.config
	private := slices.Concat(a.options.Private, []string{c.DataDir, c.LogDir, c.CacheDir, cmp.Or(c.Certificate, c.DataDir)})
	if config.Private, err = files.NewPrivate(private...); err != nil {
		return err
	}
	a.uploader = logs.NewUploader(a.logs, a.log)
	config.Uploader = a.uploader
	config.Dir, config.Runtime, config.Logs, config.Log = filepath.Join(c.DataDir, applicationsDir), a.runtime, a.logs, a.log
	if a.containers, err = containers.Open(config); err == nil {
		a.atEnd(a.containers.Detach)
	}
	return err
}

func (a *Agent) newLocalizer() *localize.Localizer {
	c := a.config
	limits := sandbox.CompileLimits{Memory: c.Limits.CompileMemory, Timeout: c.Limits.CompileTimeout, UID: c.UIDs.First}
	confined := func(compile func(context.Context, string, string, sandbox.CompileLimits) error) localize.Compiler {
		return func(ctx context.Context, moduleDir string) error {
			return compile(ctx, filepath.Join(c.DataDir, compilersDir, rand.Text()), moduleDir, limits)
		}
	}
	l := localize.New(a.cache, confined(a.runtime.Compile), c.Limits.Compilers, wasm.Engine)
	l.Unpack = func(ctx context.Context, treeDir string, archives []io.Reader, options untar.Options) error {
		return a.runtime.Unpack(ctx, filepath.Join(c.DataDir, compilersDir, rand.Text()), treeDir, c.UIDs.First, archives, options)
	}
	if a.runtime.Wasmtime().Available {
		l.Wasmtime = &localize.Engine{Name: a.runtime.WasmtimeEngine, Compile: confined(a.runtime.CompileForWasmtime)}
	}
	return l
}

func (a *Agent) traits() []string {
	if a.runtime.Wasmtime().Available {
		return []string{protocol.Platform, protocol.Wasmtime}
	}
	return []string{protocol.Platform}
}

// register starts the node's server before it registers, since the ResourceManager may call before its answer arrives.
func (a *Agent) register(ctx context.Context) error {
	handler := service.WithMonitoring(a.handler, a.containers, a.member.Identity, a.config.MetricsTokenHash)
	server := rpc.NewServer(a.member.Identity, handler, a.log)
	gateway.KeepCallsApart(server.HTTP2)
	served := make(chan struct{})
	go func() {
		defer close(served)
		if err := server.ServeTLS(a.listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			a.halt(fmt.Errorf("serve on %s: %w", a.listener.Addr(), err))
		}
	}()
	a.atEnd(func() {
		server.Close()
		<-served
	})
	a.checkHealth(ctx, false)
	return a.tracker.Register(ctx)
}

// capacity fills in from the host what the config leaves out.
func (c *Config) capacity() (resource.Resource, error) {
	r := c.withDevices()
	if r.Memory == 0 || r.CPU == 0 {
		host, err := HostResources(c.Reserve)
		if err != nil {
			return r, err
		}
		orElse(&r.Memory, host.Memory)
		orElse(&r.CPU, host.CPU)
	}
	free, _, err := disk.Free(c.DataDir)
	orElse(&r.Disk, max(free-c.Health.MinFree, 0)/resource.MiB*resource.MiB)
	return r, err
}

// disks lists the folders whose disks are checked.
func (c *Config) disks() []string {
	dirs := []string{c.DataDir}
	for _, dir := range []string{c.LogDir, c.CacheDir} {
		if !protocol.Within(dir, c.DataDir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
