package master

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/shuffle"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/task"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A simulation runs a job's real tasks for a real master, on nodes whose disks are in memory.
type simulation struct {
	ctx     context.Context
	input   string // its path
	scratch string

	job     simulatedJob
	spec    job.Spec
	runners map[string]*task.Runner // by node
	masters int
	journal []*mapreducev1.Record
	current *assignment
	fetches map[string]int                    // of the current attempt, by map output and partition
	disks   map[string]map[string]*memoryFile // map outputs, by node and name
	staged  map[string]map[string]*memoryFile // files of the output, by attempt and name

	seen map[string]bool // the situations that some job has reached
}

type simulatedJob struct {
	build       func(*mr.Job)
	guest       task.Guest // in place of build
	input       string
	badRecords  int
	tableMemory int            // zero is the default
	sortBuffer  resource.Bytes // zero is the least
}

type memoryFile struct{ bytes.Buffer }

func (*memoryFile) Sync() error  { return nil }
func (*memoryFile) Close() error { return nil }

func create(in map[string]map[string]*memoryFile, folder, name string) *memoryFile {
	if in[folder] == nil {
		in[folder] = map[string]*memoryFile{}
	}
	in[folder][name] = &memoryFile{}
	return in[folder][name]
}

func newSimulation(t *testing.T) *simulation {
	s := &simulation{ctx: t.Context(), input: filepath.Join(t.TempDir(), "input.csv"), scratch: t.TempDir(), seen: map[string]bool{}}
	t.Cleanup(s.stopWorkers)
	return s
}

func (s *simulation) stopWorkers() {
	for _, r := range s.runners {
		_ = r.Close()
	}
	s.runners = map[string]*task.Runner{}
}

// execute runs an attempt in the one worker of its node.
func (s *simulation) execute(a *assignment) *mapreducev1.Result {
	if s.runners[a.Node] == nil {
		s.runners[a.Node] = &task.Runner{
			Files: storage.Local{}, Output: s, Keep: s.keep, Fetch: s.fetch, Scratch: s.scratch, MaxBadRecords: int64(s.job.badRecords),
			Budget: task.Budget{
				Sort: max(s.job.sortBuffer, job.MinSortBuffer), Merge: resource.MiB, Record: resource.MiB, Guest: 16 * resource.MiB,
			},
			Guest: func(ctx context.Context, host abi.Host, seed [32]byte) error {
				if s.job.guest != nil {
					return s.job.guest(ctx, host, seed)
				}
				mr.Serve(host, s.job.build)
				return nil
			},
		}
	}
	s.current, s.fetches = a, map[string]int{}
	result := s.runners[a.Node].Run(s.ctx, a.task, &task.Progress{})
	for name, file := range s.staged[a.task.Destination] {
		result.OutputFiles = append(result.OutputFiles, &mapreducev1.OutputFile{Name: name, Size: int64(file.Len())})
	}
	return result
}

func (s *simulation) Create(attempt, name string) (storage.Writer, error) {
	return create(s.staged, attempt, name), nil
}

func (s *simulation) keep(name string) (io.WriteCloser, error) {
	return create(s.disks, s.current.Node, s.current.container+"/"+name), nil
}

func (s *simulation) fetch(_ context.Context, node, name string, partition int) (io.ReadCloser, error) {
	file := s.disks[node][name]
	if file == nil {
		return nil, shuffle.ErrUnreachable
	}
	s.fetches[fmt.Sprint(name, partition)]++
	data := bytes.NewReader(file.Bytes())
	start, end, err := segment.Find(data, data.Size(), partition)
	return io.NopCloser(io.NewSectionReader(data, start, end-start)), err
}

// start returns the work of a job, with so many splits and reducers.
func (s *simulation) start(t rapid.TB, j simulatedJob, splits, reducers int) *work {
	s.stopWorkers()
	s.disks, s.staged = map[string]map[string]*memoryFile{}, map[string]map[string]*memoryFile{}
	s.job, s.masters, s.journal = j, 0, nil
	s.spec = job.Spec{
		Inputs: []string{s.input}, SkipBadRecords: int64(j.badRecords), MaxAttempts: job.MaxAttempts,
		SplitSize: resource.Bytes(len(j.input)/splits + 1), Reducers: reducers,
	}.WithDefaults()
	if err := os.WriteFile(s.input, []byte(j.input), 0o644); err != nil {
		t.Fatal(err)
	}
	return s.nextMaster(t)
}

// nextMaster returns the work as a new master finds it in the journal.
func (s *simulation) nextMaster(t rapid.TB) *work {
	s.masters++
	files, listErr := input.List(storage.Local{}, s.spec.Selected())
	w, err := newWork(s.spec, s.masters, files, len(fourNodes), nil)
	if err := errors.Join(listErr, err); err != nil {
		t.Fatal(err)
	}
	w.tableMemory = cmp.Or(int64(s.job.tableMemory), w.tableMemory)
	if !w.restore(s.journal, s.stagedFiles()) {
		t.Fatal("the journal does not fit the job")
	}
	w.record = func(r *mapreducev1.Record) { s.journal = append(s.journal, proto.CloneOf(r)) }
	w.tracker.SetNodes(len(fourNodes))
	s.see("a resumed job", w.recovered > 0)
	s.see("a job resumed in a loop", w.cursor.round > 1)
	s.see("a job resumed after a skipped task", slices.ContainsFunc(w.stages, func(s stage) bool { return s.totals.skipped > 0 }))
	return w
}

