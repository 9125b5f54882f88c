package task

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/planner"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/rows"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/memo"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A session is one task in progress, and the [abi.Host] of its guest. It
// believes nothing that the guest says.
type session struct {
	ctx      context.Context
	runner   *Runner
	task     *mapreducev1.Task
	result   *mapreducev1.Result
	progress *Progress
	seed     [32]byte // of the guest's random numbers

	// These are unset in the task that only gets the plan.
	stage   abi.Stage
	scratch string
	source  source
	outputs *outputs
	tables  []*port
	mergers []*extsort.Merger
	bad     badRecords
	totals  *memo.Recorder // if the task has a key for one

	sideFile []byte // mapped for the guest to take
	matches  []byte // the latest batch from a table

	planned bool  // the guest has given its plan
	fetched int64 // bytes of map outputs so far
	fed     int   // bytes of batches so far
	records int   // in the latest batch
	drained bool  // the source has ended
	done    bool  // the guest has said so
	err     error // the first reason to stop the guest
}

// errStop is the panic that unwinds a guest.
var errStop = errors.New("the host stopped the guest")

func (s *session) check(err error) {
	if s.err == nil {
		s.err = err
	}
	if s.err != nil {
		panic(errStop)
	}
}

func (s *session) runGuest() error {
	err := s.runner.Guest(s.ctx, s, s.seed)
	switch {
	case s.err != nil:
		return s.err
	case is[transientError](err):
		return err
	case err == nil && !s.planned:
		err = errors.New("the program ended without a plan: it must call mr.Main, or bobbin.main in Python")
	case err == nil && (!s.done || s.source != nil && !s.drained):
		err = errors.New("the job exited before the end of its input")
	case err == nil:
		return nil
	}
	return withPlace(jobError{err}, s.batchPlace())
}

func (s *session) copyAll() error {
	for {
		batch, err := s.nextBatch(abi.BatchSize)
		if err != nil || len(batch) == 0 {
			return err
		}
		for i := range s.outputs.count() {
			if err := s.outputs.add(i, batch); err != nil {
				return err
			}
		}
	}
}

func (s *session) nextBatch(size int) ([]byte, error) {
	if err := context.Cause(s.ctx); err != nil {
		return nil, err
	}
	batch, records, err := s.source.Fill(s.runner.batch[:0], size)
	if err != nil {
		return nil, err
	}
	s.runner.batch = batch
	s.countBatch(records, len(batch))
	return batch, nil
}

func (s *session) countBatch(records, size int) {
	s.records, s.drained, s.fed = records, records == 0, s.fed+size
	s.result.Counters.RecordsRead += int64(records)
	s.progress.reach(min(float64(s.source.BytesRead())/float64(max(s.task.InputBytes, 1)), 1), s.source.Place())
}

// batchPlace is where the guest is, when it cannot say so itself.
func (s *session) batchPlace() string {
	switch s.records {
	case 0:
		return ""
	case 1:
		return s.source.Locate(0)
	}
	return fmt.Sprintf("%s, or one of the %d records after it", s.source.Locate(0), s.records-1)
}

func (s *session) Params() (batch []byte) {
	for _, name := range slices.Sorted(maps.Keys(s.runner.Params)) {
		batch = abi.AppendRecord(batch, []byte(name), []byte(s.runner.Params[name]))
	}
	return batch
}

func (s *session) Plan(plan []byte) int {
	s.planned = true
	if s.source == nil {
		if _, err := planner.Plan(plan, s.task.InputSizes); err != nil {
			s.check(jobError{err})
		}
		s.result.Plan = bytes.Clone(plan)
		return abi.NoStage
	}
	if !abi.SameSteps(plan, s.task.Plan) {
		s.check(jobError{errors.New("the job connected other steps than when it was planned: " +
			"they may depend on its parameters, but not on time or chance")})
	}
	return int(s.task.Stage)
}

func (s *session) checkRunning() {
	if !s.planned || s.source == nil {
		s.check(jobError{errors.New("the job read or wrote records without being given a stage")})
	}
}

// Read starts with single records, and lets a batch grow to a sixteenth of what
// was read before. So a job that takes long over each record still shows progress.
// Since the size does not depend on time, batches are the same in every attempt.
func (s *session) Read() []byte {
	s.checkRunning()
	s.dropSideFile()
	if s.drained {
		return nil
	}
	batch, err := s.nextBatch(s.batchSize())
	s.check(err)
	return batch
}

func (s *session) batchSize() int { return min(s.fed/16+1, abi.BatchSize) }

// ReadRows is Read for a guest that takes rows. It serves only Parquet, whose columns can go straight into them.
func (s *session) ReadRows(b *rows.Batch, layout *rows.Layout) bool {
	s.checkRunning()
	files, ok := s.source.(fileSource)
	if !ok || s.stage.Source.Format != abi.Parquet {
		return false
	}
	s.dropSideFile()
	s.check(context.Cause(s.ctx))
	s.check(files.FillRows(b, layout, s.batchSize()))
	s.countBatch(b.Count, len(b.Rows)+len(b.Texts)+len(b.Encoded))
	return true
}

func (s *session) Wiring() []byte {
	s.checkRunning()
	wiring := s.stage.Wiring(func(table int) bool { return s.tables[table] != nil })
	wiring.Round, wiring.Memory = int(s.task.Round), int64(s.runner.Budget.Guest)
	return wiring.Encode()
}

func (s *session) Write(batch []byte) { s.Send(0, batch) }

func (s *session) Send(port int, batch []byte) {
	s.checkRunning()
	if 0 <= port && port < s.outputs.count() {
		s.check(s.outputs.add(port, batch))
	} else if err := s.table(port).probe.Send(batch); err != nil {
		s.check(jobError{err})
	}
}

func (s *session) Receive(port int) []byte {
	s.checkRunning()
	s.matches = s.table(port).fill(s.matches[:0], abi.BatchSize)
	return s.matches
}

func (s *session) Done() { s.done = true }

func (s *session) Fail(data []byte) {
	if s.err != nil {
		return
	}
	f, err := abi.ParseFailure(data)
	if err != nil {
		s.err = jobError{fmt.Errorf("the job failed, and its report of why is not valid: %w", err)}
		return
	}
	if f.Where != "" {
		f.Message += "\n  at " + f.Where
	}
	s.err = jobError{errors.New(f.Message)}
	if s.fed > 0 {
		s.err = withPlace(s.err, s.source.blame(f))
	}
}
