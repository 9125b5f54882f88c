package master

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

// maxTasks bounds the tasks of all of a job's stages.
const maxTasks = 4 * input.MaxSplits

// A span is a part of a list.
type span struct{ start, end int }

// newWork divides the inputs for a cluster that can run the given number of workers.
func newWork(spec job.Spec, master int, files []input.File, workers int) (*work, error) {
	w := &work{
		spec: spec, files: len(files), inputs: map[string]span{}, workers: min(max(workers, 1), job.MaxReducers),
		tracker: tracker.New(spec.MaxAttempts, spec.TaskTimeout, uint64(master-1)<<masterShift),
	}
	w.secret = []byte(rand.Text())
	// By default there are as many reducers as the input has splits of the automatic size.
	// A shuffle is seldom larger than the input, so a reducer gets no more data than a map.
	w.reducers = cmp.Or(spec.Reducers, min(input.AutoCount(files, workers), job.MaxReducers))
	if spec.NoInput {
		w.reducers = cmp.Or(spec.Reducers, w.workers)
	}
	byInput := input.ByInput(files)
	for _, selection := range spec.Selected() {
		if _, hasFiles := byInput[selection.Name]; !hasFiles {
			byInput[selection.Name] = nil
		}
	}
	size := cmp.Or(int64(spec.SplitSize), input.AutoSize(files, workers))
	for _, name := range slices.Sorted(maps.Keys(byInput)) {
		splits, err := input.Divide(byInput[name], size)
		if err != nil {
			return nil, err
		}
		w.inputs[name] = span{len(w.splits), len(w.splits) + len(splits)}
		w.splits = append(w.splits, splits...)
	}
	w.addStage(stage{name: "planning"}, 1, tracker.Durable)
	return w, nil
}

func (w *work) addStage(s stage, tasks int, storage tracker.Storage) {
	s.results = make([]outcome, tasks)
	w.tracker.AddStage(tasks, storage, s.parents...)
	w.stages = append(w.stages, s)
}

// adopt adds the stages of the job's plan.
func (w *work) adopt(encoded []byte) error {
	plan, err := abi.ParsePlan(encoded)
	if err != nil {
		return err
	}
	if err := w.checkInputs(plan); err != nil {
		return err
	}
	w.plan = encoded
	parts, total := map[string]int{}, 0
	for _, planned := range plan.Stages {
		s := stage{Stage: planned, name: w.uniqueName(planned)}
		s.parents = append([]int{planning}, w.stagesOf(planned.Needs())...)
		if source := planned.Source; source.Format == abi.Range {
			s.splits = input.Numbers(source.Size, cmp.Or(w.spec.Reducers, w.workers))
		} else if source.Format.IsFiles() {
			at := w.inputs[source.Input]
			s.splits, s.firstSplit = w.splits[at.start:at.end], at.start
		}
		tasks := cmp.Or(len(s.splits), w.reducers)
		total += tasks
		if total > maxTasks {
			return fmt.Errorf("the job would have more than %d tasks: raise --split-size, or lower --reducers", maxTasks)
		}
		storage := w.addOutputs(&s, tasks, parts)
		w.addStage(s, tasks, storage)
		if planned.Source.Format.IsFiles() {
			w.preferNearby(len(w.stages) - 1)
		}
		w.allowOverflows(planned.Source.From)
	}
	return nil
}

// checkInputs fails unless the job reads exactly the inputs that it was given.
func (w *work) checkInputs(plan abi.Plan) error {
	unread := maps.Clone(w.inputs)
	for _, s := range plan.Stages {
		if !s.Source.Format.IsFiles() {
			continue
		}
		if _, given := w.inputs[s.Source.Input]; !given {
			return fmt.Errorf("the job reads %s, and was given none", inputFlag(s.Source.Input))
		}
		delete(unread, s.Source.Input)
	}
	if len(unread) == 0 {
		return nil
	}
	first := inputFlag(slices.Min(slices.Collect(maps.Keys(unread))))
	if len(unread) == len(w.inputs) {
		return fmt.Errorf("the job was given %s, and reads no files: run it with --no-input", first)
	}
	return fmt.Errorf("the job was given %s, and does not read it", first)
}

func inputFlag(name string) string {
	if name == "" {
		return "--input PATH"
	}
	return "--input " + name + "=PATH"
}

// uniqueName tells apart the stages that start with one step, or on one line.
func (w *work) uniqueName(s abi.Stage) string {
	base := strings.ToValidUTF8(s.Name, "?")
	if s.Sink.Format == abi.Sample {
		base += " (sample)"
	}
	name := base
	for n := 2; slices.ContainsFunc(w.stages, func(other stage) bool { return other.name == name }); n++ {
		name = fmt.Sprintf("%s (%d)", base, n)
	}
	return name
}

// inputOf says what an attempt reads.
func (w *work) inputOf(a tracker.Attempt) string {
	s := &w.stages[a.Stage]
	if s.splits != nil {
		return s.splits[a.Index].String()
	}
	var from []string
	for _, i := range w.stagesOf(s.Source.From) {
		from = append(from, w.stages[i].name)
	}
	return fmt.Sprintf("partition %d of stage %s", a.Index+1, strings.Join(from, " and "))
}
