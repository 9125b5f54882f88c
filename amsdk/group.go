package amsdk

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/internal/protocol"
)

const (
	defaultMemory = 256 * MiB
	// maxLosses ends a task that seems to take its nodes down with it.
	maxLosses = 10
)

// GroupConfig is what the tasks of a group have in common.
type GroupConfig struct {
	// Name is shown in the progress, and begins the name of each container. Spaces
	// become dashes, and a name that the runner has seen before gets a number.
	Name string
	// After names the groups that it follows, for the stage graph. It holds nothing back.
	After []string
	// Launch is what every task runs, after the task's own additions.
	Launch *Launch
	// Prepare, if set, may change the launch of each try.
	Prepare func(Task, *Launch)
	// Started, if set, is told when a try is found running. A short one may skip it.
	Started func(Task, *ContainerStatus)
	// Capture returns each task's standard output in its [Result]. A task that
	// writes more than [MaxCapture] fails. For more, use the launch's Outputs.
	Capture bool
	// Resource defaults to 256 MiB and one core.
	Resource Resource
	// Priority orders the application's groups: higher goes first.
	Priority int32
	Placement

	// Retries is how often a task that fails is run again. A task that is
	// preempted, or lost with its node, runs again without using one.
	Retries int
	// Timeout bounds each try. Zero leaves the launch's own.
	Timeout time.Duration
	// Parallelism bounds the tasks that run at once, unless they are a gang. Zero is no bound.
	Parallelism int
	// Gang runs the tasks that were added together all at once or not at all. If
	// one does not complete, the others are stopped, and a retry reruns them all.
	Gang bool
	// Service keeps the tasks running: they have no results, and one that ends
	// starts again after a pause, which grows from a second to a minute while it
	// keeps ending. It overrides Gang.
	Service bool
}

// A Task is one piece of a group's work. Its program finds the variables
// BOBBIN_TASK (its ID), BOBBIN_INDEX (its place in the group, from 0) and
// BOBBIN_TRY (from 1).
type Task struct {
	// ID is unique in the group, and defaults to the index. A master that is
	// restarted knows a task by it, so the same ID must mean the same work.
	ID string
	// Args follow those of the group's launch, and Env adds to its variables.
	Args []string
	Env  map[string]string
	// Input, if it is not nil, is the program's standard input.
	Input []byte
}

// A Result is the end of a task, after any retries.
type Result struct {
	Group *Group
	Task  Task
	// Status is that of the last try. It is nil for a member of a gang that never
	// ran. From an earlier attempt, it has only its id, node, reason, exit code and output.
	Status *ContainerStatus
	// Stdout is what the last try wrote, if it completed and the group captures it.
	Stdout []byte
	Tries  int
	// Err is nil if the task completed, and else names the task and the cause.
	Err error
}

// A Group is a set of like tasks in a [Runner].
type Group struct {
	runner  *Runner
	config  GroupConfig
	indexes map[string]int // by ID, of every task that was added, and not removed
	vacant  []int          // the indexes of removed tasks, in order
	waiting []*task
	paused  []*task // of a service, between two tries
	// gang holds the members of the try that is under way; those at its end may still
	// wait for a container. breaker is the first member that ended without completing.
	gang    []*task
	breaker *task

	asked, running, done, failures int
	// leases counts the running tasks by their lease. The empty name counts those without one.
	leases map[string]int
}

// Name returns the group's name in the progress: that of its config, made unique and without spaces.
func (g *Group) Name() string { return g.config.Name }

// Add adds tasks, which get containers in order. It passes over one whose ID the group has
// seen before, so a search may propose the same task twice.
func (g *Group) Add(tasks ...Task) {
	for _, t := range tasks {
		if g.has(t.ID) {
			continue
		}
		index := len(g.indexes)
		if len(g.vacant) > 0 {
			index, g.vacant = g.vacant[0], g.vacant[1:]
		}
		for n := index; t.ID == ""; n++ {
			if id := strconv.Itoa(n); !g.has(id) {
				t.ID = id
			}
		}
		g.indexes[t.ID] = index
		added := &task{Task: t, group: g, index: index, ready: time.Now()}
		if hasResult := g.runner.past.recall(added); !hasResult {
			g.waiting = append(g.waiting, added)
		}
	}
}

