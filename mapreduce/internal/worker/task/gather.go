package task

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/memo"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// merge returns one partition of the task's input, in order.
func (s *session) merge(from abi.Output, partition int) (*extsort.Stream, error) {
	merger := s.newMerger(from)
	gathered, err := s.gather(merger, partition)
	if err != nil {
		return nil, err
	}
	sorted := s.runsOf(s.sourceSpan(), partition, func(m *mapreducev1.MapOutput) bool { return !m.Unsorted })
	return merger.Open(append(gathered, sorted...), partition, 1)
}

// gather combines the unsorted map outputs. An incremental run keeps their total,
// so that a later one with more files can start from that, and read only the new outputs.
func (s *session) gather(merger *extsort.Merger, partition int) ([]extsort.Run, error) {
	total := s.reusedTotal()
	runs := slices.Concat(total, s.runsOf(s.sourceSpan(), partition, func(m *mapreducev1.MapOutput) bool {
		return m.Unsorted && (total == nil || m.Node != memo.Node)
	}))
	if len(runs) == 0 {
		return nil, nil
	}
	arena, err := s.sortArena() // No sink is open yet.
	if err != nil {
		return nil, err
	}
	runs, err = merger.Gather(arena, runs, partition)
	if err == nil && len(runs) == 1 && s.task.TotalKey != "" {
		runs[0], err = s.keepTotal(runs[0])
	}
	return runs, err
}

// reusedTotal returns one run, or none if the total is not kept or is damaged.
func (s *session) reusedTotal() []extsort.Run {
	if s.task.ReusedTotalKey == "" {
		return nil
	}
	kept := &mapreducev1.Result{}
	notes, err := s.runner.Store.Notes(s.ctx, []string{s.task.ReusedTotalKey})
	if err != nil || notes[0] == nil || proto.Unmarshal(notes[0], kept) != nil {
		return nil
	}
	copies, err := s.totals.Download(s.ctx, s.runner.Store, kept.Memo)
	if err != nil || len(copies) != 1 {
		slog.Warn("a task reads all its map outputs, since their kept total cannot be read", "error", err)
		return nil
	}
	return []extsort.Run{runOf(copies[0], int(kept.WidestBytes))}
}

// keepTotal reads a run, and returns another with the same records.
func (s *session) keepTotal(total extsort.Run) (extsort.Run, error) {
	content, err := total.Open()
	if err != nil {
		return total, total.Blame(err)
	}
	file := s.totals.Begin("total", false)
	_, err = io.Copy(file, content)
	if err := cmp.Or(err, content.Close()); err != nil {
		return total, total.Blame(err)
	}
	file.Keep()
	described, size, data, err := s.totals.Finish(s.task.TotalKey)
	if err != nil {
		return total, total.Blame(err)
	}
	if size <= s.task.InputBytes/2 { // Otherwise it saves too little to be worth its room.
		note, _ := proto.Marshal(&mapreducev1.Result{Memo: described, WidestBytes: int64(total.Widest)})
		// Without it, the next run only takes longer.
		_ = s.runner.Store.Put(s.ctx, s.task.TotalKey, described.Id, note, size, func() io.Reader { return ticking{data(), s.progress} })
	}
	return runOf(file, total.Widest), nil
}

func runOf(file *memo.Copy, widest int) extsort.Run {
	return extsort.Run{
		Widest: widest,
		Open:   func() (io.ReadCloser, error) { return io.NopCloser(file.Content()), nil },
		Blame:  func(err error) error { return fmt.Errorf("read a total from scratch disk: %w", err) },
	}
}
