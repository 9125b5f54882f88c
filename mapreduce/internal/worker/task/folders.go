package task

import (
	"encoding/binary"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/output"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// A folderSink writes a file in each folder of a partitioned output, and makes only one
// at a time. The records of the first folder go straight to its file. The others
// are sorted by their folder and then by their arrival, and are written at the end.
type folderSink struct {
	session *session
	router  *format.Router
	files   *fileSink
	store   *output.Overlapped
	folder  int    // of the open file, or -1 before the first
	batch   []byte // for the open file

	sorter  *extsort.Sorter // nil until there is a second folder
	arrived uint64          // records in the sorter
	record  []byte
}

// A sort key has the folder's number above this many bits that count records.
const arrivalBits = 48

func (f *folderSink) Add(batch []byte) error { return f.router.Route(batch, f.add) }

func (f *folderSink) add(folder int, record []byte) error {
	if folder == 0 {
		return f.write(folder, record)
	}
	if f.sorter == nil {
		arena, err := f.session.sortArena()
		if err != nil {
			return err
		}
		f.sorter = extsort.NewSorter(arena, f.session.newMerger(abi.Output{}), 1, int(f.session.runner.Budget.Record))
	}
	var key [8]byte
	binary.BigEndian.PutUint64(key[:], uint64(folder)<<arrivalBits|f.arrived)
	f.arrived++
	f.record = abi.AppendRecord(f.record[:0], key[:], record)
	return f.sorter.Add(f.record)
}

// write adds a record to the open file, after it has moved on to the next folder if need be.
func (f *folderSink) write(folder int, record []byte) error {
	if folder != f.folder {
		if err := f.flush(); err != nil {
			return err
		}
		if err := f.files.start(f.router.Path(folder)); err != nil {
			return err
		}
		f.folder = folder
	}
	f.batch = append(f.batch, record...)
	if len(f.batch) < abi.BatchSize {
		return nil
	}
	return f.flush()
}

func (f *folderSink) flush() error {
	if len(f.batch) == 0 {
		return nil
	}
	f.session.progress.Step()
	err := f.files.Add(f.batch)
	f.batch = f.batch[:0]
	return err
}

func (f *folderSink) finish(result *mapreducev1.OutputResult) error {
	if f.sorter != nil {
		err := f.sorter.Each(func(key, record []byte) error { return f.write(int(binary.BigEndian.Uint64(key)>>arrivalBits), record) })
		if err != nil {
			return err
		}
	}
	if err := f.flush(); err != nil {
		return err
	}
	if err := f.files.finish(result); err != nil {
		return err
	}
	if err := f.store.Wait(); err != nil {
		return fmt.Errorf("write the output: %w", err)
	}
	return nil
}

func (f *folderSink) abandon() {
	f.files.abandon()
	_ = f.store.Wait() // The task has failed already, or has seen this succeed.
}
