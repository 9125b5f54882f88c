package runcmd

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// maxFollowed bounds the containers whose output is read at once. The rest wait their turn.
	maxFollowed = 256
	// maxLabelledLine is the length at which a line is broken, so that it can be shown.
	maxLabelledLine = 1 << 20
	// listingPause is the wait between two listings for each container that they hold.
	listingPause = 100 * time.Microsecond
)

// A taskOutput passes on what an application's tasks write, as they write it.
type taskOutput struct {
	stdout  io.Writer
	console *render.Console
	// alone means one task, whose tries are passed on in turn and untouched.
	// Otherwise each line is labelled with its task.
	alone bool
	// ofMaster passes on the master's output in place of the tasks'.
	ofMaster bool
	// implied is left off the start of a container's name, in its label.
	implied string

	writing sync.Mutex // held for each write

	mu sync.Mutex // guards tasks, and what it holds
	// tasks holds, by container, each try whose output is or was passed on.
	tasks map[string]*followedTask
}

// A followedTask is the latest status of a container, and what was read of its streams.
type followedTask struct {
	status *pb.ContainerStatus
	sizes  map[pb.LogStream]int64
	err    error // why a stream could not be read to its end
}

var logStreams = []pb.LogStream{pb.LogStream_LOG_STREAM_STDOUT, pb.LogStream_LOG_STREAM_STDERR}

func (inv *invocation) newTaskOutput() *taskOutput {
	o := &taskOutput{stdout: inv.Stdout, console: inv.Console, tasks: map[string]*followedTask{}}
	if inv.JSON {
		o.stdout = inv.Console
	}
	return o
}

