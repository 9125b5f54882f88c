package mr_test

import (
	"bytes"
	"iter"
	"slices"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/engine/planner"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// What jobs compute is tested against the real host, in mapreduce/internal/worker/task.

type host struct {
	testing.TB
	abi.Host // for the calls that no test makes
	stage    int
	input    []byte
	plan     []byte
	written  int
}

func (h *host) Params() []byte           { return abi.AppendRecord(nil, []byte("set"), nil) }
func (h *host) Plan(plan []byte) int     { h.plan = plan; return h.stage }
func (h *host) Send(_ int, batch []byte) { h.written += len(batch) }
func (h *host) Count([]byte)             {}
func (h *host) Done()                    {}
func (h *host) Fail(failure []byte)      { h.Errorf("the job failed: %q", failure) }

func (h *host) Wiring() []byte {
	plan, _ := planner.Plan(h.plan, nil)
	return plan.Stages[h.stage].Wiring(nil).Encode()
}

func (h *host) Read() (batch []byte) {
	batch, h.input = h.input, nil
	return batch
}

type point struct {
	Name string
	X    int32
}

func threeStages(job *mr.Job) {
	lines := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, int)) error {
		emit(line, 1)
		return nil
	})
	points := mr.Map(lines, func(p mr.Pair[string, int], emit func(string, point)) error {
		emit(p.Key, point{p.Key, 1})
		return nil
	})
	mr.Sum(lines) // leads nowhere
	counts := mr.Reduce(points, func(_ string, points iter.Seq[point], emit func(point, int)) error {
		points(func(point) bool { return true })
		emit(point{}, 1)
		return nil
	})
	mr.WriteTSV(mr.Sum(counts), job.Output())
}

func TestStepsFuseIntoStagesNamedByLine(t *testing.T) {
	h := &host{TB: t, stage: abi.NoStage}
	mr.Serve(h, threeStages)
	plan, err := planner.Plan(h.plan, nil)
	var names []string
	for _, stage := range plan.Stages {
		names = append(names, stage.Name)
	}
	if want := []string{"Map serve_test.go:49", "Reduce serve_test.go:58", "Sum serve_test.go:63"}; !slices.Equal(names, want) {
		t.Fatalf("got %q, %v; want %q", names, err, want)
	}
	if plan.Stages[1].Sink.Combine != abi.SumInt || !plan.Stages[2].Copies {
		t.Errorf("the host is not left to do the sum: %+v", plan)
	}
}

func TestAnEmptyParameterIsNotAMissingOne(t *testing.T) {
	mr.Serve(&host{TB: t, stage: abi.NoStage}, func(job *mr.Job) {
		if set, unset := job.Param("set", "x"), job.Param("unset", "x"); set != "" || unset != "x" {
			t.Errorf("got %q and %q", set, unset)
		}
		threeStages(job)
	})
}

// Allocation is slow in wasm, and the collector shares the job's one thread.
func TestRecordsCostNoAllocation(t *testing.T) {
	const records = 10_000
	value := []byte("name\x00\x0112345678")
	line := abi.AppendRecord(nil, nil, []byte("line"))
	group := abi.AppendValue(abi.AppendRecord(nil, []byte("key"), value), value)
	for stage, record := range [][]byte{line, group} {
		h := &host{TB: t, stage: stage}
		allocations := testing.AllocsPerRun(1, func() {
			h.input = bytes.Repeat(record, records)
			mr.Serve(h, threeStages)
		})
		if allocations > records/10 || h.written < records {
			t.Errorf("stage %d allocated %v times, and wrote %d bytes", stage, allocations, h.written)
		}
	}
}
