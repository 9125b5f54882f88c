package containers

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/nodeagent/internal/cache"
	"github.com/bobbin-run/bobbin/nodeagent/internal/logs"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

// sampleInterval is how often a running container's usage is measured.
const sampleInterval = time.Second

// A Container is one container, from its acceptance until it is forgotten or its application is finished.
type Container struct {
	m    *Manager
	app  *application
	id   ids.Container
	name string
	user string
	size resource.Resource

	// ctx ends when the container is to stop, or the agent detaches.
	ctx    context.Context
	cancel context.CancelFunc
	// These are closed in this order, though opened may never be.
	recorded chan struct{} // its token is spent
	opened   chan struct{} // door is set
	ended    chan struct{} // its processes are gone
	done     chan struct{} // its goroutine has returned

	// turn is closed once no container before it in its lease is left.
	turn chan struct{}

	// These belong to its goroutine.
	launch       *pb.Launch
	modules      []*cache.Entry // in the launch's order
	archives     []*cache.Entry // likewise; an agent that adopts the container keeps them among the modules
	image        *cache.Entry   // likewise
	mountedUnder *pb.Policy     // if it has mounts; an agent that adopts it takes the last that was recorded
	sandbox      *sandbox.Container
	door         *doorServer
	recovered    bool // an earlier agent accepted it
	adopted      bool // an earlier agent also started it
	detached     bool // it is left to a later agent
	// fetching and compiling are how long its set-up spent on each.
	fetching, compiling time.Duration

	// The manager's lock guards the rest.
	status           *pb.ContainerStatus // replaced and never changed, so that it can be shared
	told             pb.ContainerState   // the state in the last status that listed it
	stop             *stop
	reserved         bool     // its size is taken from the manager's ledger
	devices          []string // the device files that it sees; only its goroutine sets them
	token            string
	expires, renewAt time.Time
}

// add puts a container in the manager's maps. Unless it has ended, the caller starts its goroutine.
func (m *Manager) add(app *application, id ids.Container, status *pb.ContainerStatus) *Container {
	c := &Container{
		m: m, app: app, id: id, name: id.String(), user: cmp.Or(app.user, app.id.String()),
		size: protocol.FromProto(status.GetResource()), status: status,
		recorded: make(chan struct{}), opened: make(chan struct{}), ended: make(chan struct{}), done: make(chan struct{}),
	}
	app.containers[id] = c
	if status.GetState() == pb.ContainerState_CONTAINER_STATE_ENDED {
		close(c.ended)
		close(c.done)
		return c
	}
	if status.GetState() == pb.ContainerState_CONTAINER_STATE_UNSPECIFIED {
		status.Id, status.Node, status.Isolation = c.name, m.config.Node, string(m.config.Runtime.Isolation())
		status.State = pb.ContainerState_CONTAINER_STATE_LOCALIZING
	}
	if status.GetRole() == pb.ContainerRole_CONTAINER_ROLE_MASTER && id.Attempt >= app.attempt {
		app.master = c
	}
	c.ctx, c.cancel = context.WithCancel(m.attached)
	m.live[id] = c
	c.joinLease()
	return c
}

// ID names the container.
func (c *Container) ID() ids.Container { return c.id }

// Status returns the container's current status, which the caller must not change.
func (c *Container) Status() *pb.ContainerStatus {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return c.status
}

// Ended is closed once its processes are gone and its logs are complete.
func (c *Container) Ended() <-chan struct{} { return c.ended }

// HasLocalMaster reports whether its application's master is on this node.
func (c *Container) HasLocalMaster() bool { return c.m.Master(c.id.Application) != nil }

// StorageGrants are those of the container's launch.
func (c *Container) StorageGrants() []*pb.StorageGrant { return c.launch.GetStorage() }

// Stop begins to stop the container. The first reason that is given counts.
func (c *Container) Stop(reason pb.ExitReason, diagnostics string) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.requestStop(newStop(reason, diagnostics))
}

func (c *Container) requestStop(why *stop) {
	if c.stop == nil && c.m.live[c.id] != nil {
		c.stop = why
		c.cancel()
	}
}

func (c *Container) stopRequest() *stop {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	return c.stop
}

func (c *Container) update(change func(*pb.ContainerStatus)) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.status = proto.CloneOf(c.status)
	change(c.status)
}

func (c *Container) dir() string      { return filepath.Join(c.app.dir, c.name) }
func (c *Container) storeDir() string { return filepath.Join(c.app.storeDir(), c.name) }

