package spark

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/human"
)

const (
	// sharePatience spares executors, which are costly to start, a dip in the share that passes at once.
	sharePatience = 2 * time.Second
	// leaveTime is how long an executor that is given back has to finish its tasks and hand over its data.
	leaveTime = 30 * time.Second
	// An executor that fails within shortLife never worked. After maxFalseStarts of those in a row, the application fails.
	shortLife      = 20 * time.Second
	maxFalseStarts = 5
	// maxAsked bounds the executors that are asked for at once. Spark may want one for each task.
	maxAsked = 1000
)

// A pool keeps as many executors as the driver wants, within the application's share.
type pool struct {
	master *amsdk.Master
	uiKey  string

	// driver and settings are those of the SparkContext, and nil while there is none.
	driver   net.Conn
	settings *executorSettings
	want     int

	asks      map[amsdk.AskID]int
	executors map[string]*executor // by container
	started   int                  // numbers them
	hosts     map[string]string    // by node

	share       *amsdk.Resource
	overSince   time.Time // when the executors began to exceed the share
	falseStarts int
}

type executor struct {
	number  int
	leaveBy time.Time // zero unless it has been told to leave
	stopped bool
}

func (e *executor) stays() bool { return e.leaveBy.IsZero() && !e.stopped }

func newPool(m *amsdk.Master, uiKey string) *pool {
	return &pool{master: m, uiKey: uiKey, asks: map[amsdk.AskID]int{}, executors: map[string]*executor{}, hosts: map[string]string{}}
}

