package master

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/engine/planner"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

// maxTasks bounds the tasks of all of a job's stages.
const maxTasks = 4 * input.MaxSplits

// A span is a part of a list.
type span struct{ start, end int }

// A jobInput is the files of one --input, and the splits that they make.
type jobInput struct {
	files  []input.File
	splits span
}

// newWork divides the inputs for a cluster that can run the given number of workers.
func newWork(spec job.Spec, master int, files []input.File, workers int, r *reuser) (*work, error) {
	w := &work{
		spec: spec, reuse: r, files: len(files), inputs: map[string]jobInput{}, sizes: planner.Sizes{},
		tableMemory: int64(job.TableMemory(spec.Memory)), workers: min(max(workers, 1), job.MaxReducers),
		tracker: tracker.New(spec.MaxAttempts, spec.TaskTimeout, uint64(master-1)<<masterShift),
	}
	w.secret = []byte(rand.Text())
	// By default there are as many reducers as the input has splits of the automatic size.
	// A shuffle is seldom larger than the input, so a reducer gets no more data than a map.
	w.reducers = cmp.Or(spec.Reducers, min(input.AutoCount(files, workers), job.MaxReducers))
	if spec.NoInput {
		w.reducers = cmp.Or(spec.Reducers, w.workers)
	}
	if r != nil {
		w.reducers = cmp.Or(spec.Reducers, r.steadyReducers(w.reducers))
		r.next.Reducers = int32(w.reducers)
	}
	byInput := input.ByInput(files)
	for _, selection := range spec.Selected() {
		if _, hasFiles := byInput[selection.Name]; !hasFiles {
			byInput[selection.Name] = nil
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byInput)) {
		splits, err := w.divide(byInput[name])
		if err != nil {
			return nil, err
		}
		w.inputs[name] = jobInput{byInput[name], splits}
		for _, f := range byInput[name] {
			w.sizes[name] += f.Size
		}
	}
	w.addStage(stage{name: "planning"}, 1, tracker.Durable)
	return w, nil
}

// divide adds the splits of some files. They fill whole waves of workers, since a join may keep two inputs from being read together.
func (w *work) divide(files []input.File) (span, error) {
	divide, size := input.Divide, input.AutoSize(files, w.workers)
	if w.reuse != nil {
		divide, size = input.DivideSteadily, input.SteadySize
	}
	splits, err := divide(files, cmp.Or(int64(w.spec.SplitSize), size))
	w.splits = append(w.splits, splits...)
	return span{len(w.splits) - len(splits), len(w.splits)}, err
}

// splitsOf returns the splits of a source. They lack the files whose folders show that it has no use for them.
func (w *work) splitsOf(source abi.Source) (span, error) {
	in := w.inputs[source.Input]
	passesOver := func(f input.File) bool { return format.PassesOver(source, f.Path) }
	if len(source.Where) == 0 || !slices.ContainsFunc(in.files, passesOver) {
		return in.splits, nil
	}
	splits, err := w.divide(slices.DeleteFunc(slices.Clone(in.files), passesOver))
	w.placeSplits(splits.start)
	return splits, err
}

func (w *work) addStage(s stage, tasks int, storage tracker.Storage) {
	s.results = make([]outcome, tasks)
	w.tracker.AddStage(tasks, storage, s.parents...)
	w.stages = append(w.stages, s)
}

// adopt takes the job's plan, and adds the stages that are sure to run.
func (w *work) adopt(given []byte) (err error) {
	if w.plan, err = planner.Plan(given, w.sizes); err != nil {
		return err
	}
	w.shape = shapeOf(given, w.plan)
	if w.spec.Explain && len(w.spec.Inputs) == 0 && !w.spec.NoInput { // The user wants to learn what they are, so each is empty.
		for _, name := range w.shape.Inputs {
			splits, _ := w.divide(nil) // Only too many fail.
			w.inputs[name] = jobInput{splits: splits}
		}
	}
	if err := w.checkInputs(w.plan); err != nil {
		return err
	}
	w.given, w.cursor.parts = given, map[string]int{}
	return w.extend()
}

// addPlanned adds the stage at the cursor.
func (w *work) addPlanned() error {
	c := &w.cursor
	s := stage{Stage: w.plan.Stages[c.next], number: c.next, round: c.round, name: w.nameOf(c.next)}
	s.from, s.right = pick(c.latest, s.Source.From), pick(c.latest, s.Source.Right)
	if c.round > 1 && len(s.Source.Later) > 0 {
		s.from = pick(c.previous, s.Source.Later)
	}
	needs := slices.Concat(s.from, pick(c.latest, s.Needs()[len(s.Source.From):]))
	for _, t := range s.Tables {
		s.tables = append(s.tables, pick(c.latest, t.From))
	}
	s.parents = append([]int{planning}, stagesOf(needs)...)
	tasks, err := w.countTasks(&s)
	if err != nil {
		return err
	}
	c.tasks += tasks
	if c.tasks > maxTasks {
		return fmt.Errorf("the job would have more than %d tasks: raise --split-size, or lower --reducers", maxTasks)
	}
	storage := w.addOutputs(&s, tasks)
	w.addStage(s, tasks, storage)
	if s.Source.Format.IsFiles() {
		w.preferNearby(len(w.stages) - 1)
	}
	if s.Source.Format == abi.Shuffle {
		w.allowOverflows(s.from)
	}
	c.next++
	return nil
}

func pick(outputs []*output, numbers []int) (picked []*output) {
	for _, i := range numbers {
		picked = append(picked, outputs[i])
	}
	return picked
}

// countTasks also gives s its splits, if it has any.
func (w *work) countTasks(s *stage) (int, error) {
	switch source := s.Source; source.Format {
	case abi.Shuffle, abi.Joined:
		return s.from[0].partitions, nil
	case abi.Kept:
		if w.reuse != nil { // Each then reads what one task wrote, however many there are.
			return w.writersOf(s.from), nil
		}
		return min(w.writersOf(s.from), w.reducers), nil
	case abi.Range:
		count := cmp.Or(w.spec.Reducers, w.workers)
		if w.reuse != nil {
			count = w.reducers
		}
		s.splits = input.Numbers(source.Size, count)
	default:
		at, err := w.splitsOf(source)
		if err != nil {
			return 0, err
		}
		s.splits, s.firstSplit = w.splits[at.start:at.end], at.start
	}
	return len(s.splits), nil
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

// nameOf tells apart the plan's stages that start with one step, or on one line.
func (w *work) nameOf(number int) string {
	base := func(s abi.Stage) string {
		name := strings.ToValidUTF8(s.Name, "?")
		if s.Sink.Format == abi.Sample {
			name += " (sample)"
		}
		return name
	}
	name, n := base(w.plan.Stages[number]), 1
	for _, earlier := range w.plan.Stages[:number] {
		if base(earlier) == name {
			n++
		}
	}
	if n > 1 {
		return fmt.Sprintf("%s (%d)", name, n)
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
	for _, i := range stagesOf(slices.Concat(s.from, s.right)) {
		from = append(from, w.stages[i].name)
	}
	return fmt.Sprintf("partition %d of stage %s", a.Index, strings.Join(from, " and "))
}
