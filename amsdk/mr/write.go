package mr

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// An Output is a folder for a job to write. Each can be written once, and all of
// a job's outputs appear together.
type Output struct {
	job  *Job
	name string
}

// Output returns the folder that was named with --output.
func (j *Job) Output() Output { return Output{job: j} }

// NamedOutput returns a folder inside the one that was named with --output.
func (j *Job) NamedOutput(name string) Output { return Output{j, name} }

// WriteTSV writes one line for every record: its fields, or a pair's key's and
// then its value's, with tabs between. There is no header, and bytes are written
// as they are. So the job fails on a line break, and on a tab anywhere but in
// the last field of a record or of a pair's value. [Input.Verbatim] reads the
// files back.
func WriteTSV[T any](in Dataset[T], out Output) {
	write(newStep(out.job, "WriteTSV"), in, abi.Sink{Format: abi.TSV, Output: out.name})
}

// WriteCSV writes one row for every record, with quotes where they are needed.
// Each part starts with a header of the fields' names or csv tags. A pair's key
// and value are called "key" and "value" unless they are structs.
func WriteCSV[T any](in Dataset[T], out Output) {
	write(newStep(out.job, "WriteCSV"), in, abi.Sink{Format: abi.CSV, Output: out.name, Header: true})
}

// WriteJSONLines writes one object for every record, with members named as in
// [WriteCSV] but by json tags, whose options "omitempty", "omitzero" and "string"
// work as in package json. A []byte field must hold JSON text, or nothing. A
// type with a method MarshalJSON or MarshalText is refused.
func WriteJSONLines[T any](in Dataset[T], out Output) {
	write(newStep(out.job, "WriteJSONLines"), in, abi.Sink{Format: abi.JSONLines, Output: out.name})
}

// WriteRaw writes the fields of every record with nothing between or after
// them. They must be strings or byte slices.
func WriteRaw[T any](in Dataset[T], out Output) {
	s := newStep(out.job, "WriteRaw")
	c := write(s, in, abi.Sink{Format: abi.Raw, Output: out.name})
	isNotText := func(f abi.Field) bool { return f.Kind != abi.String && f.Kind != abi.Bytes }
	if slices.ContainsFunc(slices.Concat(c.key.schema, c.value.schema), isNotText) {
		s.fail("mr.WriteRaw takes only strings and byte slices: encode numbers with encoding/binary")
	}
}

func write[T any](s step, in Dataset[T], to abi.Sink) pairCodec {
	if in.job != s.job {
		s.fail("mr." + s.verb + " was given a zero Dataset")
	}
	if slices.Contains(s.job.outputs, to.Output) {
		s.fail("the job writes its output twice: give one of them to job.NamedOutput, with a name of its own")
	}
	s.job.outputs = append(s.job.outputs, to.Output)

	var zero T
	_, isPair := any(zero).(interface{ isPair() })
	c, valueAt := recordCodec(s, reflect.TypeFor[T](), isPair, writingRules(to.Format))
	writeFiles(in, sink{Sink: to, codec: c, encodes: c.key.skips || c.value.skips}, func(o *output) func(T) {
		return func(record T) {
			o.put(c.key, c.value, unsafe.Pointer(&record), unsafe.Add(unsafe.Pointer(&record), valueAt))
		}
	})
	return c
}

// recordCodec takes anything but a pair as a value without a key.
func recordCodec(s step, t reflect.Type, isPair bool, rules fieldRules) (c pairCodec, valueAt uintptr) {
	onlyEmbedsPair := isPair && (t.NumField() != 2 || t.Field(0).Anonymous || t.Field(1).Anonymous)
	if !isPair || onlyEmbedsPair {
		return pairCodec{&codec{}, newFileCodec(s, "record", t, rules)}, 0
	}
	key, value := t.Field(0), t.Field(1)
	return pairCodec{newFileCodec(s, "key", key.Type, rules), newFileCodec(s, "value", value.Type, rules)}, value.Offset
}