// follow returns when the application has ended and all its output is passed on.
func (o *taskOutput) follow(ctx context.Context, c *client.Client, id string) error {
	group, ctx := errgroup.WithContext(ctx)
	changed, ended := make(chan struct{}, 1), make(chan struct{})
	group.Go(func() error {
		defer close(ended)
		_, err := c.Watch(ctx, id, func(*pb.ApplicationReport) {
			select {
			case changed <- struct{}{}:
			default:
			}
		})
		return err
	})
	var report *pb.ApplicationReport
	group.Go(func() error {
		turns := make(chan struct{}, maxFollowed)
		if o.alone {
			turns = make(chan struct{}, 1)
		}
		for {
			select {
			case <-changed:
			case <-ended:
			}
			news, err := c.Service.GetApplication(ctx, &pb.GetApplicationRequest{ApplicationId: id, SinceVersion: report.GetVersion()})
			if err != nil {
				return err
			}
			report = news.GetReport()
			for _, container := range report.GetContainers() {
				if isTask(container) == o.ofMaster || !hasOutput(container) || !o.track(container) {
					continue
				}
				turns <- struct{}{}
				if o.alone && len(o.tasks) > 1 {
					o.console.Note("bobbin: running the program again, on %s", container.GetNode())
				}
				group.Go(func() error {
					defer func() { <-turns }()
					return o.copyContainer(ctx, c, container)
				})
			}
			if client.Ended(report) {
				return nil
			}
			select {
			case <-time.After(time.Duration(len(report.GetContainers())) * listingPause):
			case <-ended:
			}
		}
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return o.missing(report)
}

func hasOutput(c *pb.ContainerStatus) bool {
	return c.GetState() == pb.ContainerState_CONTAINER_STATE_RUNNING || c.GetStarted() != nil
}

// track keeps a container's latest status, and reports whether the container is new.
func (o *taskOutput) track(status *pb.ContainerStatus) (isNew bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if task := o.tasks[status.GetId()]; task != nil {
		task.status = status
		return false
	}
	o.tasks[status.GetId()] = &followedTask{status: status, sizes: map[pb.LogStream]int64{}}
	return true
}

// missing says what was not passed on of the tasks that ended by themselves. The
// output of a try that was stopped or lost is not missed: it is no result.
func (o *taskOutput) missing(final *pb.ApplicationReport) error {
	for _, id := range slices.Sorted(maps.Keys(o.tasks)) {
		task := o.tasks[id]
		completed := task.status.GetReason() == pb.ExitReason_EXIT_REASON_COMPLETED
		failedForGood := task.status.GetReason() == pb.ExitReason_EXIT_REASON_FAILED && !appstatus.Succeeded(final)
		if !completed && !failedForGood {
			continue
		}
		if task.err != nil {
			return fmt.Errorf("read the output of %s: %w", task.status.GetName(), task.err)
		}
		for _, stream := range logStreams {
			if err := appstatus.CheckLog(task.status, stream, task.sizes[stream]); err != nil {
				return err
			}
		}
	}
	var done int
	for _, stage := range final.GetProgress().GetStages() {
		done += int(stage.GetDone())
	}
	// A report lists only so many containers, so some may have left it unseen.
	for _, task := range o.tasks {
		reason := task.status.GetReason()
		mayHaveCompleted := reason == pb.ExitReason_EXIT_REASON_COMPLETED || reason == pb.ExitReason_EXIT_REASON_UNSPECIFIED
		if mayHaveCompleted && task.err == nil {
			done--
		}
	}
	if done > 0 {
		return fmt.Errorf("%s ended faster than their output could be read", human.Count(done, "task"))
	}
	return nil
}

// copyContainer fails only if the output cannot be written. A log that cannot be
// read is no reason to stop the other tasks.
func (o *taskOutput) copyContainer(ctx context.Context, c *client.Client, container *pb.ContainerStatus) error {
	streams, ctx := errgroup.WithContext(ctx)
	for _, stream := range logStreams {
		if slices.Contains(container.GetEmptyLogs(), stream) {
			continue
		}
		streams.Go(func() error {
			w := &labelledWriter{to: o.stdout, mu: &o.writing}
			if stream == pb.LogStream_LOG_STREAM_STDERR {
				w.to = o.console
			}
			if !o.alone {
				w.label = "[" + render.OneLine(strings.TrimPrefix(container.GetName(), o.implied)) + "] "
			}
			err := c.CopyLog(ctx, w, client.Log{Container: container.GetId(), Stream: stream, Follow: true})
			w.flush()

			o.mu.Lock()
			defer o.mu.Unlock()
			task := o.tasks[container.GetId()]
			task.sizes[stream], task.err = w.size, cmp.Or(task.err, err)
			return w.err
		})
	}
	return streams.Wait()
}

// A labelledWriter writes whole lines, each after its label. With no label it
// writes bytes as they come.
type labelledWriter struct {
	to      io.Writer
	mu      *sync.Mutex // shared by all who write to the same place
	label   string
	partial []byte
	size    int64 // of all that it was given
	err     error // of the first write that failed
}

func (w *labelledWriter) Write(p []byte) (int, error) {
	w.size += int64(len(p))
	if w.label == "" {
		w.emit(p)
		return len(p), w.err
	}
	var out []byte
	for piece := range bytes.Lines(p) {
		w.partial = append(w.partial, piece...)
		if piece[len(piece)-1] == '\n' || len(w.partial) >= maxLabelledLine {
			out = w.appendLine(out)
		}
	}
	w.emit(out)
	return len(p), w.err
}

// flush writes a last line that has no line break.
func (w *labelledWriter) flush() {
	if len(w.partial) > 0 {
		w.emit(w.appendLine(nil))
	}
}

func (w *labelledWriter) appendLine(out []byte) []byte {
	out = append(append(out, w.label...), bytes.TrimSuffix(w.partial, []byte("\n"))...)
	w.partial = w.partial[:0]
	return append(out, '\n')
}

func (w *labelledWriter) emit(p []byte) {
	if len(p) > 0 && w.err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		_, w.err = w.to.Write(p)
	}
}
