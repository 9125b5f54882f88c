package master

import (
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/shuffle"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// An output is one of the things that a stage writes: files, a shuffle or a sample.
// One attempt at a task makes that task's share of all its stage's outputs.
type output struct {
	abi.Output
	stage   int     // by the tracker's numbers
	number  int     // in its stage
	written written // by the latest success of each task

	firstPart int // for files, in their folder

	// The rest is for a shuffle.
	bounds       [][]byte    // of its ranges, once they are chosen
	maxOverflows int         // for each task
	kept         *mapOutputs // nil until it is needed, and again whenever a result changes
}

// mapOutputs lists the files that a complete stage kept for a shuffle. The list
// may be long, so all of the next stage's tasks share one.
type mapOutputs struct {
	attempts []tracker.Attempt // that made each file
	files    []*mapreducev1.MapOutput
}

// addOutputs makes the outputs of s, which is the next stage to be added, and returns
// where they will lie. It numbers their files on from parts, which counts those of each folder.
func (w *work) addOutputs(s *stage, tasks int, parts map[string]int) (storage tracker.Storage) {
	for i, planned := range s.Outputs() {
		o := &output{Output: planned, stage: len(w.stages), number: i}
		if o.Sink.Format.IsFiles() {
			o.firstPart = parts[o.Sink.Output]
			parts[o.Sink.Output] += tasks
		}
		if o.Sink.Format == abi.Shuffle {
			storage |= tracker.OnNode
		} else {
			storage |= tracker.Durable
		}
		s.outputs, w.outputs = append(s.outputs, o), append(w.outputs, o)
	}
	return storage
}

func (s *stage) writesFiles() bool {
	return slices.ContainsFunc(s.outputs, func(o *output) bool { return o.Sink.Format.IsFiles() })
}

// stagesOf returns the stages that write the given outputs, each once.
func (w *work) stagesOf(outputs []int) (stages []int) {
	for _, i := range outputs {
		if stage := w.outputs[i].stage; !slices.Contains(stages, stage) {
			stages = append(stages, stage)
		}
	}
	return stages
}

func (w *work) mapOutputsOf(o *output) *mapOutputs {
	if o.kept != nil {
		return o.kept
	}
	o.kept = &mapOutputs{}
	for i, result := range w.stages[o.stage].results {
		winner := w.tracker.Winner(o.stage, i)
		overflows := min(max(int(result.Overflows), 0), o.maxOverflows)
		for n := range 1 + overflows {
			name := result.container + "/" + shuffle.MapOutputName(result.file, o.number, n)
			file := &mapreducev1.MapOutput{Node: winner.Node, Name: name, WidestBytes: result.WidestBytes}
			o.kept.attempts, o.kept.files = append(o.kept.attempts, winner), append(o.kept.files, file)
		}
	}
	return o.kept
}

// allowOverflows lets the tasks that write a shuffle keep a full sort buffer as a
// further map output, an overflow. That writes its data once, where a spill writes
// it twice. They get as many overflows as the readers can merge in one pass.
//
// A shuffle with a combiner gets none, since merging its spills shrinks them. A
// task reports the overflows of its first output only, so the others get none either.
func (w *work) allowOverflows(writers []int) {
	tasks := 0
	for _, i := range writers {
		tasks += len(w.stages[w.outputs[i].stage].results)
	}
	for _, i := range writers {
		if o := w.outputs[i]; o.number == 0 && o.Sink.Combine == abi.NoCombiner {
			o.maxOverflows = max(extsort.MaxFanIn/tasks-1, 0)
		}
	}
}

// sampleSize is how many keys each task of a stage keeps. A hundred for each
// range make the ranges equal to within about a tenth.
func (w *work) sampleSize(s *stage) int {
	const leastInAll, leastEach, mostEach = 10_000, 4, 4000
	if s.Sink.Format != abi.Sample {
		return 0
	}
	inAll := max(100*w.reducers, leastInAll)
	return min(max(inAll/len(s.results), leastEach), mostEach)
}

// boundsOf gives the same ranges to all outputs that name the same samples,
// which are complete by the time that a task needs them.
func (w *work) boundsOf(o *output) [][]byte {
	if o.bounds == nil && o.Sink.Partition == abi.ByRange {
		var samples []extsort.Sample
		for _, stage := range w.stagesOf(o.Sink.Samples) {
			for _, result := range w.stages[stage].results {
				sample := result.GetSample()
				samples = append(samples, extsort.Sample{Keys: sample.GetKeys(), Weight: sample.GetWeight()})
			}
		}
		o.bounds = extsort.Bounds(samples, w.reducers)
	}
	return o.bounds
}
