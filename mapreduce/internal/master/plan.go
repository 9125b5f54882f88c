package master

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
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
	byInput := map[string][]input.File{}
	for _, selection := range spec.Selected() {
		byInput[selection.Name] = nil
	}
	for _, f := range files {
		byInput[f.Input] = append(byInput[f.Input], f)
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
	w.addStage(stage{name: "planning"}, 1, true)
	return w, nil
}

func (w *work) addStage(s stage, tasks int, durable bool) {
	s.results = make([]outcome, tasks)
	w.tracker.AddStage(tasks, durable, s.parents...)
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
		s := stage{Stage: planned, name: w.uniqueName(planned), parents: []int{planning}}
		for _, needed := range planned.Needs() {
			s.parents = append(s.parents, firstStage+needed)
		}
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
		if planned.Sink.Format.IsFiles() {
			s.firstPart = parts[planned.Sink.Output]
			parts[planned.Sink.Output] += tasks
		}
		w.addStage(s, tasks, planned.Sink.Format != abi.Shuffle)
		if planned.Source.Format.IsFiles() {
			w.preferNearby(len(w.stages) - 1)
		}
		w.allowOverflows(planned.Source.From)
	}
	return nil
}

// allowOverflows shares out among the tasks that feed a shuffle the runs that its
// readers can merge in one pass. Data that is kept as a run of its own is written
// once, and data that is spilled twice. But where spills are combined, they shrink.
func (w *work) allowOverflows(writers []int) {
	tasks := 0
	for _, i := range writers {
		tasks += len(w.stages[firstStage+i].results)
	}
	for _, i := range writers {
		if s := &w.stages[firstStage+i]; s.Sink.Combine == abi.NoCombiner {
			s.maxOverflows = max(extsort.MaxFanIn/tasks-1, 0)
		}
	}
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
	if names := slices.Sorted(maps.Keys(unread)); len(names) == len(w.inputs) && len(names) > 0 {
		return fmt.Errorf("the job was given %s, and reads no files: run it with --no-input", inputFlag(names[0]))
	} else if len(names) > 0 {
		return fmt.Errorf("the job was given %s, and does not read it", inputFlag(names[0]))
	}
	return nil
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
	for _, i := range s.Source.From {
		from = append(from, w.stages[firstStage+i].name)
	}
	return fmt.Sprintf("partition %d of stage %s", a.Index+1, strings.Join(from, " and "))
}

// sampleSize is how many keys each task of a stage keeps. A hundred for each
// range make the ranges equal to within about a tenth.
func (w *work) sampleSize(s *stage) int {
	const least, most, inAll = 4, 4000, 10_000
	if s.Sink.Format != abi.Sample {
		return 0
	}
	return min(max(max(100*w.reducers, inAll)/len(s.results), least), most)
}

// boundsOf gives the same ranges to all stages that name the same samples,
// which are complete by the time that one of them starts.
func (w *work) boundsOf(s *stage) [][]byte {
	if s.bounds == nil && s.Sink.Partition == abi.ByRange {
		var samples []extsort.Sample
		for _, i := range s.Sink.Samples {
			for _, result := range w.stages[firstStage+i].results {
				samples = append(samples, extsort.Sample{Keys: result.GetSample().GetKeys(), Weight: result.GetSample().GetWeight()})
			}
		}
		s.bounds = extsort.Bounds(samples, w.reducers)
	}
	return s.bounds
}