func (g *Group) has(id string) bool {
	_, ok := g.indexes[id]
	return ok
}

// next returns the task that takes a container that was just granted.
func (g *Group) next() (t *task) {
	if g.config.Gang {
		t = g.gang[len(g.gang)-g.asked]
	} else {
		t, g.waiting = g.waiting[0], g.waiting[1:]
	}
	g.asked--
	return t
}

// putBack returns a task that did not start to its place among the first that wait.
func (g *Group) putBack(t *task) {
	place := slices.IndexFunc(g.waiting, func(other *task) bool { return other.index > t.index })
	if place < 0 {
		place = len(g.waiting)
	}
	g.waiting = slices.Insert(g.waiting, place, t)
}

// atWork counts the running tasks, less those that wait for their turn in a lease.
func (g *Group) atWork() int {
	if unleased := g.leases[""]; unleased > 0 {
		return unleased + len(g.leases) - 1
	}
	return len(g.leases)
}

type task struct {
	Task
	group                   *Group
	index                   int
	tries, failures, losses int
	status                  *ContainerStatus // of the last try that ended
	ready, granted          time.Time        // of the current try
	live                    *ContainerStatus // of the current try, once it has started
	lease                   string           // of the current try
	stdout                  []byte
	pause                   time.Duration // the last that a service's task had
	removed                 bool
}

// name is unique in the application, and fit for a container.
func (t *task) name() string {
	name := t.group.config.Name + " " + t.ID
	if len(name) <= protocol.MaxName && utf8.ValidString(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s~%x", strings.ToValidUTF8(name[:min(len(name), protocol.MaxName/2)], ""), sum[:16])
}

func (t *task) launch() *Launch {
	config := t.group.config
	launch := &Launch{}
	proto.Merge(launch, config.Launch)
	addArgs(launch, t.Args)
	launch.Env = map[string]string{"BOBBIN_TASK": t.ID, "BOBBIN_INDEX": strconv.Itoa(t.index), "BOBBIN_TRY": strconv.Itoa(t.tries)}
	maps.Copy(launch.Env, config.Launch.GetEnv())
	maps.Copy(launch.Env, t.Env)
	if t.Input != nil {
		launch.Input = t.Input
	}
	if config.Timeout != 0 {
		launch.Timeout = durationpb.New(config.Timeout)
	}
	if config.Prepare != nil {
		config.Prepare(t.Task, launch)
	}
	launch.Name = t.name()
	return launch
}

// retry counts the try that just ended, and reports whether another follows.
func (t *task) retry() bool {
	switch reason := t.status.GetReason(); {
	case reason == Completed:
		return false
	case reason == Preempted:
		return true
	case reason == Lost, reason == Killed && t.status.GetStarted() == nil: // The cluster takes back a grant that stays unused.
		t.losses++
		return t.losses < maxLosses
	}
	t.failures++
	t.group.failures++
	return t.failures <= t.group.config.Retries
}

// outcomes holds the words for the reasons for which a task ends without completing.
var outcomes = map[ExitReason]string{
	OutOfMemory: "ran out of memory",
	TimedOut:    "timed out",
	Lost:        "was lost with its node",
	Killed:      "was killed",
}

func (t *task) err() error {
	status := t.status
	if status.GetReason() == Completed {
		return nil
	}
	outcome, known := outcomes[status.GetReason()]
	if !known {
		outcome = "failed"
	}
	text := fmt.Sprintf("%s %s on %s", t.name(), outcome, status.GetNode())
	if t.tries > 1 {
		text += fmt.Sprintf(" after %d tries", t.tries)
	}
	if status.GetDiagnostics() != "" {
		text += ": " + strings.TrimPrefix(status.GetDiagnostics(), "out of memory: ")
	} else if !known {
		text += fmt.Sprintf(": exit status %d", status.GetExitCode())
	}
	return errors.New(text)
}
