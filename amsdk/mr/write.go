package mr

import (
	"cmp"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// An Output is a folder for a job to write. Each can be written once, and all of
// a job's outputs appear together.
type Output struct {
	job     *Job
	name    string
	folders []string
}

// Output returns the folder that was named with --output.
func (j *Job) Output() Output { return Output{job: j} }

// NamedOutput returns a folder inside the one that was named with --output.
func (j *Job) NamedOutput(name string) Output { return Output{job: j, name: name} }

// PartitionedBy has each record written below folders that are named for some of its columns, as
// in day=2026-03-01/part-00000.parquet. The files lack those columns, and readers take them from the folders.
func (out Output) PartitionedBy(columns ...string) Output {
	out.folders = slices.Concat(out.folders, columns)
	return out
}

// WriteParquet writes one row for every record, with columns named as in [WriteCSV] but by parquet tags.
//
// Options in a tag fix a column's type: scale=2 and precision=15 for a [Decimal], and millis,
// micros or nanos for a time. Without them the type is chosen to keep every value, which takes
// one more pass over the records.
func WriteParquet[T any](in Dataset[T], out Output) {
	write(newStep(out.job, "WriteParquet"), in, out, abi.Sink{Format: abi.Parquet})
}

// WriteTSV writes one line for every record: its fields, or a pair's key's and
// then its value's, with tabs between. There is no header, and bytes are written
// as they are. So the job fails on a line break, and on a tab anywhere but in
// the last field of a record or of a pair's value. [Input.Verbatim] reads the
// files back.
func WriteTSV[T any](in Dataset[T], out Output) {
	write(newStep(out.job, "WriteTSV"), in, out, abi.Sink{Format: abi.TSV})
}

// WriteCSV writes one row for every record, with quotes where they are needed.
// Each part starts with a header of the fields' names or csv tags. A pair's key
// and value are called "key" and "value" unless they are structs.
func WriteCSV[T any](in Dataset[T], out Output) {
	write(newStep(out.job, "WriteCSV"), in, out, abi.Sink{Format: abi.CSV, Header: true})
}

// WriteJSONLines writes one object for every record, with members named as in
// [WriteCSV] but by json tags, whose options "omitempty", "omitzero" and "string"
// work as in package json. A []byte field must hold JSON text, or nothing. A
// type of the job's own with a method MarshalJSON or MarshalText is refused.
func WriteJSONLines[T any](in Dataset[T], out Output) {
	write(newStep(out.job, "WriteJSONLines"), in, out, abi.Sink{Format: abi.JSONLines})
}

// WriteRaw writes the fields of every record with nothing between or after
// them. They must be strings or byte slices.
func WriteRaw[T any](in Dataset[T], out Output) {
	s := newStep(out.job, "WriteRaw")
	c := write(s, in, out, abi.Sink{Format: abi.Raw})
	isNotText := func(f abi.Field) bool { return !f.Kind.IsText() || f.Nullable }
	if slices.ContainsFunc(slices.Concat(c.key.schema, c.value.schema), isNotText) {
		s.fail("mr.WriteRaw takes only strings and byte slices: encode numbers with encoding/binary")
	}
}

func write[T any](s step, in Dataset[T], out Output, to abi.Sink) pairCodec {
	if slices.Contains(s.job.outputs, out.name) {
		s.fail("the job writes its output twice: give one of them to job.NamedOutput, with a name of its own")
	}
	s.job.outputs = append(s.job.outputs, out.name)
	c, problem := recordCodec[T](writingRules(to.Format))
	if problem != "" {
		s.fail("mr." + s.verb + " " + problem)
	}
	to.Output, to.Folders = out.name, folderColumns(s, c, out.folders)
	if len(to.Folders) > 0 && !to.Format.HasColumns() {
		s.fail("mr." + s.verb + " writes no columns for PartitionedBy to name folders after")
	}
	writeRecords(s.add(abi.Node{Op: abi.Write, Sink: to}), in, c)
	return c
}

// folderColumns returns the positions of the named columns among those of the key and the value.
func folderColumns(s step, c pairCodec, names []string) (positions []int) {
	columns := slices.Concat(c.key.schema, c.value.schema)
	for i := range columns {
		role := "value"
		if i < len(c.key.schema) {
			role = "key"
		}
		columns[i].Name = cmp.Or(columns[i].Name, role)
	}
	for _, name := range names {
		i := findColumn(s, "PartitionedBy", columns, name)
		switch {
		case columns[i].Kind.IsNested() || len(columns[i].Path) > 1:
			s.fail("PartitionedBy cannot name folders after " + name + ", which is nested")
		case slices.Contains(positions, i):
			s.fail("PartitionedBy was given " + name + " twice")
		case len(positions)+1 == len(columns):
			s.fail("PartitionedBy leaves no column for the files")
		}
		positions = append(positions, i)
	}
	return positions
}
