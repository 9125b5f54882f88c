// Package task runs one MapReduce task: it feeds a stage's code from files or a
// shuffle, and takes what that emits to a sorter or to the output. It knows no
// cluster, and reaches files, other nodes and the guest through what it is given.
package task

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/engine/hashjoin"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/planner"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/internal/reuse"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/memo"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/output"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/shuffle"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A Guest runs the job's program once, with the same random numbers for the
// same seed. It must survive a panic from the host's methods, which is how they
// stop it. Its error is the job's own fault, unless [Transient] made it.
type Guest func(ctx context.Context, host abi.Host, seed [32]byte) error

// A Runner runs tasks, one after another.
type Runner struct {
	Guest  Guest
	Files  storage.FS
	Output storage.Output
	// Keep creates a map output on this node.
	Keep func(name string) (io.WriteCloser, error)
	// Fetch opens one partition of a map output, or [segment.All].
	Fetch       func(ctx context.Context, node, name string, partition int) (io.ReadCloser, error)
	Scratch     string // a folder for spills
	SideFiles   string // the folder that holds them
	Compression output.Compression
	// FetchSmall, if set, gets that of several outputs of one node, as [shuffle.Client.FetchSmall] does.
	FetchSmall    func(ctx context.Context, node string, names []string, partition, limit int) [][]byte
	MaxBadRecords int64 // that one task may set aside
	Params        map[string]string
	Budget        Budget
	Store         reuse.Client // of an incremental run

	arena  *extsort.Arena
	batch  []byte
	tables tableCache
	// plan is that of the latest task, which gave it as planned.
	plan    abi.Plan
	planned []byte
}

// Close frees the memory that r keeps between tasks.
func (r *Runner) Close() error {
	err := r.tables.evict(func(*table) bool { return true })
	if r.arena != nil {
		err = errors.Join(err, r.arena.Close())
	}
	return err
}

// Run runs t, and notes in progress how far it is.
func (r *Runner) Run(ctx context.Context, t *mapreducev1.Task, progress *Progress) *mapreducev1.Result {
	result := &mapreducev1.Result{Attempt: t.Attempt, Counters: &mapreducev1.Counters{}}
	s := &session{ctx: ctx, runner: r, task: t, result: result, progress: progress}
	defer s.dropSideFile()
	var err error
	if len(t.Plan) == 0 {
		s.seed = seedOf(t, abi.NoStage)
		err = s.runGuest()
	} else {
		err = r.runStage(s)
	}
	if err != nil {
		result.Failure = failureOf(err)
	}
	return result
}

func (r *Runner) runStage(s *session) (err error) {
	if !bytes.Equal(r.planned, s.task.Plan) {
		if r.plan, err = planner.Plan(s.task.Plan, s.task.InputSizes); err != nil {
			return err
		}
		r.planned = s.task.Plan
	}
	plan := r.plan
	if s.scratch, err = os.MkdirTemp(r.Scratch, "task-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.scratch)) }()

	if s.task.TotalKey != "" {
		if s.totals, err = memo.NewRecorder(s.scratch); err != nil {
			return err
		}
		defer s.totals.Close()
	}

	stage := plan.Stages[s.task.Stage]
	s.stage, s.seed = stage, stageSeed(s.task, plan)
	defer s.bad.abandon()
	if err := s.openTables(plan); err != nil {
		return err
	}
	if s.source, err = s.openSource(plan); err != nil {
		return err
	}
	defer s.source.Close()
	s.outputs = s.newOutputs()
	defer s.outputs.abandon()
	if stage.Copies {
		err = s.copyAll()
	} else {
		err = s.runGuest()
	}
	if err != nil {
		return err
	}
	s.result.Counters.BytesRead = s.source.BytesRead()
	if err := s.bad.finish(); err != nil {
		return err
	}
	s.source.count(s.result.Counters)
	err = s.outputs.finish()
	for _, m := range s.mergers {
		s.result.Counters.Spills += m.Spills
	}
	return err
}

// A jobError is a fault of the job's code.
type jobError struct{ error }

// A transientError is a guest's error that another attempt may not meet.
type transientError struct{ error }

// Transient marks a guest's error as worth another attempt.
func Transient(err error) error { return transientError{err} }

// A fetchError is a fault of one of the task's map outputs.
type fetchError struct {
	error
	mapOutput int
}

func (e fetchError) Unwrap() error { return e.error }

// Blame returns the failure of a task that the job's module kept from starting.
func Blame(err error) *mapreducev1.Failure { return failureOf(jobError{err}) }

func failureOf(err error) *mapreducev1.Failure {
	f := &mapreducev1.Failure{Message: strings.ToValidUTF8(err.Error(), "\uFFFD")}
	if fetch, ok := errors.AsType[fetchError](err); ok {
		f.Kind, f.MapOutput = mapreducev1.FailureKind_FAILURE_KIND_BAD_MAP_OUTPUT, int32(fetch.mapOutput)
		if errors.Is(err, shuffle.ErrUnreachable) {
			f.Kind = mapreducev1.FailureKind_FAILURE_KIND_UNREACHABLE_NODE
		}
	} else if is[jobError](err) || is[*format.DataError](err) || is[extsort.RecordError](err) || is[format.RecordError](err) ||
		errors.Is(err, storage.ErrChanged) || errors.Is(err, hashjoin.ErrTooLarge) {
		f.Kind = mapreducev1.FailureKind_FAILURE_KIND_JOB
	}
	return f
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// withPlace adds to an error where in the input it arose, if that is known.
func withPlace(err error, place string) error {
	if place == "" {
		return err
	}
	return fmt.Errorf("%w\n  input: %s", err, place)
}
