package core

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/scheduler"
)

// An Application is a read-only view of an application. It is valid until the next call that
// changes the core.
type Application struct {
	core *Core
	app  *application
}

// Application finds an application, live or ended.
func (c *Core) Application(id string) (Application, error) {
	app, err := c.find(id)
	return Application{c, app}, err
}

// Applications yields those older than before, or all if that is zero, newest first.
func (c *Core) Applications(before ids.Application) iter.Seq[Application] {
	return func(yield func(Application) bool) {
		end := len(c.byAge)
		if before.Number > 0 {
			end, _ = c.position(before)
		}
		for _, app := range slices.Backward(c.byAge[:end]) {
			if !yield(Application{c, app}) {
				return
			}
		}
	}
}

func (a Application) ID() string                 { return a.app.name }
func (a Application) Number() int64              { return a.app.id.Number }
func (a Application) Name() string               { return a.app.record.Report.Name }
func (a Application) Type() string               { return a.app.record.Report.Type }
func (a Application) User() string               { return a.app.record.Report.User }
func (a Application) Queue() string              { return a.app.record.Report.Queue }
func (a Application) Version() uint64            { return a.app.record.Report.Version }
func (a Application) Submission() *pb.Submission { return a.app.record.Submission }

// AddedBlobs are those that the application's containers have stored.
func (a Application) AddedBlobs() []string {
	blobs := a.Submission().Blobs
	return blobs[len(blobs)-int(a.app.record.AddedBlobs):]
}

// HasResult reports whether the application succeeded with an output among its blobs.
func (a Application) HasResult() bool {
	succeeded := a.app.record.Verdict.GetStatus() == pb.FinalStatus_FINAL_STATUS_SUCCEEDED
	return succeeded && a.app.record.Report.Progress.GetResult() != ""
}

// Ended means that the full report is in the store, and only the brief one here.
func (a Application) Ended() bool { return a.app.phase == ended }

// Submitted is when it was admitted.
func (a Application) Submitted() time.Time { return a.app.record.Report.Submitted.AsTime() }

// Finished is when it ended, or zero.
func (a Application) Finished() time.Time {
	if !a.Ended() {
		return time.Time{}
	}
	return a.app.record.Report.Finished.AsTime()
}

// State is the state that its report shows.
func (a Application) State() pb.ApplicationState { return a.app.state() }

// HeldBack reports whether its master runs, and waits for a first container to work in.
func (a Application) HeldBack() bool { return a.core.scheduler.HeldBack(a.app.name) }

// Report returns the report of an application that has not ended, without its containers.
func (a Application) Report() *pb.ApplicationReport {
	report := a.app.report()
	report.HeldBack = a.HeldBack()
	return report
}

// Brief returns the report for a list.
func (a Application) Brief() *pb.ApplicationReport {
	if a.Ended() {
		return proto.CloneOf(a.app.record.Report)
	}
	return brief(a.Report())
}

// Containers lists the containers of an application that has not ended. It may
// leave out those that had ended by the given version.
func (a Application) Containers(since uint64) []*pb.ContainerStatus { return a.app.containers(since) }

// Container returns the status of one of the application's containers, or nil.
func (a Application) Container(id string) *pb.ContainerStatus {
	if ctr := a.app.live[id]; ctr != nil {
		return ctr.status
	}
	return a.app.past.byID[id].status
}

// Over reports whether a container of the application has lost its rights: it
// has ended, is being stopped, or belongs to an attempt that was superseded.
func (a Application) Over(id ids.Container) bool {
	if ctr := a.app.live[id.String()]; ctr != nil {
		return ctr.stopOrder != nil
	}
	if a.app.isUnmanagedMaster(id) {
		return a.app.phase != active
	}
	// An unknown container keeps its rights only if an earlier core granted it to the current attempt:
	// it may be starting, and its node may not have reported it yet.
	mayBeStarting := id.Epoch < a.core.cluster.Epoch && id.Attempt == a.app.record.Report.Attempt
	return a.app.phase != active || !mayBeStarting || a.app.hasEnded(id.String())
}

