package task

import (
	"errors"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/mapreduce/extsort"
	"github.com/bobbin-run/bobbin/internal/mapreduce/output"
	"github.com/bobbin-run/bobbin/internal/storage"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A sink is a task's output: one implementation for each format.
type sink interface {
	Add(batch []byte) error
	// finish makes the output complete and safe, and describes it in result.
	finish(result *mapreducev1.Result) error
	// abandon undoes what it can, unless finish has succeeded.
	abandon()
}

func (s *session) openSink(stage abi.Stage) (sink, error) {
	r, destination := s.runner, s.task.Destination
	if stage.Sink == abi.TSV {
		file, err := r.Output.Create(destination, fmt.Sprintf("part-%05d", s.task.Index))
		if err != nil {
			return nil, fmt.Errorf("create the output: %w", err)
		}
		return &fileSink{TSV: output.NewTSV(file, stage.Key, stage.Value), file: file}, nil
	}
	if r.arena == nil {
		var err error
		if r.arena, err = extsort.NewArena(int(r.Budget.Sort)); err != nil {
			return nil, err
		}
	}
	sorter := extsort.NewSorter(r.arena, s.newMerger(stage.Combine), int(s.task.Partitions), int(r.Budget.Record))
	return shuffleSink{sorter, r, destination}, nil
}

type shuffleSink struct {
	*extsort.Sorter
	runner *Runner
	name   string
}

func (s shuffleSink) finish(result *mapreducev1.Result) error {
	file, err := s.runner.Keep(s.name)
	if err != nil {
		return fmt.Errorf("keep the map output: %w", err)
	}
	// No sync: a map output that a crash damages fails its checksums and is made again.
	stats, err := s.Finish(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("write the map output: %w", err)
	}
	c := result.Counters
	c.RecordsEmitted, c.RecordsWritten, c.BytesWritten = s.Records, stats.Records, stats.Bytes
	result.WidestBytes = int64(stats.Widest)
	return nil
}

// abandon has nothing to do: the runner removes spills, and the node map outputs.
func (shuffleSink) abandon() {}

type fileSink struct {
	*output.TSV
	file     storage.Writer
	finished bool
}

func (f *fileSink) finish(result *mapreducev1.Result) error {
	if err := f.Flush(); err != nil {
		return err
	}
	if err := errors.Join(f.file.Sync(), f.file.Close()); err != nil {
		return fmt.Errorf("write the output: %w", err)
	}
	f.finished = true
	c := result.Counters
	c.RecordsEmitted, c.RecordsWritten, c.BytesWritten = f.Records, f.Records, f.Bytes
	return nil
}

// abandon frees the disk for the next attempt. The file goes with the staging
// folder in any case, so errors do not matter.
func (f *fileSink) abandon() {
	if !f.finished {
		_ = f.file.Close()
	}
}
