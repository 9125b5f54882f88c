package master

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/bobbin-run/bobbin/amsdk/mr/engine/planner"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/memo"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// The tracker's first stage is the one task that gets the plan, so that no
// guest runs in the master. The plan's stages follow it.
const (
	planning   = 0
	firstStage = 1
)

// The upper half of an attempt's id keeps it apart from those of other masters.
const masterShift = 32

// work is a job's tasks: what each one is given, and what came of it. Like the
// tracker below it, it has no I/O and knows no containers.
type work struct {
	spec     job.Spec
	files    int
	splits   []input.Split       // of one input after another
	inputs   map[string]jobInput // by name
	sizes    planner.Sizes
	workers  int // that the cluster could hold
	reducers int
	// tableMemory is what each worker has for the tables of joins and side inputs.
	tableMemory int64
	nearby      nearby
	// secret seeds the random numbers of all tasks. Only workers and later masters learn it.
	secret []byte

	// reuse is nil unless the run is incremental, and can be. noReuse then says why not.
	reuse   *reuser
	noReuse string

	tracker   *tracker.Tracker
	timeline  *timeline
	record    func(*mapreducev1.Record) // for later masters
	recovered int                       // tasks that earlier masters finished
	given     []byte                    // the plan, as the job's guest gave it
	plan      abi.Plan
	shape     *bobbinv1.JobPlan // what users are told of it
	cursor    cursor            // how much of the plan is in stages
	rounds    []*roundEnd       // of loops with a condition
	stages    []stage           // by the tracker's numbers
	status    string            // a task's latest own words
	result    string            // the digest of the packfile that is the output, once it is committed
	err       error             // why the job cannot finish
}

// A stage is one of the plan's, in one round.
type stage struct {
	abi.Stage                 // zero for planning
	number      int           // in the plan
	round       int           // from 1 within a loop
	name        string        // unique in the plan
	parents     []int         // by the tracker's numbers
	splits      []input.Split // unless it reads an exchange
	firstSplit  int           // in the work's splits, if it reads files
	from, right []*output
	tables      [][]*output
	outputs     []*output
	// results holds each task's latest success, also when its output was lost.
	results []outcome
	totals  counters // over results
	// abandoned says that it came after a round whose condition has come out differently since.
	abandoned bool
}

type outcome struct {
	*mapreducev1.Result
	container string // that kept the output
	file      string // what the output is called
}

// ran reports whether the task has succeeded in a worker.
func (o outcome) ran() bool { return o.Result != nil && !o.Skipped }

// An assignment is an attempt that a worker has been given.
type assignment struct {
	tracker.Attempt
	container string
	task      *mapreducev1.Task
	sources   []tracker.Attempt       // that made each of the task's map outputs
	memos     []*mapreducev1.MemoFile // of each, in an incremental run
	place     string                  // in its input, when it last reported
}

func (w *work) planned() bool { return len(w.stages) > firstStage }

func (w *work) finished() bool {
	return w.err != nil || w.tracker.Done() || w.spec.Explain && w.planned()
}

// demand is how many workers could be busy now, beyond those that are. During
// planning it counts the first stage, so that its workers start meanwhile.
func (w *work) demand() int {
	if !w.planned() && !w.spec.Explain {
		return max(len(w.splits)-1, 0) + w.tracker.Runnable()
	}
	return w.tracker.Runnable()
}

// fileName is what an attempt's output is called.
func (w *work) fileName(a tracker.Attempt) string {
	return fmt.Sprintf("attempt-%d-%d", a.ID>>masterShift+1, uint32(a.ID))
}

// assign starts a task in a container, or returns nil if none can start. On the way it
// finishes the tasks that have nothing to do.
func (w *work) assign(container, node string) *assignment {
	for !w.finished() {
		attempt, ok := w.tracker.Start(node)
		if !ok {
			break
		}
		a := w.describe(attempt, container)
		if s := &w.stages[a.Stage]; a.Stage != planning && s.Source.Format.IsFiles() {
			w.nearby.started(s.firstSplit+a.Index, node)
		}
		if !w.isIdle(a) {
			w.timeline.begin(w, a)
			return a
		}
		w.succeed(a, &mapreducev1.Result{Attempt: attempt.ID, Skipped: true})
	}
	return nil
}

// describe returns an attempt with all that its worker needs.
func (w *work) describe(attempt tracker.Attempt, container string) *assignment {
	a := &assignment{Attempt: attempt, container: container}
	a.task = &mapreducev1.Task{Attempt: attempt.ID, Secret: w.secret, InputSizes: w.sizes}
	if a.Stage != planning {
		w.describeTask(a)
	}
	if w.reuse != nil {
		a.task.Key = w.keyOf(a)
		a.task.Kept = w.reuse.toCopy[a.task.Key]
		a.task.TotalKey, a.task.ReusedTotalKey = w.totalKeyOf(a, false), w.totalKeyOf(a, true)
	}
	return a
}

