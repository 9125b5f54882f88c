package master

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"
	"time"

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
	ctx    context.Context
	input  string // its path
	runner task.Runner

	current *assignment
	disks   map[string]map[string]*memoryFile // map outputs, by node and name
	staged  map[string]map[string]*memoryFile // files of the output, by attempt and name

	seen struct{ tasks, reruns, changedReruns, speculated int }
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
	s := &simulation{ctx: t.Context(), input: filepath.Join(t.TempDir(), "input.csv")}
	s.runner = task.Runner{
		Files: storage.Local{}, Output: s, Keep: s.keep, Fetch: s.fetch, Scratch: t.TempDir(),
		Budget: task.Budget{Sort: job.MinSortBuffer, Merge: resource.MiB, Record: resource.MiB},
	}
	t.Cleanup(func() { _ = s.runner.Close() })
	return s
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
	data := bytes.NewReader(file.Bytes())
	start, end, err := segment.Find(data, data.Size(), partition)
	return io.NopCloser(io.NewSectionReader(data, start, end-start)), err
}

// start returns the work of a job, with a drawn split size and number of reducers.
func (s *simulation) start(t *rapid.T, build func(*mr.Job), text string, badRecords int) *work {
	s.disks, s.staged = map[string]map[string]*memoryFile{}, map[string]map[string]*memoryFile{}
	s.runner.MaxBadRecords = int64(badRecords)
	s.runner.Guest = func(_ context.Context, host abi.Host, _ [32]byte) error {
		mr.Serve(host, build)
		return nil
	}
	spec := job.Spec{
		Inputs: []string{s.input}, SkipBadRecords: int64(badRecords), MaxAttempts: job.MaxAttempts,
		SplitSize: resource.Bytes(len(text)/rapid.IntRange(1, 4).Draw(t, "splits") + 1),
		Reducers:  rapid.IntRange(1, 3).Draw(t, "reducers"),
	}.WithDefaults()
	writeErr := os.WriteFile(s.input, []byte(text), 0o644)
	files, listErr := input.List(storage.Local{}, spec.Selected())
	w, err := newWork(spec, 1, files, len(fourNodes))
	if err := errors.Join(writeErr, listErr, err); err != nil {
		t.Fatal(err)
	}
	w.record = func(*mapreducev1.Record) {}
	w.tracker.SetNodes(len(fourNodes))
	return w
}

// run runs a job through some faults. It returns the text in each folder of the output, and the counters by name.
func (s *simulation) run(t *rapid.T, build func(*mr.Job), text string, badRecords int) (map[string]string, map[string]int64) {
	w := s.start(t, build, text, badRecords)
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "schedule"), 0))
	faults := 8 - rapid.IntRange(0, 8).Draw(t, "fewer faults")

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
		w.tracker.SetTime(now)
		w.tracker.Review()
		node := fourNodes[random.IntN(len(fourNodes))]
		s.current = w.assign("worker", node)
		if s.current != nil {
			unreported = append(unreported, finished{s.current, s.runner.Run(s.ctx, s.current.task, &task.Progress{})})
			s.note(w, unreported[len(unreported)-1].result)
		}
		if len(unreported) == 0 || s.current != nil && random.IntN(2) == 0 {
			continue
		}
		i := random.IntN(len(unreported))
		next := unreported[i]
		if faults == 0 || random.IntN(4) > 0 {
			unreported = slices.Delete(unreported, i, i+1)
			w.report(next.assignment, next.result)
			continue
		}
		faults--
		switch random.IntN(4) {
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
		}
	}
	if w.err != nil {
		t.Fatal(w.err)
	}
	return s.committed(w), s.counters(w)
}

// note counts the situations that the simulation has reached.
func (s *simulation) note(w *work, result *mapreducev1.Result) {
	s.seen.tasks++
	if old := w.stages[s.current.Stage].results[s.current.Index].Result; old != nil && result.Failure == nil {
		s.seen.reruns++
		if old.Digest != result.Digest {
			s.seen.changedReruns++
		}
	}
}

func (s *simulation) committed(w *work) map[string]string {
	files := map[string]*memoryFile{}
	for _, stage := range w.stages {
		for _, result := range stage.results {
			maps.Copy(files, s.staged[result.file])
		}
	}
	folders := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		folders[path.Dir(name)] += files[name].String()
	}
	return folders
}

func (s *simulation) counters(w *work) map[string]int64 {
	all := map[string]int64{}
	for _, c := range w.progress().Counters {
		all[c.Name], all[c.Group+" "+c.Name] = c.Value, c.Value
	}
	s.seen.speculated += int(all["speculated"])
	return all
}