func (s *simulation) stagedFiles() stagedFiles {
	staged := stagedFiles{}
	for attempt, files := range s.staged {
		for name, file := range files {
			staged[attempt] = append(staged[attempt], storage.Part{Attempt: attempt, Name: name, Size: int64(file.Len())})
		}
	}
	return staged
}

// run runs a job through some faults. It returns the text in each folder of the output, and the counters by name.
func (s *simulation) run(t *rapid.T, j simulatedJob) (map[string]string, map[string]int64) {
	w := s.start(t, j, rapid.IntRange(1, 4).Draw(t, "splits"), rapid.IntRange(1, 3).Draw(t, "reducers"))
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "schedule"), 0))
	faults := 8 - rapid.IntRange(0, 8).Draw(t, "fewer faults")
	restartAt := random.IntN(100) // one fault that may come late in a long job
	calm := 4 << rapid.IntRange(0, 2).Draw(t, "later faults")

	// A task runs as soon as it is assigned. Its result arrives later, in any order.
	type finished struct {
		*assignment
		result *mapreducev1.Result
	}
	var unreported []finished
	for now := time.Unix(0, 0); !w.finished(); now = now.Add(time.Second) {
		if now.Unix() > 10_000 {
			t.Fatal("the job does not end")
		}
		restartAt--
		if restartAt == 0 {
			w, unreported = s.nextMaster(t), nil
			continue
		}
		w.tracker.SetTime(now)
		w.tracker.Review()
		node := fourNodes[random.IntN(len(fourNodes))]
		a := w.assign("worker", node)
		if a != nil {
			unreported = append(unreported, finished{a, s.execute(a)})
			s.note(w, unreported[len(unreported)-1].result)
		}
		if len(unreported) == 0 || a != nil && random.IntN(2) == 0 {
			continue
		}
		i := random.IntN(len(unreported))
		next := unreported[i]
		if faults == 0 || random.IntN(calm) > 0 {
			unreported = slices.Delete(unreported, i, i+1)
			w.report(next.assignment, next.result)
			continue
		}
		faults--
		switch random.IntN(5) {
		case 0:
			unreported = slices.Delete(unreported, i, i+1)
			w.fail(next.assignment, tracker.Failed, "its worker died after it had written everything")
		case 1:
			now = now.Add(time.Minute) // which makes stragglers of those that have not reported
		case 2:
			delete(s.disks, node) // and the master finds out from a reader
		case 3:
			delete(s.disks, node)
			w.tracker.LoseNode(node)
		case 4: // The master dies before it has saved its last few records.
			s.journal = s.journal[:max(len(s.journal)-random.IntN(3), 0)]
			w, unreported = s.nextMaster(t), nil
		}
	}
	if w.err != nil {
		t.Fatal(w.err)
	}
	s.see("a condition that comes out differently", slices.ContainsFunc(w.stages, func(s stage) bool { return s.abandoned }))
	return s.committed(t, w), s.counters(w)
}

// runCalmly runs all tasks in one worker, without faults.
func (s *simulation) runCalmly(w *work) {
	for a := w.assign("worker", "a"); a != nil; a = w.assign("worker", "a") {
		result := s.execute(a)
		s.note(w, result)
		w.report(a, result)
	}
}

func (s *simulation) see(situation string, isSo bool) { s.seen[situation] = s.seen[situation] || isSo }

func (s *simulation) mustHaveSeen(t *testing.T, situations ...string) {
	t.Helper()
	for _, situation := range situations {
		if !s.seen[situation] {
			t.Errorf("the simulation never reached %s", situation)
		}
	}
}

// check tests a property of random jobs, and goes on with more of them until they have reached all the given situations.
func (s *simulation) check(t *testing.T, property func(*rapid.T), situations ...string) {
	t.Helper()
	for range 10 {
		rapid.Check(t, property)
		if !slices.ContainsFunc(situations, func(situation string) bool { return !s.seen[situation] }) {
			break
		}
	}
	s.mustHaveSeen(t, situations...)
}

// note records the situations that the current attempt is in.
func (s *simulation) note(w *work, result *mapreducev1.Result) {
	stage, join := &w.stages[s.current.Stage], s.current.task.Join
	old := stage.results[s.current.Index].Result
	s.see("a task that runs again and differs", old != nil && result.Failure == nil && old.Digest != result.Digest)
	aggregates := slices.ContainsFunc(stage.outputs, func(o *output) bool { return len(o.Sink.Aggregates) > 0 })
	s.see("aggregates that spill", aggregates && result.Counters.Spills > 0)
	s.see("a broadcast join", result.Counters.TablesLoaded > 0 && stage.Tables[0].Optional)
	s.see("a partitioned join that holds its left", join.GetHoldsLeft())
	s.see("a partitioned join that holds its right", join != nil && !join.HoldsLeft)
	for _, times := range s.fetches {
		s.see("a join in several tablefuls", join != nil && times > 1)
	}
}

func (s *simulation) committed(t rapid.TB, w *work) map[string]string {
	parts, err := w.parts(s.stagedFiles())
	if err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(parts, func(a, b storage.Part) int { return cmp.Compare(a.Name, b.Name) })
	folders := map[string]string{}
	for i, part := range parts {
		if i > 0 && parts[i-1].Name == part.Name {
			t.Fatalf("two attempts wrote %s", part.Name)
		}
		folders[path.Dir(part.Name)] += s.staged[part.Attempt][part.Name].String()
	}
	return folders
}

func (s *simulation) counters(w *work) map[string]int64 {
	all := map[string]int64{}
	for _, c := range w.progress().Counters {
		all[c.Name], all[c.Group+" "+c.Name] = c.Value, c.Value
	}
	s.see("a speculative copy", all["speculated"] > 0)
	return all
}