// report takes a worker's result.
func (w *work) report(a *assignment, result *mapreducev1.Result) {
	failure := result.Failure
	switch {
	case failure == nil:
		w.succeed(a, result)
	case failure.Kind == mapreducev1.FailureKind_FAILURE_KIND_JOB:
		w.fail(a, tracker.Fatal, failure.Message)
	case a.blamesMapOutput(failure):
		w.fail(a, tracker.Interrupted, failure.Message)
		w.loseOutput(a.sources[failure.MapOutput], failure)
	default:
		w.fail(a, tracker.Failed, failure.Message)
	}
}

// blamesMapOutput reports whether a failure names one of the map outputs that a was given.
func (a *assignment) blamesMapOutput(failure *mapreducev1.Failure) bool {
	isFetch := failure.Kind != mapreducev1.FailureKind_FAILURE_KIND_UNSPECIFIED
	return isFetch && 0 <= failure.MapOutput && int(failure.MapOutput) < len(a.sources)
}

func (w *work) succeed(a *assignment, result *mapreducev1.Result) {
	w.timeline.succeeded(a, result)
	if w.finished() { // Its results stand, even if a lost map output has just been made again.
		w.tracker.Fail(a.ID, tracker.Interrupted)
		return
	}
	if w.tracker.Succeed(a.ID) {
		w.win(a, result)
	}
}

// win takes a result that the tracker has accepted, and records it for later masters.
func (w *work) win(a *assignment, result *mapreducev1.Result) {
	if a.Stage == planning {
		result.Secret = w.secret
	}
	w.accept(a.Attempt, a.container, result)
	w.recordWin(a, result)
}

// accept takes the result of a task's new winner.
func (w *work) accept(a tracker.Attempt, container string, result *mapreducev1.Result) {
	s := &w.stages[a.Stage]
	old := s.results[a.Index].Result
	if old != nil && (old.Digest != result.Digest || !proto.Equal(old.Sample, result.Sample)) {
		w.rollBack(a.Stage) // Its readers saw other records than this attempt wrote.
	}
	if a.Stage == planning && len(result.Secret) > 0 {
		w.secret = result.Secret // an earlier master's, if the result comes from its journal
	}
	w.inputChanged(a.Stage)
	s.count(old, -1)
	s.count(result, 1)
	s.results[a.Index] = outcome{result, container, w.fileName(a)}
	for _, o := range s.outputs {
		o.kept = nil
	}
	if a.Stage == planning {
		w.giveUp(w.adopt(result.Plan))
		return
	}
	if s.writes(abi.Tally) {
		w.giveUp(w.extend())
	}
	w.giveUp(w.checkTotals(&w.stages[a.Stage]))
	w.giveUp(w.checkSideInputs(&w.stages[a.Stage]))
}

func (w *work) rollBack(stage int) {
	for _, reader := range w.tracker.RollBack(stage) {
		for _, o := range w.stages[reader].outputs {
			o.bounds = nil
		}
		w.inputChanged(reader)
	}
}

// loseOutput makes a map run again that a reader could not read.
func (w *work) loseOutput(source tracker.Attempt, failure *mapreducev1.Failure) {
	if result := w.stages[source.Stage].results[source.Index]; source.Node == memo.Node || result.GetReused() {
		if w.tracker.Winner(source.Stage, source.Index) == source { // Many readers may complain of one.
			w.distrust(result.Result)
		}
		return
	}
	lose := w.tracker.LoseOutput
	if failure.Kind == mapreducev1.FailureKind_FAILURE_KIND_UNREACHABLE_NODE {
		lose = w.tracker.LoseUnreachable
	}
	if times, giveUp := lose(source); giveUp {
		w.giveUp(w.explain(source, times, failure.Message))
	}
}

// fail ends an attempt, and the job if that was the task's last.
func (w *work) fail(a *assignment, cause tracker.Cause, message string) {
	w.timeline.failed(a, cause == tracker.Interrupted, message)
	if failures, giveUp := w.tracker.Fail(a.ID, cause); giveUp {
		w.giveUp(w.explain(a.Attempt, failures, message))
	}
}

func (w *work) giveUp(err error) { w.err = cmp.Or(w.err, err) }

func (w *work) explain(a tracker.Attempt, failures int, message string) error {
	s := w.stages[a.Stage]
	what := s.name
	if a.Stage != planning {
		what = fmt.Sprintf("task #%d of stage %s", max(s.round-1, 0)*len(s.results)+a.Index, s.name)
	}
	what += " failed"
	if s.round > 0 {
		what += " in round " + strconv.Itoa(s.round)
	}
	if failures > 1 {
		what += " " + strconv.Itoa(failures) + " times"
	}
	return errors.New(what + ": " + message)
}

// whereabouts says what a task was reading, for when it cannot say so itself.
func (w *work) whereabouts(a *assignment) string {
	if a.Stage == planning {
		return ""
	}
	text := "\n  input: " + w.inputOf(a.Attempt)
	if a.place != "" {
		text += "\n  last seen at: " + a.place
	}
	return text
}

// winners names the attempts whose files make the output.
func (w *work) winners() (names []string) {
	for _, s := range w.stages[firstStage:] {
		for _, result := range s.results {
			if s.writesFiles() && result.ran() || result.GetCounters().GetBadRecords() > 0 {
				names = append(names, result.file)
			}
		}
	}
	return names
}
