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
		Output:  transaction,
		Files:   storage.Local{},
		Keep:    func(name string) (io.WriteCloser, error) { return os.Create(filepath.Join(h.dir, name)) },
		Fetch:   shuffle.Client{HTTP: server.Client(), URL: func(string) string { return server.URL }}.Fetch,
		Scratch: tb.TempDir(),
		Budget:  must(NewBudget(256*resource.MiB, 0, 0)),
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
	plan := must(abi.ParsePlan(planned.Plan))
	kept, samples := map[int][]*mapreducev1.MapOutput{}, map[int][]extsort.Sample{} // by the outputs' numbers
	firstOutput := 0
	for number, stage := range plan.Stages {
		var tasks []*mapreducev1.Task
		if stage.Source.Format == abi.Shuffle {
			for range h.reducers {
				tasks = append(tasks, &mapreducev1.Task{MapOutputs: gather(kept, stage.Source.From)})
			}
		} else {
			for _, split := range splits {
				tasks = append(tasks, &mapreducev1.Task{Pieces: split.Pieces(), InputBytes: split.Size()})
			}
		}
		for i, t := range tasks {
			h.attempts++
			t.Plan, t.Stage, t.Index, t.Part, t.Partitions = planned.Plan, int32(number), int32(i), int32(i), int32(h.reducers)
			t.SampleSize, t.Bounds = 500, extsort.Bounds(gather(samples, stage.Sink.Samples), h.reducers)
			for _, o := range stage.More {
				bounds := extsort.Bounds(gather(samples, o.Sink.Samples), h.reducers)
				t.MoreOutputs = append(t.MoreOutputs, &mapreducev1.TaskOutput{Part: t.Part, Bounds: bounds})
			}
			t.Destination = fmt.Sprint("attempt-", h.attempts)
			if stage.Sink.Combine == abi.NoCombiner {
				t.MaxOverflows = int32(2 - i%3)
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
				kept[firstOutput+j] = append(kept[firstOutput+j], mapOutputs(t, result, j)...)
			}
			sample := extsort.Sample{Keys: result.Sample.GetKeys(), Weight: result.Sample.GetWeight()}
			samples[firstOutput] = append(samples[firstOutput], sample)
		}
		firstOutput += len(stage.Outputs())
	}
	return parts, nil
}

func mapOutputs(t *mapreducev1.Task, result *mapreducev1.Result, output int) (all []*mapreducev1.MapOutput) {
	files := 1
	if output == 0 {
		files += int(result.Overflows)
	}
	for n := range files {
		name := shuffle.MapOutputName(t.Destination, output, n)
		all = append(all, &mapreducev1.MapOutput{Node: "node", Name: name, WidestBytes: result.WidestBytes})
	}
	return all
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
