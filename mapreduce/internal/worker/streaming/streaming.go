// Package streaming runs programs that read and print lines as the tasks of a
// MapReduce job, by Hadoop Streaming's protocol. To the rest of a worker it is
// one more guest: it gives a plan, takes batches and writes batches.
package streaming

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/task"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

// Config is what a worker knows before its first task.
type Config struct {
	Spec        job.Spec
	Application string
	Node        string
	Native      bool // the node has let this worker start native programs
	// ModuleDir finds one of the launch's modules, compiled.
	ModuleDir func(name string) (string, error)
	Dir       string // the programs' working directory, with the job's files
	Scratch   string // a folder for spills, which a wasm program cannot see
	Log       io.Writer
}

// A Worker runs the programs of one job, a task at a time.
type Worker struct {
	// Budget is for the worker's [task.Runner].
	Budget task.Budget

	config  Config
	stream  *job.Stream
	codec   *codec
	modules map[job.Role]string
	brought []string       // the names in Dir before any program ran
	arena   *extsort.Arena // for the combiner's input
}

// NewWorker returns the worker of a job. It also hides the calling process from
// the programs that it will start.
func NewWorker(config Config) (_ *Worker, err error) {
	w := &Worker{config: config, stream: config.Spec.Stream, modules: map[job.Role]string{}}
	if w.stream.Native() && !config.Native {
		return nil, fmt.Errorf("the job has a native command, which only the built-in %s runs", job.NativeWorkerBuiltin)
	}
	if err := sandbox.HideFromChildren(); err != nil {
		return nil, err
	}
	if w.config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	if w.brought, err = names(config.Dir); err != nil {
		return nil, err
	}
	if w.codec, err = newCodec(w.stream); err != nil {
		return nil, err
	}
	return w, w.divideMemory()
}

// childCost is what a wasm program's process takes beside its module and its linear memory.
const childCost = 6 * resource.MiB

// divideMemory sets the budget. Programs run one at a time, so each gets all of the guest's share.
func (w *Worker) divideMemory() (err error) {
	var largest resource.Bytes
	for role, p := range w.stream.Programs {
		if p.Shell != "" {
			continue
		}
		if w.modules[role], err = w.config.ModuleDir(string(role)); err != nil {
			return err
		}
		info, err := os.Stat(filepath.Join(w.modules[role], wasm.ModuleFile))
		if err != nil {
			return err
		}
		largest = max(largest, resource.Bytes(info.Size()))
	}
	if w.Budget, err = task.NewBudget(w.config.Spec.Memory, largest, w.config.Spec.SortBuffer); err != nil {
		return err
	}
	w.Budget.Guest = max(w.Budget.Guest-childCost, w.Budget.Guest/2)
	if w.has(job.Combiner) { // its input and its output are both sorted
		w.Budget.Sort = max(w.Budget.Sort/2, job.MinSortBuffer)
		w.arena, err = extsort.NewArena(int(w.Budget.Sort))
	}
	return err
}

func (w *Worker) has(role job.Role) bool {
	_, ok := w.stream.Programs[role]
	return ok
}

// The stages of the plan.
const (
	mapStage = iota
	reduceStage
)

func (w *Worker) plan() abi.Plan {
	text := abi.Schema{{Kind: abi.String}}
	lines := abi.Source{Format: abi.Lines, ZeroBytes: w.stream.ZeroBytes}
	output := abi.Sink{Format: abi.Raw}
	if w.stream.MapOnly {
		return abi.Plan{Stages: []abi.Stage{{Name: "map", Source: lines, Sink: output, Value: text}}}
	}
	toShuffle := abi.Sink{Format: abi.Shuffle, Partition: abi.ByGuest}
	fromShuffle := abi.Source{Format: abi.Shuffle, From: []int{mapStage}}
	return abi.Plan{Stages: []abi.Stage{
		mapStage:    {Name: "map", Source: lines, Sink: toShuffle, Key: text, Value: text},
		reduceStage: {Name: "reduce", Source: fromShuffle, Sink: output, Value: text},
	}}
}

// Guest returns the guest for one task.
func (w *Worker) Guest(t *mapreducev1.Task, progress *task.Progress) task.Guest {
	return func(ctx context.Context, host abi.Host, _ [32]byte) (err error) {
		// The host stops a guest by panicking with an error, and so does check.
		defer func() {
			switch r := recover().(type) {
			case nil:
			case runtime.Error:
				panic(r)
			case error:
				err = r
			default:
				panic(r)
			}
		}()
		a := &attempt{Worker: w, ctx: ctx, task: t, host: host, reporter: reporter{log: w.config.Log, progress: progress}}
		if stage := host.Plan(w.plan().Encode()); stage != abi.NoStage {
			a.run(stage)
		}
		host.Done()
		return nil
	}
}

// check fails the attempt if there is an error.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// checkNode is check for errors that are not the job's fault, so that the task is tried again.
func checkNode(err error) {
	_, blamesRecord := errors.AsType[extsort.RecordError](err)
	if err != nil && !blamesRecord {
		err = task.Transient(err)
	}
	check(err)
}

func names(dir string) (all []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return all, err
}

// tidy removes what earlier tasks left in the working directory, since a script
// written for Hadoop expects one of its own.
func (w *Worker) tidy() error {
	found, err := names(w.config.Dir)
	for _, name := range found {
		if _, brought := slices.BinarySearch(w.brought, name); !brought {
			err = errors.Join(err, os.RemoveAll(filepath.Join(w.config.Dir, name)))
		}
	}
	return err
}
