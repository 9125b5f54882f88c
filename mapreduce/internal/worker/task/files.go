package task

import (
	"fmt"
	"io"
	"path"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	parquet "github.com/bobbin-run/bobbin/amsdk/mr/parquet/writer"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/output"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// maxRowGroup is the size that other engines give a task to read.
const maxRowGroup = 128 * resource.MiB

const partName = "part-%05d"

// A recordWriter writes what is in one file.
type recordWriter interface {
	Add(batch []byte) error
	Flush() error
}

// A fileSink writes a task's part of an output, as one file after another.
type fileSink struct {
	session     *session
	store       storage.Output
	output      abi.Output
	name        string // of each file in its folder
	compression output.Compression
	parquet     *parquet.Writer // nil for the other formats

	file    *output.File // nil while none is open
	writer  recordWriter
	written func() int64 // records in the open file

	records, bytes int64 // of the files that have ended
}

func (s *session) openFile(o abi.Output, part int32, survey []byte) (sink, error) {
	if len(o.Sink.Folders) == 0 {
		files, err := s.newFileSink(o, part, survey)
		if err != nil {
			return nil, err
		}
		return files, files.start("")
	}
	router, err := format.NewRouter(o)
	if err != nil {
		return nil, err
	}
	files, err := s.newFileSink(router.Files(), part, survey)
	if err != nil {
		return nil, err
	}
	store := output.Overlap(files.store)
	files.store = store
	return &folderSink{session: s, router: router, files: files, store: store, folder: -1}, nil
}

func (s *session) newFileSink(o abi.Output, part int32, survey []byte) (_ *fileSink, err error) {
	f := &fileSink{session: s, store: s.runner.Output, output: o, name: fmt.Sprintf(partName, part), compression: s.runner.Compression}
	if o.Sink.Format == abi.Parquet {
		// Like a merge's blocks, a row group is on the heap, where the budget leaves room for both.
		memory := min(2*s.runner.Budget.Merge, maxRowGroup)
		f.parquet, err = parquet.New(o, parquet.Options{Codec: parquet.Codec(f.compression), Survey: survey, Memory: int(memory)})
		f.name, f.compression = f.name+parquet.Extension, output.None
	}
	return f, err
}

// start ends the open file, if there is one, and opens one in the given folder of the output.
func (f *fileSink) start(folder string) (err error) {
	if err := f.end(); err != nil {
		return err
	}
	name := path.Join(f.output.Sink.Output, folder, f.name)
	if f.file, err = output.Create(f.store, f.session.task.Destination, name, f.compression); err != nil {
		return err
	}
	if err := f.startWriter(f.file); err != nil {
		f.abandon()
		return err
	}
	return nil
}

func (f *fileSink) startWriter(to io.Writer) error {
	if f.parquet != nil {
		f.parquet.Start(to)
		f.writer, f.written = f.parquet, f.parquet.Rows
		return nil
	}
	text, err := format.NewWriter(to, f.session.stage.Writing(f.output))
	f.writer, f.written = text, func() int64 { return text.Records }
	return err
}

func (f *fileSink) Add(batch []byte) error { return f.writer.Add(batch) }

func (f *fileSink) end() error {
	if f.file == nil {
		return nil
	}
	if err := f.writer.Flush(); err != nil {
		return err
	}
	if err := f.file.Keep(); err != nil {
		return err
	}
	f.records += f.written()
	f.bytes += f.file.Size()
	f.file = nil
	return nil
}

func (f *fileSink) finish(result *mapreducev1.OutputResult) error {
	err := f.end()
	result.RecordsEmitted, result.RecordsWritten, result.BytesWritten = f.records, f.records, f.bytes
	return err
}

func (f *fileSink) abandon() {
	if f.file != nil {
		f.file.Abandon()
		f.file = nil
	}
}
