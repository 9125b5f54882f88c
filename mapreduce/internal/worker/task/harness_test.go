package task

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/engine/planner"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/shuffle"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatal(...any)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A harness runs every task of a job in turn, with a real shuffle service.
type harness struct {
	Runner
	dir       string
	target    storage.Target
	inputs    []string
	splitSize int64
	reducers  int
	secret    []byte
	afterTask func(*mapreducev1.Task)

	attempts          uint64
	spills, overflows int64
}

func newHarness(tb testing.TB) *harness {
	h := &harness{dir: tb.TempDir(), splitSize: 1 << 30, reducers: 1, afterTask: func(*mapreducev1.Task) {}}
	store := must(os.OpenRoot(h.dir))
	tb.Cleanup(func() { _ = store.Close() })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { shuffle.Service(w, r, store) }))
	tb.Cleanup(server.Close)
	server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = 64
	h.target = storage.Target{Path: filepath.Join(h.dir, "out"), Staging: filepath.Join(h.dir, "staging")}
	transaction := storage.NewTransaction(storage.ByRename(storage.Local{}), h.target, storage.Owner{Name: "master"})
	h.Runner = Runner{
		Output:     transaction,
		Files:      storage.Local{},
		Keep:       func(name string) (io.WriteCloser, error) { return os.Create(filepath.Join(h.dir, name)) },
		Fetch:      shuffle.Client{HTTP: server.Client(), URL: func(string) string { return server.URL }}.Fetch,
		FetchSmall: shuffle.Client{HTTP: server.Client(), URL: func(string) string { return server.URL }}.FetchSmall,
		Scratch:    tb.TempDir(),
		Budget:     must(NewBudget(256*resource.MiB, 0, 0)),
	}
	must(transaction.Begin())
	tb.Cleanup(func() { _ = h.Close() })
	return h
}

// native runs a job in this process, through the real encodings.
func (h *harness) native(build func(*mr.Job)) *harness {
	h.Guest = func(_ context.Context, host abi.Host, _ [32]byte) error {
		mr.Serve(host, build)
		return nil
	}
	return h
}

func (h *harness) setSortBuffer(size int) {
	_ = h.Close()
	h.arena, h.Budget.Sort = nil, resource.Bytes(size)
}

func (h *harness) write(texts ...string) *harness {
	h.inputs = nil
	for i, text := range texts {
		path := filepath.Join(h.dir, fmt.Sprintf("in%d.txt", i))
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			panic(err)
		}
		h.inputs = append(h.inputs, path)
	}
	return h
}

func (h *harness) runTask(t *mapreducev1.Task) *mapreducev1.Result {
	t.Secret = h.secret
	result := h.Run(context.Background(), t, &Progress{})
	h.spills += result.Counters.Spills
	h.overflows += int64(result.Overflows)
	h.afterTask(t)
	return result
}

// run returns the job's parts, or the first failure.
func (h *harness) run() (parts []string, _ *mapreducev1.Failure) {
	planned := h.runTask(&mapreducev1.Task{})
	if planned.Failure != nil {
		return nil, planned.Failure
	}
	splits := must(input.Divide(must(input.List(h.Files, job.Spec{Inputs: h.inputs}.Selected())), h.splitSize))
	plan := must(planner.Plan(planned.Plan, nil))
	kept, samples := map[int][]*mapreducev1.MapOutput{}, map[int][]extsort.Sample{} // by the outputs' numbers
	firstOutput := 0
	for number, stage := range plan.Stages {
		for i, t := range h.tasks(stage, splits, gather(kept, stage.Source.From)) {
			h.attempts++
			t.Plan, t.Stage, t.Index, t.Destination = planned.Plan, int32(number), int32(i), fmt.Sprint("attempt-", h.attempts)
			for _, o := range stage.Outputs() {
				given := &mapreducev1.TaskOutput{
					Part: int32(i), Partitions: int32(h.reducers), SampleSize: 500,
					Bounds: extsort.Bounds(gather(samples, o.Sink.Samples), h.reducers),
				}
				if o.Sink.Combine == abi.NoCombiner {
					given.MaxOverflows = int32(2 - i%3)
				}
				t.Outputs = append(t.Outputs, given)
			}
			result := h.runTask(t)
			if result.Failure != nil {
				return nil, result.Failure
			}
			for j, o := range stage.Outputs() {
				if o.Sink.Format.IsFiles() {
					name := filepath.Join(o.Sink.Output, fmt.Sprintf("part-%05d", i))
					parts = append(parts, string(must(os.ReadFile(h.target.StagedPath(t.Destination, name)))))
				}
				share, number := result.Outputs[j], firstOutput+j
				for n := range int(share.MapOutputs) {
					name := shuffle.MapOutputName(t.Destination, j, n)
					kept[number] = append(kept[number], &mapreducev1.MapOutput{Node: "node", Name: name, WidestBytes: share.WidestBytes})
				}
				samples[number] = append(samples[number], extsort.Sample{Keys: share.Sample.GetKeys(), Weight: share.Sample.GetWeight()})
			}
		}
		firstOutput += len(stage.Outputs())
	}
	return parts, nil
}

func (h *harness) tasks(stage abi.Stage, splits []input.Split, from []*mapreducev1.MapOutput) (tasks []*mapreducev1.Task) {
	switch stage.Source.Format {
	case abi.Shuffle:
		for range h.reducers {
			tasks = append(tasks, &mapreducev1.Task{MapOutputs: from})
		}
	case abi.Kept:
		tasks = append(tasks, &mapreducev1.Task{MapOutputs: from})
	default:
		for _, split := range splits {
			tasks = append(tasks, &mapreducev1.Task{Pieces: split.Pieces(), InputBytes: split.Size()})
		}
	}
	return tasks
}

func gather[T any](byOutput map[int][]T, outputs []int) (all []T) {
	for _, output := range outputs {
		all = append(all, byOutput[output]...)
	}
	return all
}

func (h *harness) mustRun(t failer) []string {
	t.Helper()
	parts, failure := h.run()
	if failure != nil {
		t.Fatal(failure.Message)
	}
	if left := must(os.ReadDir(h.Scratch)); len(left) > 0 {
		t.Fatal("left on scratch disk: ", left)
	}
	return parts
}