// RunsOn reports whether a node has, or may have, one of the application's containers.
func (a Application) RunsOn(node string) bool {
	n := a.core.nodes[node]
	if n == nil || a.Ended() {
		return false
	}
	for _, ctr := range n.containers {
		if ctr.app == a.app {
			return true
		}
	}
	// A container of the last ResourceManager may start before this one hears of it.
	return a.app.recovered || a.app.nodes[node] != nil
}

func (app *application) state() pb.ApplicationState {
	switch {
	case app.phase == ended:
		return app.record.Verdict.State
	case app.phase == admitting:
		return pb.ApplicationState_APPLICATION_STATE_SUBMITTED
	case app.session != nil:
		return pb.ApplicationState_APPLICATION_STATE_RUNNING
	case app.record.Report.Started != nil && (app.phase > active || app.attempt.inherited):
		// Its master has exited, or has yet to register with this core. It does not go back to ACCEPTED.
		return pb.ApplicationState_APPLICATION_STATE_RUNNING
	}
	return pb.ApplicationState_APPLICATION_STATE_ACCEPTED
}

func (app *application) report() *pb.ApplicationReport {
	own := app.record.Report
	return &pb.ApplicationReport{
		Id: own.Id, Name: own.Name, Type: own.Type, User: own.User, Queue: own.Queue, Priority: own.Priority,
		State: app.state(), Diagnostics: own.Diagnostics, Submitted: own.Submitted, Started: own.Started,
		Progress: own.Progress, TrackingUrl: own.TrackingUrl, Attempt: own.Attempt, Version: own.Version,
		Allocated: allocated(app.live), ContainersOmitted: app.past.omitted,
		Attempts: own.Attempts, Used: used(app.live), Consumed: app.consumed(), LiveContainers: int32(len(app.live)),
		Job: app.record.Submission.GetJob(),
	}
}

func (app *application) withVerdict(report *pb.ApplicationReport) *pb.ApplicationReport {
	verdict := app.record.Verdict
	report.State, report.FinalStatus, report.Diagnostics = verdict.State, verdict.Status, verdict.Diagnostics
	report.Finished = app.record.Report.Finished
	if verdict.Status == pb.FinalStatus_FINAL_STATUS_SUCCEEDED && report.Progress.GetFraction() < 1 { // A master need not say so.
		report.Progress = cmp.Or(proto.CloneOf(report.Progress), &pb.Progress{})
		report.Progress.Fraction = 1
	}
	return report
}

// brief cuts a report down to what a list shows. It changes the report in place.
func brief(report *pb.ApplicationReport) *pb.ApplicationReport {
	line, _, _ := strings.Cut(report.Diagnostics, "\n")
	report.Diagnostics = fmt.Sprintf("%.300s", line)
	report.Progress = &pb.Progress{Fraction: report.Progress.GetFraction(), Result: report.Progress.GetResult()}
	report.Attempts, report.Job = nil, nil
	return report
}

// Why says what holds an application back.
func (a Application) Why() []string {
	c, app := a.core, a.app
	master := app.attempt.master
	switch {
	case app.phase == ended:
		return nil
	case app.dirty && !c.unsaved.retryAt.IsZero():
		return []string{"The ResourceManager cannot write its state; its log says why."}
	case c.expected > 0 && (app.attempt.inherited || app.phase == stopping):
		return []string{fmt.Sprintf(
			"The ResourceManager has restarted, and waits up to %v for %d nodes to report (timeouts.node).",
			c.config.NodeTimeout, c.expected)}
	case app.phase > active:
		return []string{fmt.Sprintf("It has ended, and waits for %d containers to stop.", len(app.live))}
	case app.unmanaged() && app.session == nil:
		return []string{"Its master is unmanaged, and has not registered. Start it with BOBBIN_ATTACH=" + app.name + "."}
	case master != nil && master.status.State < pb.ContainerState_CONTAINER_STATE_RUNNING:
		return []string{fmt.Sprintf("Node %s is fetching its master's files and starting it.", master.node.name)}
	case master != nil && app.session == nil:
		return []string{fmt.Sprintf("Its master runs on node %s and has %v to register (timeouts.master).",
			master.node.name, c.config.MasterTimeout)}
	}
	reasons := c.scheduler.Why(app.name, c.now)
	localizing := 0
	for _, ctr := range app.live {
		if ctr.status.State == pb.ContainerState_CONTAINER_STATE_LOCALIZING && ctr == ctr.lease.members[0] {
			localizing++
		}
	}
	if localizing > 0 {
		reasons = append(reasons, fmt.Sprintf("Nodes are fetching files and compiling modules for %d of its containers.",
			localizing))
	}
	return reasons
}

