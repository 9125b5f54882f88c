package task

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// outputs is all that a task writes. The first output gets its batches as they
// come. Those of the others wait in spools, and are written one output after
// another when the input has ended. So a task needs one sort buffer and one
// compressor, however many outputs it has.
type outputs struct {
	session *session
	open    sink    // the first output, until finish moves on
	spools  []spool // of the others
}

func (s *session) openOutputs() (*outputs, error) {
	first, err := s.openSink(0)
	return &outputs{session: s, open: first, spools: make([]spool, len(s.stage.More))}, err
}

func (o *outputs) count() int { return 1 + len(o.spools) }

func (o *outputs) add(output int, batch []byte) error {
	if output == 0 {
		return o.open.Add(batch)
	}
	if err := o.spools[output-1].add(o.session.scratch, batch); err != nil {
		return fmt.Errorf("hold an output on scratch disk: %w", err)
	}
	return nil
}

// finish completes every output, and describes them in the task's result.
func (o *outputs) finish() error {
	s, totals := o.session, o.session.result.Counters
	if err := o.open.finish(s.result); err != nil {
		return err
	}
	for i := range o.spools {
		emitted, records, size := totals.RecordsEmitted, totals.RecordsWritten, totals.BytesWritten
		if err := o.writeSpooled(i); err != nil {
			return err
		}
		totals.MoreOutputs = append(totals.MoreOutputs, &mapreducev1.OutputCounters{
			RecordsEmitted: totals.RecordsEmitted - emitted,
			RecordsWritten: totals.RecordsWritten - records,
			BytesWritten:   totals.BytesWritten - size,
		})
	}
	return nil
}

func (o *outputs) writeSpooled(i int) error {
	s := o.session
	next, err := s.openSink(1 + i)
	if err != nil {
		return err
	}
	o.open = next
	for {
		batch, err := o.spools[i].next(s.runner.batch)
		if err != nil {
			return fmt.Errorf("read an output back from scratch disk: %w", err)
		}
		if len(batch) == 0 {
			return errors.Join(next.finish(s.result), o.spools[i].remove())
		}
		s.runner.batch = batch
		s.progress.Step()
		if err := next.Add(batch); err != nil {
			return err
		}
	}
}

// abandon undoes what it can, unless finish has succeeded.
func (o *outputs) abandon() {
	o.open.abandon()
	for i := range o.spools {
		_ = o.spools[i].remove() // the task has failed already
	}
}

// A spool is a scratch file of batches, each after its length. They are all added before any is read.
type spool struct {
	file *os.File // nil while it is empty
	read int64    // the offset of the next batch
}

func (s *spool) add(dir string, batch []byte) (err error) {
	if len(batch) == 0 {
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp(dir, "spool-"); err != nil {
			return err
		}
	}
	if _, err := s.file.Write(binary.LittleEndian.AppendUint32(nil, uint32(len(batch)))); err != nil {
		return err
	}
	_, err = s.file.Write(batch)
	return err
}

// next reads a batch into buffer's memory. The batch is empty at the end.
func (s *spool) next(buffer []byte) ([]byte, error) {
	if s.file == nil {
		return nil, nil
	}
	var header [4]byte
	if n, err := s.file.ReadAt(header[:], s.read); n == 0 && errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	size := int(binary.LittleEndian.Uint32(header[:]))
	batch := slices.Grow(buffer[:0], size)[:size]
	_, err := s.file.ReadAt(batch, s.read+int64(len(header)))
	s.read += int64(len(header) + size)
	return batch, err
}

func (s *spool) remove() error {
	file := s.file
	if file == nil {
		return nil
	}
	s.file = nil
	return errors.Join(file.Close(), os.Remove(file.Name()))
}
