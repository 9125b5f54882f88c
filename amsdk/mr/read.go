package mr

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// ReadLines returns the lines of text files, without their LF or CRLF.
func ReadLines(in Input) Dataset[string] {
	s := newStep(in.job, "ReadLines")
	return read(s, in.as(s, abi.Lines), s.job.task.eachLine)
}

// ReadParquet returns the rows of Parquet files as structs. It reads only the columns that the struct names.
//
// Fields take columns as in [ReadCSV], but by parquet tags. A column that has nulls needs a
// pointer, a slice or a map, or the option "optional", which reads them as zero.
func ReadParquet[T any](in Input) Dataset[T] {
	return readColumns[T](newStep(in.job, "ReadParquet"), in, abi.Parquet)
}

// ReadCSV returns the rows of CSV files as structs.
//
// Each field takes the column that the header gives its name, whatever the case
// and spacing, and other columns are passed over. A tag can give another name:
//
//	Total float64 `csv:"Amount (EUR)"`
//	Age   int     `csv:",optional"` // zero if the column is missing, or the cell is empty or NA
//	Note  string  `csv:"-"`         // not read
//
// A tag with the key "column" does the same for every format.
func ReadCSV[T any](in Input) Dataset[T] {
	return readColumns[T](newStep(in.job, "ReadCSV"), in, abi.CSV)
}

// ReadTSV is [ReadCSV] for files that have tabs between their columns.
func ReadTSV[T any](in Input) Dataset[T] {
	return readColumns[T](newStep(in.job, "ReadTSV"), in, abi.TSV)
}

// ReadJSONLines returns as structs the objects in files that have one on each line.
//
// Fields are matched by name or json tag, nested structs and maps with nested
// objects, and slices with arrays. A member that is missing or null leaves its field
// zero, which for a number needs the tag's option "optional" or "omitempty", or a
// pointer. A field of type []byte or json.RawMessage gets its member's JSON text.
// A type of the job's own with a method UnmarshalJSON or UnmarshalText is refused.
func ReadJSONLines[T any](in Input) Dataset[T] {
	return readColumns[T](newStep(in.job, "ReadJSONLines"), in, abi.JSONLines)
}

func readColumns[T any](s step, in Input, format abi.Format) Dataset[T] {
	c := newCodec(s, "record", reflect.TypeFor[T](), readingRules(format))
	if len(c.schema) == 0 || c.schema[0].Name == "" {
		s.fail("mr." + s.verb + " needs a struct with a field for each column to read, not " + reflect.TypeFor[T]().String())
	}
	source := in.source
	source.Format, source.Columns = format, c.schema
	for _, w := range in.where {
		source.Where = append(source.Where, w.resolve(c.schema, reflect.TypeFor[T](), readingRules(format)))
	}
	return read(s, source, func(yield func(T)) { eachRecord(s.job.task, pairCodec{value: c}, yield) })
}

// ReadRecords cuts files into records of the given size, and fails if bytes are left over.
func ReadRecords(in Input, size int) Dataset[[]byte] {
	s := newStep(in.job, "ReadRecords")
	if size < 1 {
		s.fail("mr.ReadRecords needs a size of at least one byte")
	}
	t := s.job.task
	source := in.as(s, abi.Raw)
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
	return read(s, in.as(s, abi.WholeFiles), func(yield func(File)) {
		for batch := t.nextBatch(); len(batch) > 0; batch = t.nextBatch() {
			for len(batch) > 0 {
				var path, data []byte
				path, data, batch, _ = abi.CutRecord(batch)
				t.record++
				yield(File{string(path), slices.Clip(data)})
			}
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
	c, _ := recordCodec[int64](fieldRules{})
	return read(s, abi.Source{Format: abi.Range, Size: n}, func(yield func(int64)) { eachRecord(job.task, c, yield) })
}

// CurrentFile returns the path of the file that the record in hand came from.
// After a shuffle it is empty.
func (j *Job) CurrentFile() string {
	t := j.task
	if t.file == "" && t.running {
		t.file = string(t.host.File())
	}
	return t.file
}
