package master

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/resource"
)

// describe prints the plan for "bobbin run --explain".
func (w *work) describe(to io.Writer) error {
	var text strings.Builder
	for i := range w.stages[firstStage:] {
		s := &w.stages[firstStage+i]
		fmt.Fprintf(&text, "Stage %d: %s, %s", i+1, s.name, plural(len(s.results), "task"))
		if s.Copies {
			text.WriteString(", without the job's code")
		}
		fmt.Fprintf(&text, "\n  reads   %s\n", w.describeSource(s))
		for _, o := range s.outputs {
			fmt.Fprintf(&text, "  emits   %s\n  writes  %s\n", describeRecords(o.Output), w.describeSink(o.Sink))
		}
	}
	_, err := io.WriteString(to, text.String())
	return err
}

func (w *work) describeSource(s *stage) string {
	switch s.Source.Format {
	case abi.Shuffle:
		return "the shuffle of " + w.describeOutputs(s.Source.From)
	case abi.Range:
		return fmt.Sprint("the numbers below ", s.Source.Size)
	}
	files, size := 0, int64(0)
	for _, split := range s.splits {
		size += split.Size()
		for _, piece := range split {
			if piece.Start == 0 {
				files++
			}
		}
	}
	text := fmt.Sprintf("%v from %s: %s, %v", s.Source.Format, inputFlag(s.Source.Input), plural(files, "file"), resource.Bytes(size))
	if len(s.Source.Columns) > 0 {
		text += ", as " + describeFields(s.Source.Columns)
	}
	return text
}

func describeRecords(o abi.Output) string {
	if len(o.Key) == 0 && o.Sink.Format.IsFiles() {
		return describeFields(o.Value)
	}
	return "key " + describeFields(o.Key) + ", value " + describeFields(o.Value)
}

var kindNames = [...]string{
	abi.String: "string", abi.Bytes: "bytes", abi.Bool: "bool",
	abi.Uint: "uint", abi.Int: "int", abi.Float64: "float", abi.Float32: "float",
}

func describeFields(schema abi.Schema) string {
	var fields []string
	for _, f := range schema {
		kind := kindNames[f.Kind]
		if f.Name == "" && len(schema) == 1 {
			return kind
		}
		fields = append(fields, strings.TrimSpace(f.Name+" "+kind))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func (w *work) describeSink(sink abi.Sink) string {
	switch sink.Format {
	case abi.Sample:
		return "a sample of its keys"
	case abi.Shuffle:
		by := [...]string{
			abi.ByHash:  "hash",
			abi.ByRange: "ranges from the sample of " + w.describeOutputs(sink.Samples),
			abi.ByGuest: "the job's choice",
		}[sink.Partition]
		combined := [...]string{
			abi.SumInt: ", summed", abi.SumUint: ", summed", abi.Min: ", keeping the least", abi.Max: ", keeping the greatest",
		}[sink.Combine]
		return "a shuffle of " + plural(w.reducers, "partition") + ", by " + by + combined
	}
	return fmt.Sprintf("%v to %s", sink.Format, strings.TrimSuffix(cmp.Or(w.spec.Output, "OUTPUT")+"/"+sink.Output, "/"))
}

func (w *work) describeOutputs(outputs []int) string {
	var names []string
	for _, i := range outputs {
		o := w.outputs[i]
		name := fmt.Sprint("stage ", o.stage-firstStage+1)
		if len(w.stages[o.stage].outputs) > 1 {
			name += fmt.Sprintf(" (output %d)", o.number+1)
		}
		names = append(names, name)
	}
	return strings.Join(names, " and ")
}

func plural(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return strconv.Itoa(n) + " " + thing
}
