package mr

import (
	"reflect"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// ReadLines returns the lines of text files, without their LF or CRLF.
func ReadLines(in Input) Dataset[string] {
	s := newStep(in.job, "ReadLines")
	return read(s, in.as(abi.Lines), s.job.task.eachLine)
}

// ReadCSV returns the rows of CSV files as structs.
//
// Each field takes the column that the header gives its name, whatever the case
// and spacing, and other columns are passed over. A tag can give another name:
//
//	Total float64 `csv:"Amount (EUR)"`
//	Age   int     `csv:",optional"` // zero if the column is missing, or the cell is empty or NA
//	Note  string  `csv:"-"`         // not read
func ReadCSV[T any](in Input) Dataset[T] {
	return readColumns[T](newStep(in.job, "ReadCSV"), in, abi.CSV)
}

// ReadTSV is [ReadCSV] for files that have tabs between their columns.
func ReadTSV[T any](in Input) Dataset[T] {
	return readColumns[T](newStep(in.job, "ReadTSV"), in, abi.TSV)
}

// ReadJSONLines returns as structs the objects in files that have one on each line.
//
// Fields are matched by name or json tag, and nested structs with nested
// objects. A member that is missing or null leaves its field zero, which for a
// number needs the tag's option "optional" or "omitempty". A field of type
// []byte or json.RawMessage gets its member's JSON text, which is the way to
// read an array. A type with a method UnmarshalJSON or UnmarshalText is refused.
func ReadJSONLines[T any](in Input) Dataset[T] {
	return readColumns[T](newStep(in.job, "ReadJSONLines"), in, abi.JSONLines)
}

func readColumns[T any](s step, in Input, format abi.Format) Dataset[T] {
	c := newFileCodec(s, "record", reflect.TypeFor[T](), readingRules(format))
	if len(c.schema) == 0 || c.schema[0].Name == "" {
		s.fail("mr." + s.verb + " needs a struct with a field for each column to read, not " + reflect.TypeFor[T]().String())
	}
	source := in.as(format)
	source.Columns = c.schema
	return read(s, source, func(yield func(T)) { eachRecord(s.job.task, c, yield) })
}

// ReadRecords cuts files into records of the given size, and fails if bytes are left over.
func ReadRecords(in Input, size int) Dataset[[]byte] {
	s := newStep(in.job, "ReadRecords")
	if size < 1 {
		s.fail("mr.ReadRecords needs a size of at least one byte")
	}
	t := s.job.task
	source := in.as(abi.Raw)
	source.Size = int64(size)
	return read(s, source, func(yield func([]byte)) {
		t.eachLine(func(record string) { yield(unsafe.Slice(unsafe.StringData(record), len(record))) })
	})
}

// A File is all of an input file.
type File struct {
	Path string
	Data []byte
}

// ReadFiles returns a record for each file, empty ones too.
func ReadFiles(in Input) Dataset[File] {
	s := newStep(in.job, "ReadFiles")
	t := s.job.task
	return read(s, in.as(abi.WholeFiles), func(yield func(File)) {
		for t.nextGroup() {
			yield(File{string(t.key), t.batch[t.start:t.end:t.end]})
		}
	})
}

// Range returns the numbers from 0 up to but not including n, for jobs that make
// their own data. Each task gets a run of consecutive ones.
func Range(job *Job, n int64) Dataset[int64] {
	s := newStep(job, "Range")
	if n < 0 {
		s.fail("mr.Range was given a negative count")
	}
	c := newCodec(s, "record", reflect.TypeFor[int64]())
	return read(s, abi.Source{Format: abi.Range, Size: n}, func(yield func(int64)) { eachRecord(job.task, c, yield) })
}

// CurrentFile returns the path of the file that the record in hand came from.
// After a shuffle it is empty.
func (j *Job) CurrentFile() string {
	t := j.task
	if t.file == "" && t.stage != nil {
		t.file = string(t.host.File())
	}
	return t.file
}
