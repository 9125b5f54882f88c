package master

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/memo"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/shuffle"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// An output is one of the things that a stage writes: files, an exchange, a sample or a tally.
// One attempt at a task makes that task's share of all its stage's outputs.
type output struct {
	abi.Output
	stage   int     // by the tracker's numbers
	number  int     // in its stage
	written written // by the latest success of each task

	firstPart int // for files, in their folder

	// The rest is for an exchange.
	partitions   int
	samples      []*output   // that its ranges are chosen from
	bounds       [][]byte    // of its ranges, once they are chosen
	maxOverflows int         // for each task
	kept         *mapOutputs // nil until it is needed, and again whenever a result changes
}

// mapOutputs is what a complete stage kept for an exchange. The lists
// may be long, so all of the next stage's tasks share them.
type mapOutputs struct {
	attempts   []tracker.Attempt // that made each file
	files      []*mapreducev1.MapOutput
	memos      []*mapreducev1.MemoFile // of each file, in an incremental run
	survey     []byte
	overloaded []int32
}

// mostMapOutputs bounds those of one task for one output. They are as many as a reader can merge in one pass.
const mostMapOutputs = extsort.MaxFanIn

// addOutputs makes the outputs of s, which is the next stage to be added, and returns where they will lie.
func (w *work) addOutputs(s *stage, tasks int) (storage tracker.Storage) {
	c, first := &w.cursor, 0
	for _, earlier := range w.plan.Stages[:s.number] {
		first += 1 + len(earlier.More)
	}
	for i, planned := range s.Outputs() {
		o := &output{Output: planned, stage: len(w.stages), number: i, partitions: 1, samples: pick(c.latest, planned.Sink.Samples)}
		if o.Sink.Format.IsFiles() {
			o.firstPart = c.parts[o.Sink.Output]
			c.parts[o.Sink.Output] += tasks
		}
		if o.Sink.Format == abi.Shuffle && !o.Sink.Single {
			o.partitions = w.reducers
		}
		if o.Sink.Unordered { // Its readers take one file after another.
			o.maxOverflows = mostMapOutputs - 1
		}
		if o.Sink.Format.IsExchange() {
			storage |= tracker.OnNode
		} else {
			storage |= tracker.Durable
		}
		s.outputs = append(s.outputs, o)
	}
	c.latest = slices.Replace(c.latest, first, min(first+len(s.outputs), len(c.latest)), s.outputs...)
	return storage
}

func (s *stage) writesFiles() bool {
	return slices.ContainsFunc(s.outputs, func(o *output) bool { return o.Sink.Format.IsFiles() })
}

func (s *stage) writes(format abi.Format) bool {
	return slices.ContainsFunc(s.outputs, func(o *output) bool { return o.Sink.Format == format })
}

// stagesOf returns the stages that write the given outputs, each once.
func stagesOf(outputs []*output) (stages []int) {
	for _, o := range outputs {
		if !slices.Contains(stages, o.stage) {
			stages = append(stages, o.stage)
		}
	}
	return stages
}

// writersOf counts the tasks that write the given outputs.
func (w *work) writersOf(outputs []*output) (tasks int) {
	for _, o := range outputs {
		tasks += len(w.stages[o.stage].results)
	}
	return tasks
}

func totalOf(outputs []*output) (total written) {
	for _, o := range outputs {
		total.add(o.written, 1)
	}
	return total
}

// shareOf returns what a task wrote to o, or nil.
func (o *output) shareOf(result *mapreducev1.Result) *mapreducev1.OutputResult {
	switch outputs := result.GetOutputs(); {
	case o.number < len(outputs):
		return outputs[o.number]
	case result == nil || result.Skipped:
		return nil
	}
	// In journal format 1, a task had one output, and its result described that.
	c := result.Counters
	return &mapreducev1.OutputResult{
		RecordsEmitted: c.GetRecordsEmitted(), RecordsWritten: c.GetRecordsWritten(), BytesWritten: c.GetBytesWritten(),
		MapOutputs: 1 + result.Overflows, WidestBytes: result.WidestBytes, Sample: result.Sample,
	}
}

