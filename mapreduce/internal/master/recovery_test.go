package master

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// diamond reads one shuffle twice, and joins what comes of that. Its second stage writes both a shuffle and files.
var diamond = abi.Plan{Stages: []abi.Stage{
	{Name: "map", Source: abi.Source{Format: abi.Lines}},
	{Name: "left", Source: abi.Source{From: []int{0}}, More: []abi.Output{{Sink: abi.Sink{Format: abi.TSV, Output: "left"}}}},
	{Name: "right", Source: abi.Source{From: []int{0}}, Sink: abi.Sink{Format: abi.TSV, Output: "right"}},
	{Name: "join", Source: abi.Source{From: []int{0, 1}}, Sink: abi.Sink{Format: abi.TSV, Output: "join"}},
}}.Encode()

// A lineage says which attempt at each task something was made from.
type lineage map[[2]int32]uint64

// merge fails if the two hold different attempts at one task.
func (l lineage) merge(other lineage) error {
	for task, attempt := range other {
		if l[task] != 0 && l[task] != attempt {
			return fmt.Errorf("both attempt %d and attempt %d at task %v count", l[task], attempt, task)
		}
		l[task] = attempt
	}
	return nil
}

// A world is all that outlives a master. Its tasks never write the same twice.
type world struct {
	*scene
	masters, containers int
	inputSize           int64
	inputVersion        storage.Version
	journal             *journal
	saved               map[string][]byte
	savesLeft           int
	format1             bool               // workers only count their files
	made                map[string]lineage // by the file's name
	kept                map[string]string  // the node of each map output that still exists
	staged              stagedFiles
}

func newWorld(t *testing.T) *world {
	w := &world{
		scene: &scene{T: t}, inputSize: 300,
		saved: map[string][]byte{}, made: map[string]lineage{}, kept: map[string]string{}, staged: stagedFiles{},
	}
	w.nextMaster()
	return w
}

func (w *world) save(_ context.Context, key string, value []byte) error {
	w.savesLeft--
	if w.savesLeft < 0 {
		return errors.New("the master has died")
	}
	w.saved[key] = value
	if len(value) == 0 {
		delete(w.saved, key)
	}
	return nil
}

func (w *world) nextMaster() {
	w.masters, w.savesLeft = w.masters+1, 1000
	past := inheritance{saved: maps.Clone(w.saved), staged: w.staged}
	past.records, past.stream = readJournal(past.saved)
	spec := job.Spec{Inputs: []string{"/in"}, SplitSize: 100, Reducers: 2, MaxAttempts: job.MaxAttempts}.WithDefaults()
	work, journal, err := past.resume(w.Context(), w.save, 8, func(workers int) (*work, error) {
		return newWork(spec, w.masters, []input.File{{Path: "/in", Size: w.inputSize, Version: &w.inputVersion}}, workers, nil)
	})
	if err != nil {
		w.Fatal(err)
	}
	work.tracker.SetNodes(4)
	w.journal = journal
	w.scene = &scene{T: w.T, calls: map[string]chan *mapreducev1.NextTaskResponse{}, tasks: map[string]*mapreducev1.Task{}}
	w.pool = newPool(work, w.scene, 8)
	w.setTime(time.Unix(0, 0))
	w.pass(0)
}

// flush lets some number of pages be saved.
func (w *world) flush(pages int) {
	w.savesLeft = pages
	_ = w.journal.flush(w.Context()) // it fails when they run out
}

func (w *world) grant(node string) {
	if w.wanted > 0 && !slices.Contains(w.avoided, node) {
		w.containers++
		id := fmt.Sprint(w.containers, strings.Repeat("-", pageSize/5)) // so that records straddle pages
		w.granted(id, node)
		w.call(id, nil)
	}
}

// finish does a worker's task, if it has one and can fetch its input.
func (w *world) finish(worker *worker) error {
	if worker.doing == nil {
		return nil
	}
	task := worker.doing.task
	result := &mapreducev1.Result{Attempt: task.Attempt, Digest: task.Attempt}
	from := lineage{{task.Stage, task.Index}: task.Attempt}
	for i, output := range task.MapOutputs {
		if w.kept[path.Base(output.Name)] != output.Node {
			result.Failure = &mapreducev1.Failure{Kind: mapreducev1.FailureKind_FAILURE_KIND_UNREACHABLE_NODE, MapOutput: int32(i)}
		}
		if err := from.merge(w.made[path.Base(output.Name)]); err != nil {
			return err
		}
	}
	switch {
	case task.Plan == nil:
		result.Plan = diamond
	case result.Failure != nil:
	case task.Stage == 0:
		w.made[task.Destination], w.kept[task.Destination] = from, worker.node
	case task.Stage == 1:
		w.kept[task.Destination] = worker.node
		fallthrough
	default:
		name := fmt.Sprintf("%d/part-%d", task.Stage, task.Index)
		w.made[task.Destination] = from
		w.staged[task.Destination] = []storage.Part{{Attempt: task.Destination, Name: name, Size: 10}}
		result.Files = 1
		if !w.format1 {
			result.OutputFiles = []*mapreducev1.OutputFile{{Name: name, Size: 10}}
		}
	}
	w.call(worker.id, result)
	return nil
}

// loseNode takes a node's disk, and may tell the master.
func (w *world) loseNode(node string, tell bool) {
	maps.DeleteFunc(w.kept, func(_, at string) bool { return at == node })
	for _, worker := range slices.Clone(w.workers) {
		if worker.node == node {
			w.ended(worker.id, tracker.Interrupted, "")
		}
	}
	if tell {
		w.work.tracker.LoseNode(node)
	}
}