// run is the container's goroutine. It takes the steps that are left, watches
// the payload and cleans up; or it returns early, when the agent detaches.
func (c *Container) run(steps []step) {
	defer close(c.done)
	defer c.release()
	var err error
	if !c.recovered {
		err = c.record()
	}
	close(c.recorded)
	for _, step := range steps {
		if err == nil && c.ctx.Err() == nil {
			err = step(c, c.ctx)
		}
	}
	var outcome outcome
	why := c.stopRequest()
	switch {
	case c.sandbox != nil:
		outcome, c.detached = c.watch(err)
	case why != nil:
		outcome = why.outcome()
	case c.m.attached.Err() != nil:
		c.detached = true
	default:
		outcome = setUpFailure(err)
	}
	if !c.detached {
		c.end(outcome)
	}
}

// watch returns how the payload ended, or that the agent has detached. failure is
// an error of the set-up that came after the payload had started, and stops it.
func (c *Container) watch(failure error) (_ outcome, detached bool) {
	if failure != nil {
		c.Stop(pb.ExitReason_EXIT_REASON_FAILED, failure.Error())
	}
	if protocol.HasMounts(c.launch) {
		c.m.mu.Lock()
		launch, policy := c.launch, cmp.Or(c.mountedUnder, c.app.policy.Policy)
		c.m.mu.Unlock()
		c.m.workers.Go(func() { c.guardMounts(c.ctx, launch, policy) })
	}
	sample := time.NewTicker(sampleInterval)
	defer sample.Stop()
	cancelled, lasting := c.ctx.Done(), time.After(newsDelay)
	c.noteScratch()
	for {
		select {
		case <-c.sandbox.Done():
			exit, err := c.sandbox.Wait(context.Background())
			if err != nil {
				return outcome{}, true
			}
			return c.deliverOutputs(c.outcomeOf(exit))
		case <-lasting: // A short container is spared this record. Without it, the next agent would only misdate its start.
			c.saveOrWarn(c.Status())
		case <-sample.C:
			usage := usageOf(c.sandbox.Usage())
			c.update(func(s *pb.ContainerStatus) { s.Usage = usage })
			c.noteScratch()
		case <-cancelled:
			cancelled = nil
			if c.stopRequest() != nil {
				c.saveOrWarn(c.Status()) // so that the next agent knows why
				c.sandbox.Stop()
			}
		case <-c.m.attached.Done():
			c.saveOrWarn(c.Status())
			return outcome{}, true
		}
	}
}

// end records the outcome before it is reported, and reports it before the slow
// removal of the working directory.
func (c *Container) end(o outcome) {
	c.closeDoor()
	status := proto.CloneOf(c.Status())
	status.State, status.Ended = pb.ContainerState_CONTAINER_STATE_ENDED, timestamppb.Now()
	status.Reason, status.ExitCode, status.Diagnostics = o.reason, o.code, o.diagnostics
	status.Output = o.output
	sizes := c.m.config.Logs.Sizes(c.id)
	if status.Started != nil {
		status.EmptyLogs = sizes.Empty()
	}
	status.StdoutBytes, status.StderrBytes = o.stdout, o.stderr
	if o.usage != nil {
		status.Usage = o.usage
	}
	if c.adopted && o.wall > 0 { // It may have ended while no agent watched.
		status.Ended = timestamppb.New(status.Started.AsTime().Add(o.wall))
	}
	c.saveOrWarn(status)
	if o.warning != "" {
		c.m.config.Log.Warn("a container reported a problem with this node", "container", c.name, "problem", o.warning)
	}
	if o.reason == pb.ExitReason_EXIT_REASON_FAILED || o.warning != "" {
		for _, entry := range c.cached() {
			c.m.config.Cache.Verify(entry) // before the task is tried again
		}
	}

	c.m.mu.Lock()
	c.status, c.token = status, ""
	delete(c.m.live, c.id)
	if c.reserved {
		c.m.room.give(c.size)
	}
	c.m.exits[status.Reason]++
	c.m.endedCPU += status.Usage.GetCpuSeconds()
	c.m.config.Uploader.Add(c.id, sizes)
	c.m.outbox[c.name] = status
	if c.followers() >= minFollowers {
		c.m.reportSoon()
	} else {
		signal(c.m.changed)
	}
	c.m.mu.Unlock()
	close(c.ended)
	if sizes != (logs.Sizes{}) {
		signal(c.m.ends)
	}
	c.m.config.Log.Debug("container ended", "container", c.name, "reason", o.reason, "code", o.code)

	if err := errors.Join(c.removeFiles(), c.app.forgetOld()); err != nil {
		c.m.config.Log.Warn("could not remove all of a container's files", "container", c.name, "error", err)
	}
}

func (c *Container) removeFiles() error {
	if c.sandbox != nil {
		return c.sandbox.Remove()
	}
	return tempdir.RemoveAll(c.dir())
}

// release frees what the agent's own process holds for the container.
func (c *Container) release() {
	c.cancel()
	c.closeDoor()
	c.vacate()
	c.leaveLease()
	for _, entry := range c.cached() {
		entry.Release()
	}
	c.launch, c.modules, c.archives, c.image, c.sandbox = nil, nil, nil, nil, nil
}