// serve returns when ctx ends, or the application must fail.
func (p *pool) serve(ctx context.Context, listener net.Listener) (err error) {
	var receiver sync.WaitGroup
	defer receiver.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	messages := make(chan message)
	receiver.Go(func() { receive(ctx, listener, messages) })
	for ticks := time.Tick(sharePatience / 4); err == nil; p.adjust() {
		select {
		case next := <-messages:
			p.obey(next)
		case event, open := <-p.master.Events():
			if !open {
				return p.master.Err()
			}
			err = p.handle(ctx, event)
		case <-ticks:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return err
}

func (p *pool) obey(m message) {
	switch m.Op {
	case "hello":
		p.driver, p.settings = m.from, m.Executor
		_ = p.master.SetTrackingURL(m.UI + "/?key=" + p.uiKey) // It fails if Spark has no UI.
	case "want":
		p.want = m.Count
	case "kill":
		for container, e := range p.executors {
			if strconv.Itoa(e.number) == m.ID {
				p.stop(container, "Spark no longer needs it")
			}
		}
	case opGone:
		p.driver, p.want = nil, 0
		for container := range p.executors {
			p.stop(container, "its SparkContext has ended")
		}
	}
}

func (p *pool) tell(m message) {
	if p.driver != nil {
		_ = json.NewEncoder(p.driver).Encode(m) // If the driver has gone, the next message says so.
	}
}

func (p *pool) handle(ctx context.Context, event amsdk.Event) error {
	switch event := event.(type) {
	case amsdk.Granted:
		p.launch(ctx, event)
	case amsdk.Refused:
		return fmt.Errorf("an executor of %v cannot run: %s", p.size(), event.Reason)
	case amsdk.Exited:
		return p.exited(event.ContainerStatus)
	case amsdk.PreemptionWarning:
		if !event.Deadline.IsZero() {
			p.dismiss(event.Container, "the cluster is about to take its container")
		}
	case amsdk.ShareChanged:
		p.share = event.Share
	case amsdk.NodeLost:
		delete(p.hosts, event.Node)
	}
	return nil
}

func (p *pool) size() amsdk.Resource {
	s := p.settings
	return amsdk.Resource{Memory: amsdk.Bytes(s.MemoryMiB) * amsdk.MiB, CPU: amsdk.CPU(s.Cores) * amsdk.Core, Named: s.Resources}
}

// staying lists the containers of the executors that are not on their way out, oldest first.
func (p *pool) staying() []string {
	all := slices.DeleteFunc(
		slices.Collect(maps.Keys(p.executors)),
		func(container string) bool { return !p.executors[container].stays() },
	)
	slices.SortFunc(all, func(a, b string) int { return p.executors[a].number - p.executors[b].number })
	return all
}

// adjust brings the asks and the executors in line with what is wanted and allowed.
func (p *pool) adjust() {
	for container, e := range p.executors {
		if !e.leaveBy.IsZero() && time.Now().After(e.leaveBy) {
			p.stop(container, "it was given back, and did not leave in time")
		}
	}
	p.giveBackExcess()
	held := len(p.staying())
	missing := min(max(p.want-held, 0), maxAsked)
	for _, count := range p.asks {
		missing -= count
	}
	if missing > 0 {
		p.asks[p.master.Ask(amsdk.Ask{Count: missing, Resource: p.size()})] = missing
	}
	for id, count := range p.asks {
		if less := min(count, -missing); less > 0 {
			p.master.Cancel(id, less)
			p.asks[id], missing = count-less, missing+less
		}
	}
	maps.DeleteFunc(p.asks, func(_ amsdk.AskID, count int) bool { return count == 0 })
	p.master.SetProgress(&amsdk.Progress{Status: fmt.Sprintf("%s, of %d that Spark wants", human.Count(held, "executor"), p.want)})
}

// giveBackExcess leaves one executor however small the share. Only preemption takes that.
func (p *pool) giveBackExcess() {
	staying := p.staying()
	allowed := len(staying)
	if p.share != nil && allowed > 1 {
		allowed = max(1, min(int(p.share.Memory/p.size().Memory), int(p.share.CPU/p.size().CPU)))
	}
	if allowed >= len(staying) {
		p.overSince = time.Time{}
		return
	}
	p.overSince = cmp.Or(p.overSince, time.Now())
	if time.Since(p.overSince) >= sharePatience {
		for _, container := range staying[allowed:] {
			p.dismiss(container, "another application is owed its room")
		}
	}
}

// dismiss has Spark decommission an executor, which then exits by itself.
func (p *pool) dismiss(container, why string) {
	if e := p.executors[container]; e != nil && e.stays() {
		e.leaveBy = time.Now().Add(leaveTime)
		p.tell(message{Op: "leave", ID: strconv.Itoa(e.number), Reason: why})
	}
}

func (p *pool) stop(container, why string) {
	if e := p.executors[container]; !e.stopped {
		e.stopped = true
		p.master.Stop(container, amsdk.Killed, why)
	}
}

func (p *pool) launch(ctx context.Context, grant amsdk.Granted) {
	if p.asks[grant.Ask] == 0 { // It was cancelled too late.
		p.master.Release(grant.Container)
		return
	}
	p.asks[grant.Ask]--
	launch, err := p.master.Program(executorProgram)
	if err == nil && p.hosts[grant.Node] == "" {
		p.hosts[grant.Node], err = hostOf(ctx, p.master, grant.Node)
	}
	if err != nil { // The node has just gone, so ask again.
		p.master.Release(grant.Container)
		return
	}
	p.started++
	p.executors[grant.Container] = &executor{number: p.started}
	s, attempt, id, host := p.settings, p.master.Attempt(), strconv.Itoa(p.started), p.hosts[grant.Node]
	cores := strconv.FormatInt(s.Cores, 10)
	native := launch.GetNative()
	native.Argv = slices.Concat(native.GetArgv(), []string{s.ClassPath, "-XX:ActiveProcessorCount=" + cores}, s.JavaOptions, []string{
		"org.apache.spark.executor.CoarseGrainedExecutorBackend", "--driver-url", s.Driver, "--executor-id", id,
		"--hostname", host, "--cores", cores, "--app-id", attempt.Application,
	})
	launch.Name, launch.Env = "executor "+id, map[string]string{"SPARK_LOCAL_IP": host}
	maps.Copy(launch.Env, s.Env)
	p.master.Launch(grant.Container, launch)
}

func (p *pool) exited(status *amsdk.ContainerStatus) error {
	e := p.executors[status.GetId()]
	if e == nil {
		return nil
	}
	delete(p.executors, status.GetId())
	const killedBySignal = 128 + 9
	crashed := status.GetReason() == amsdk.Failed && status.GetExitCode() != killedBySignal
	ownFault := e.stays() && (crashed || status.GetReason() == amsdk.OutOfMemory)
	reason := fmt.Sprintf("%s ended on %s: %s", status.GetId(), status.GetNode(), cmp.Or(status.GetDiagnostics(), "it exited"))
	if status.GetReason() == amsdk.OutOfMemory {
		reason += "; raise spark.executor.memoryOverhead"
	}
	p.tell(message{Op: "exited", ID: strconv.Itoa(e.number), Code: status.GetExitCode(), OwnFault: ownFault, Reason: reason})
	neverWorked := status.GetStarted() == nil || time.Since(status.GetStarted().AsTime()) < shortLife
	if !ownFault || !neverWorked {
		p.falseStarts = 0
		return nil
	}
	p.falseStarts++
	if p.falseStarts >= max(maxFalseStarts, 2*min(p.want, len(p.executors)+1)) {
		return fmt.Errorf("%d executors in a row failed as they started; %s", p.falseStarts, reason)
	}
	return nil
}