var fourNodes = []string{"a", "b", "c", "d"}

// complete runs the job without further faults, and checks what it would commit.
func (w *world) complete() error {
	for round := 0; !w.work.finished(); round++ {
		if round == 200 {
			return errors.New("the job does not end")
		}
		w.grant(fourNodes[round%len(fourNodes)])
		for _, worker := range slices.Clone(w.workers) {
			if err := w.finish(worker); err != nil {
				return err
			}
		}
		w.pass(time.Second)
	}
	all := lineage{}
	for _, name := range w.work.winners() {
		if w.staged[name] == nil {
			return errors.Join(w.work.err, fmt.Errorf("%q is committed, and has no file", name))
		}
		if err := all.merge(w.made[name]); err != nil {
			return err
		}
	}
	if want := int(w.inputSize/100) + 3*2; len(all) != want {
		return fmt.Errorf("the output is made from %d tasks, want %d", len(all), want)
	}
	return w.work.err
}

func TestSeededFaultsLeaveAnOutputMadeFromOneAttemptAtEachTask(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		w, node := newWorld(outer), rapid.SampledFrom(fourNodes)
		faults := []func(*worker){
			func(victim *worker) { w.ended(victim.id, tracker.Failed, "") },
			func(victim *worker) { w.warned(victim.id, true) },
			func(victim *worker) { w.loseNode(victim.node, true) },
			func(victim *worker) { w.loseNode(victim.node, false) },
			func(*worker) { w.pass(3 * time.Second) },
			func(*worker) { w.pass(6 * time.Second) },
			func(*worker) { w.flush(rapid.IntRange(0, 5).Draw(t, "pages")) },
			func(*worker) { w.flush(rapid.IntRange(0, 5).Draw(t, "pages")); w.nextMaster() },
			func(*worker) { clear(w.staged); w.nextMaster() },
		}
		for range 60 {
			w.grant(node.Draw(t, "node"))
			if len(w.workers) == 0 {
				continue
			}
			worker := w.workers[rapid.IntRange(0, len(w.workers)-1).Draw(t, "worker")]
			if rapid.IntRange(0, 2).Draw(t, "luck") == 2 {
				faults[rapid.IntRange(0, len(faults)-1).Draw(t, "fault")](worker)
			} else if err := w.finish(worker); err != nil {
				t.Fatal(err)
			}
			w.pass(0)
		}
		if err := w.complete(); err != nil {
			t.Fatal(err)
		}
	})
}

func TestTheNextMasterKeepsWhatIsStillThere(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*world)
		recovered int
	}{
		"nothing changed":                          {func(*world) {}, 9},
		"output dropped":                           {func(w *world) { clear(w.staged) }, 3},
		"the input changed":                        {func(w *world) { w.inputSize += 100 }, 0},
		"the input was rewritten at the same size": {func(w *world) { w.inputVersion.Changed++ }, 0},
	} {
		w := newWorld(t)
		for master := range 3 {
			if err := w.complete(); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			w.flush(100)
			want := len(w.work.splits) + 6
			if master == 0 {
				c.meanwhile(w)
				want = c.recovered
			}
			w.nextMaster()
			if w.work.recovered != want {
				t.Errorf("%s: master %d recovered %d tasks, want %d", name, w.masters, w.work.recovered, want)
			}
		}
	}
}

func TestATaskWhoseFileIsDamagedRunsAgainBeforeTheCommit(t *testing.T) {
	remove := func(staged stagedFiles, attempt string) { delete(staged, attempt) }
	for name, c := range map[string]struct {
		damage  func(staged stagedFiles, attempt string)
		format1 bool
	}{
		"removed":              {remove, false},
		"removed, in format 1": {remove, true},
		"cut short":            {func(staged stagedFiles, attempt string) { staged[attempt][0].Size-- }, false},
	} {
		w := newWorld(t)
		w.format1 = c.format1
		if err := w.complete(); err != nil || w.work.dropDamaged(w.staged) {
			t.Fatalf("%s: before the damage, a task was dropped or failed: %v", name, err)
		}
		before := w.work.winners()
		last := len(before) - 1 // whose stage no other reads
		c.damage(w.staged, before[last])
		if _, err := w.work.parts(w.staged); err == nil {
			t.Errorf("%s: the damaged file could be committed", name)
		}
		w.work.dropDamaged(w.staged)
		w.pass(0)
		completeErr := w.complete()
		parts, err := w.work.parts(w.staged)
		if err := errors.Join(completeErr, err); err != nil || len(parts) != len(before) {
			t.Errorf("%s: got %v, %v", name, parts, err)
		}
		if after := w.work.winners(); after[last] == before[last] || !slices.Equal(after[:last], before[:last]) {
			t.Errorf("%s: the winners were %v, and are %v", name, before, after)
		}
	}
}

func TestAFullJournalLeavesRoomForOtherKeys(t *testing.T) {
	w := newWorld(t)
	for range 20 {
		w.journal.add(&mapreducev1.Record{Kind: &mapreducev1.Record_Win{Win: &mapreducev1.Win{Division: make([]byte, 1<<20)}}})
		w.flush(100)
	}
	if records, _ := readJournal(w.saved); len(w.saved) != maxPages || len(records) != 1+15 {
		t.Errorf("%d pages hold %d records", len(w.saved), len(records))
	}
}