func (w *work) mapOutputsOf(o *output) *mapOutputs {
	if o.kept != nil {
		return o.kept
	}
	kept := &mapOutputs{}
	for i, result := range w.stages[o.stage].results {
		winner, share := w.tracker.Winner(o.stage, i), o.shareOf(result.Result)
		for n := range min(int(share.GetMapOutputs()), mostMapOutputs) {
			name := result.container + "/" + shuffle.MapOutputName(result.file, o.number, n)
			file := &mapreducev1.MapOutput{Node: winner.Node, Name: name, WidestBytes: share.WidestBytes, Unsorted: share.Unsorted}
			described, at := memo.MapOutput(result.GetMemo(), shuffle.MapOutputName("", o.number, n))
			if result.GetReused() {
				file.Node, file.Name = memo.Node, memo.Name(described, at)
			}
			if w.reuse != nil {
				kept.memos = append(kept.memos, described)
			}
			kept.attempts, kept.files = append(kept.attempts, winner), append(kept.files, file)
		}
		kept.survey = format.MergeSurveys(kept.survey, share.GetSurvey())
		kept.overloaded = append(kept.overloaded, share.GetOverloaded()...)
	}
	slices.Sort(kept.overloaded)
	kept.overloaded, o.kept = slices.Compact(kept.overloaded), kept
	return kept
}

// allowOverflows lets the tasks that write a sorted shuffle keep a full sort buffer as a
// further map output, an overflow. That writes its data once, where a spill writes
// it twice. They get as many overflows as the readers can merge in one pass.
//
// A shuffle with a combiner gets none, since merging its spills shrinks them. Nor does an
// incremental run, whose tasks must not depend on how many they are.
func (w *work) allowOverflows(writers []*output) {
	for _, o := range writers {
		if o.Sink.Combine == abi.NoCombiner && w.reuse == nil {
			o.maxOverflows = max(mostMapOutputs/w.writersOf(writers)-1, 0)
		}
	}
}

// maySkipSort reports whether an output with a combiner has too many writers for one merge.
// In an incremental run each file has a task, and that must not depend on how many they are.
func (w *work) maySkipSort(o *output) bool {
	return o.Sink.Combine != abi.NoCombiner && !o.Sink.Single && (w.reuse != nil || len(w.stages[o.stage].results) > extsort.MaxFanIn)
}

// sampleSize is how many keys each task keeps, if it samples an output. A hundred for each
// range make the ranges equal to within about a tenth.
func (w *work) sampleSize(o *output) int {
	const leastInAll, leastEach, mostEach = 10_000, 4, 4000
	inAll := max(100*w.reducers, leastInAll)
	each := min(max(inAll/len(w.stages[o.stage].results), leastEach), mostEach)
	if w.reuse != nil { // A power of 16 seldom changes.
		return 1 << (4 * ((bits.Len(uint(each-1)) + 3) / 4))
	}
	return each
}

// boundsOf gives the same ranges to all outputs that name the same samples,
// which are complete by the time that a task needs them.
func (w *work) boundsOf(o *output) [][]byte {
	if o.bounds == nil && o.Sink.Partition == abi.ByRange {
		var samples []extsort.Sample
		for _, from := range o.samples {
			for _, result := range w.stages[from.stage].results {
				sample := from.shareOf(result.Result).GetSample()
				samples = append(samples, extsort.Sample{Keys: sample.GetKeys(), Weight: sample.GetWeight()})
			}
		}
		o.bounds = extsort.Bounds(samples, o.partitions)
		if w.reuse != nil {
			o.bounds = w.reuse.steadyBounds(fmt.Sprint(o.Sink.Samples, w.stages[o.stage].round), samples, o.bounds, o.partitions)
		}
	}
	return o.bounds
}

// surveyOf returns the survey of all records of some outputs, if they have one.
func (w *work) surveyOf(outputs []*output) (survey []byte) {
	for _, o := range outputs {
		survey = format.MergeSurveys(survey, w.mapOutputsOf(o).survey)
	}
	return survey
}