// Nodes reports on every node that has ever registered, by name.
func (c *Core) Nodes() (reports []*pb.NodeReport) {
	for _, n := range inOrder(c.nodes) {
		reports = append(reports, c.Node(n.name))
	}
	return reports
}

// Node reports on one node, or returns nil.
func (c *Core) Node(name string) *pb.NodeReport {
	n := c.nodes[name]
	if n == nil {
		return nil
	}
	report := proto.CloneOf(n.report)
	report.Label, report.Containers = c.label(report), int32(len(n.containers))
	report.Allocated, report.Used = allocated(n.containers), used(n.containers)
	if n.session != 0 {
		report.LastHeartbeat = timestamppb.New(n.heard)
	}
	return report
}

// Queues reports on the tree, each parent before its children.
func (c *Core) Queues() (reports []*pb.QueueReport) {
	var walk func(q scheduler.QueueStatus)
	walk = func(q scheduler.QueueStatus) {
		chain := c.scheduler.Chain(q.Path)
		reports = append(reports, &pb.QueueReport{
			Name: q.Path, State: pb.QueueState(pb.QueueState_value["QUEUE_STATE_"+strings.ToUpper(q.State)]),
			Leaf:      len(q.Children) == 0 && len(chain) > 1 && !chain[len(chain)-1].Parent,
			Guarantee: protocol.ToProto(q.Guarantee), Maximum: protocol.ToProto(q.Max), Share: protocol.ToProto(q.Share),
			Allocated: protocol.ToProto(q.Allocated), Demand: protocol.ToProto(q.Demand),
			RunningApplications: int32(q.RunningApps), WaitingApplications: int32(q.WaitingApps),
			SteadyShare: protocol.ToProto(q.Steady), Containers: int32(q.Containers), PendingContainers: q.Pending,
			HeldBackApplications: int32(q.HeldBackApps),
		})
		for _, child := range q.Children {
			walk(child)
		}
	}
	walk(c.scheduler.Queues())
	c.addQueueUse(reports)
	return reports
}

func allocated(containers map[string]*container) *pb.Resource {
	var sum tally
	for _, ctr := range containers {
		if ctr == ctr.lease.members[0] {
			sum.add(ctr.lease.Resource, 1)
		}
	}
	return protocol.ToProto(sum.resource())
}

// A tally sums resources.
type tally resource.Resource

func (t *tally) add(r resource.Resource, times int64) {
	t.Memory += r.Memory * resource.Bytes(times)
	t.CPU += r.CPU * resource.CPU(times)
	t.Disk += r.Disk * resource.Bytes(times)
	for name, count := range r.Named {
		if t.Named == nil {
			t.Named = map[string]int64{}
		}
		t.Named[name] += count * times
	}
}

// resource returns a copy of the sum, with nothing below zero.
func (t *tally) resource() resource.Resource {
	r := resource.Resource{Memory: max(t.Memory, 0), CPU: max(t.CPU, 0), Disk: max(t.Disk, 0)}
	for name, count := range t.Named {
		if r.Named == nil {
			r.Named = map[string]int64{}
		}
		r.Named[name] = max(count, 0)
	}
	return r
}
