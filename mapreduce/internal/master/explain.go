package master

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/resource"
)

// printPlan prints the plan for "bobbin run --explain". The work has each of its stages once.
func (w *work) printPlan(to io.Writer) error {
	var text strings.Builder
	for i := range w.stages[firstStage:] {
		s := &w.stages[firstStage+i]
		fmt.Fprintf(&text, "Stage %d: %s, %s%s", i+1, s.name, plural(len(s.results), "task"), w.describeRounds(s))
		if s.Copies {
			text.WriteString(", without the job's code")
		}
		if s.Standby {
			text.WriteString(", only if the held side is too large")
		}
		fmt.Fprintf(&text, "\n  reads   %s\n", w.describeSource(s))
		for j := range s.Tables {
			fmt.Fprintf(&text, "  holds   %s\n", w.describeTable(s, j))
		}
		for _, o := range s.outputs {
			if o.Sink.Format != abi.Tally && !s.isFallback(o) {
				fmt.Fprintf(&text, "  emits   %s\n", describeRecords(o.Output))
			}
			fmt.Fprintf(&text, "  writes  %s\n", w.describeSink(s, o))
		}
		if w.spec.Incremental {
			fmt.Fprintf(&text, "  reuses  %s\n", w.describeReuse(s))
		}
	}
	_, err := io.WriteString(to, text.String())
	return err
}

func (w *work) describeRounds(s *stage) string {
	for _, loop := range w.plan.Loops {
		switch {
		case s.number < loop.First || s.number >= loop.End:
		case len(loop.Until) > 0:
			return " in each of up to " + plural(loop.Rounds, "round")
		default:
			return " in each of " + plural(loop.Rounds, "round")
		}
	}
	return ""
}

// isFallback reports whether o takes the records of a join whose other side the stage cannot hold.
func (s *stage) isFallback(o *output) bool {
	return slices.ContainsFunc(s.Routes, func(r abi.Route) bool { return r.Output == o.number && r.Table != abi.None })
}

var joinNames = [...]string{abi.InnerJoin: "an inner", abi.LeftJoin: "a left", abi.SemiJoin: "a semi", abi.AntiJoin: "an anti"}

func (w *work) describeTable(s *stage, i int) string {
	t, from := s.Tables[i], w.describeOutputs(s.tables[i])
	if !t.Optional {
		return "all of " + from + ", as a side input"
	}
	side := "right"
	if slices.ContainsFunc(s.Routes, func(r abi.Route) bool { return r.Table == len(s.outputs)+i && r.Input == 1 }) {
		side = "left"
	}
	return fmt.Sprintf("all of %s, broadcast as the %s side of %s hash join, if it fits in %v",
		from, side, joinNames[t.Join], resource.Bytes(w.tableMemory))
}

func (w *work) describeSource(s *stage) string {
	switch s.Source.Format {
	case abi.Shuffle:
		return "the shuffle of " + w.describeOutputs(s.from)
	case abi.Kept:
		text := "the copy of " + w.describeOutputs(s.from)
		if len(s.Source.Later) > 0 {
			text += ", and then that of " + w.describeOutputs(pick(w.cursor.latest, s.Source.Later)) + " from the round before"
		}
		return text
	case abi.Joined:
		return fmt.Sprintf("%s hash join of %s with %s, partition by partition",
			joinNames[s.Source.Join], w.describeOutputs(s.from), w.describeOutputs(s.right))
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
	for _, c := range s.Source.Where {
		text += "\n  where   " + describeCondition(c, s.Source.Columns[c.Column])
	}
	return text
}

func describeCondition(c abi.Condition, column abi.Field) string {
	const shown = 5
	var values []string
	for _, value := range c.Values[:min(len(c.Values), shown)] {
		values = append(values, format.Describe(abi.Schema{{Kind: column.Kind}}, value))
	}
	if len(c.Values) > shown {
		values = append(values, fmt.Sprint("and ", len(c.Values)-shown, " more"))
	}
	return strings.TrimSpace(fmt.Sprint(column.Name, " ", c.Test, " ", strings.Join(values, ", ")))
}

func describeRecords(o abi.Output) string {
	if o.Sink.Unordered && len(o.Value) > 0 { // A side of a join ends with a mark, which is no field of the job's.
		o.Value = o.Value[:len(o.Value)-1]
	}
	if len(o.Key) == 0 {
		return describeFields(o.Value)
	}
	return "key " + describeFields(o.Key) + ", value " + describeFields(o.Value)
}

func describeFields(schema abi.Schema) string {
	var fields []string
	for _, f := range schema {
		kind := describeType(f)
		if f.Name == "" && len(schema) == 1 {
			return kind
		}
		fields = append(fields, strings.TrimSpace(f.Name+" "+kind))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func describeType(f abi.Field) string {
	text := f.Kind.String()
	switch f.Kind {
	case abi.List:
		text += " of " + describeType(f.Fields[0])
	case abi.Map:
		text += " of " + describeType(f.Fields[0]) + " to " + describeType(f.Fields[1])
	case abi.Struct:
		text = describeFields(f.Fields)
	}
	if f.Descending {
		text += " descending"
	}
	return text
}

func (w *work) describeSink(s *stage, o *output) string {
	sink := o.Sink
	switch {
	case sink.Format == abi.Sample:
		return "a sample of its keys"
	case sink.Format == abi.Tally:
		return "whether the loop's condition holds"
	case sink.Format == abi.Kept:
		studied := map[abi.Format]string{abi.Shuffle: ", and a sample of its keys", abi.Parquet: ", and the types that it needs"}
		return "a copy for a later stage" + studied[sink.For]
	case s.isFallback(o):
		return "its side of the join to " + w.describeShuffle(o) + ", only if the held side is too large"
	case sink.Format == abi.Shuffle:
		return w.describeShuffle(o)
	}
	text := fmt.Sprintf("%v to %s", sink.Format, strings.TrimSuffix(cmp.Or(w.spec.Output, "OUTPUT")+"/"+sink.Output, "/"))
	for _, i := range sink.Folders {
		text += "/" + cmp.Or(slices.Concat(o.Key, o.Value)[i].Name, "key") + "=..."
	}
	return text
}

func (w *work) describeShuffle(o *output) string {
	sink := o.Sink
	text := "a shuffle of " + plural(o.partitions, "partition") + ", by " + [...]string{
		abi.ByHash:  "hash",
		abi.ByRange: "ranges from the sample of " + w.describeOutputs(o.samples),
		abi.ByGuest: "the job's choice",
	}[sink.Partition]
	text += [...]string{
		abi.SumInt: ", summed", abi.SumUint: ", summed", abi.Min: ", keeping the least", abi.Max: ", keeping the greatest",
		abi.Aggregated: ", " + describeAggregates(sink),
	}[sink.Combine]
	if sink.Unordered {
		text += ", unsorted"
	}
	if sink.Spreads {
		text += ", spreading frequent keys"
	}
	if sink.Limit > 0 {
		text += fmt.Sprint(", keeping the first ", sink.Limit)
	}
	return text
}

func describeAggregates(sink abi.Sink) string {
	var all []string
	for _, a := range sink.Aggregates {
		if a.Input == sink.Input {
			all = append(all, fmt.Sprintf("%v(%s)", a.Function, a.Of.Name))
		}
	}
	if all == nil {
		return "without duplicates"
	}
	return "aggregated as " + strings.Join(all, ", ")
}

func (w *work) describeOutputs(outputs []*output) string {
	var names []string
	for _, o := range outputs {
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
