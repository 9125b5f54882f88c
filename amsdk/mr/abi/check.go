package abi

import (
	"errors"
	"slices"
	"strconv"
)

// NameRule says in words what [ValidName] accepts.
const NameRule = "use up to 64 letters, digits, - and _, starting with a letter"

// ValidName reports whether an input or an output can have this name.
func ValidName(name string) bool {
	for i, c := range []byte(name) {
		letter := 'a' <= c|0x20 && c|0x20 <= 'z'
		mayFollow := c == '-' || c == '_' || '0' <= c && c <= '9'
		if !letter && (i == 0 || !mayFollow) {
			return false
		}
	}
	return name != "" && len(name) <= 64
}

// check fails if a host could not run p.
func (p Plan) check() error {
	outputs := p.Outputs()
	switch {
	case len(p.Stages) == 0:
		return errors.New("the plan has no stages")
	case len(outputs) > MaxOutputs:
		return errors.New("the plan's stages have more than " + strconv.Itoa(MaxOutputs) + " outputs")
	}
	needed := map[int]bool{}
	for _, s := range p.Stages {
		for _, output := range s.Needs() {
			needed[output] = true
		}
	}
	before := 0
	for i, s := range p.Stages {
		if problem := s.problem(outputs[:before], needed); problem != "" {
			return errors.New("the plan is not valid: stage " + strconv.Itoa(i+1) + " " + problem)
		}
		before += 1 + len(s.More)
	}
	return nil
}

// problem says why a host could not run s, if there is a reason. It is given the
// outputs of the stages before s, and the numbers of all that some stage needs.
func (s Stage) problem(earlier []Output, needed map[int]bool) string {
	if slices.ContainsFunc(s.Needs(), func(output int) bool { return output >= len(earlier) }) {
		return "needs a stage that is not before it"
	}
	if problem := s.Source.problem(earlier); problem != "" {
		return problem
	}
	notASample := func(i int) bool { return earlier[i].Sink.Format != Sample }
	for i, o := range s.Outputs() {
		switch problem := o.problem(); {
		case s.Copies && (s.Source.Format != Shuffle || o.Sink.Partition == ByGuest):
			return "copies, but needs code of its own"
		case problem != "":
			return problem
		case (o.Sink.Partition == ByRange) != (len(o.Sink.Samples) > 0), slices.ContainsFunc(o.Sink.Samples, notASample):
			return "must name the samples of its ranges, and no others"
		case o.Sink.Combine == Aggregated || o.Sink.Format == Parquet:
			return "needs what only a graph can describe"
		case o.Sink.Format == Sample && len(s.More) > 0:
			return "writes a sample beside other outputs"
		case !o.Sink.Format.IsFiles() && !needed[len(earlier)+i]:
			return "writes what no stage reads"
		}
	}
	return ""
}

func (s Source) problem(earlier []Output) string {
	switch {
	case s.Format == Sample:
		return "reads a sample, which can only be written"
	case (s.Format == Shuffle) != (len(s.From) > 0):
		return "must name the stages of a shuffle, and no others"
	case s.Input != "" && !ValidName(s.Input):
		return "reads the input " + strconv.Quote(s.Input) + ": " + NameRule
	case s.Size < 0 || s.Format == Raw && s.Size == 0:
		return "has a size that is out of range"
	case s.Format.HasColumns() && len(s.Columns) == 0:
		return "reads no columns"
	case slices.Contains([]byte("\"\r\n"), s.Dialect.Separator):
		return "has a quotation mark or a line break as its separator"
	case !slices.Contains([]int64{0, 1, 1e3, 1e6, 1e9}, s.Dialect.Times.Unit):
		return "counts time in a unit other than the second, the millisecond, the microsecond and the nanosecond"
	case s.Dialect.Times.FirstYear < 0 || s.Dialect.Times.FirstYear > 9900:
		return "has years of two digits start before the year 1 or after 9900"
	case len(s.Where) > 0 && !s.Format.HasColumns(), slices.ContainsFunc(s.Where, s.Columns.refuses):
		return "has a condition that does not fit its column"
	}
	for _, from := range s.From {
		sink, first := earlier[from].Sink, earlier[s.From[0]].Sink
		alike := sink.Combine == first.Combine && sink.Partition == first.Partition && slices.Equal(sink.Samples, first.Samples)
		if sink.Format != Shuffle || !alike {
			return "reads stages that do not write one kind of shuffle"
		}
	}
	return ""
}

func (o Output) problem() string {
	sink := o.Sink
	fields := slices.Concat(o.Key, o.Value)
	notAFolder := func(i int) bool { return i >= len(fields) || fields[i].Kind.IsNested() }
	switch {
	case sink.Format == Lines || sink.Format == WholeFiles || sink.Format == Range:
		return "writes " + sink.Format.String() + ", which can only be read"
	case sink.Output != "" && !ValidName(sink.Output):
		return "writes the output " + strconv.Quote(sink.Output) + ": " + NameRule
	case sink.Format != Shuffle && (sink.Combine != NoCombiner || sink.Partition != ByHash):
		return "combines or partitions, but writes no shuffle"
	case !o.combines():
		return "has values that its combiner does not take"
	case len(sink.Folders) > 0 && !sink.Format.HasColumns(), slices.ContainsFunc(sink.Folders, notAFolder):
		return "names its folders after a field that cannot name one"
	case sink.Limit < 0 || sink.Limit > 0 && (!sink.Single || sink.Combine != NoCombiner):
		return "has a limit that cannot be kept"
	}
	return ""
}

func (s Schema) refuses(c Condition) bool {
	if c.Column >= len(s) {
		return true
	}
	malformed := func(value []byte) bool {
		_, _, rest, ok := s[c.Column].Kind.Cut(value, true)
		return !ok || len(rest) > 0
	}
	compares := Below <= c.Test && c.Test <= AtLeast
	return compares && len(c.Values) != 1 || slices.ContainsFunc(c.Values, malformed) || c.Test < IsNull && s[c.Column].Kind.IsNested()
}

// combines reports whether o's combiner, if it has one, takes its values.
func (o Output) combines() bool {
	switch combiner := o.Sink.Combine; combiner {
	case NoCombiner:
		return true
	case Aggregated:
		return !slices.ContainsFunc(o.Sink.Aggregates, func(a Aggregate) bool { return !o.feeds(&a) })
	default:
		return len(o.Value) == 1 && !o.Value[0].Nullable && !o.Value[0].Descending && combiner.takes(o.Value[0].Kind)
	}
}

func (o Output) feeds(a *Aggregate) bool {
	switch {
	case !a.Takes() || a.Of.Descending || a.Result.Descending:
		return false
	case a.Column == None:
		return a.Function == CountOf
	}
	return a.Input != o.Sink.Input || a.Column < len(o.Value) && o.Value[a.Column:a.Column+1].EncodesAs(Schema{a.Of})
}

func (f *Field) problem() string {
	switch count := len(f.Fields); {
	case f.Kind == 0:
		return "has no kind"
	case f.Kind == List && count != 1, f.Kind == Map && count != 2, !f.Kind.IsNested() && count != 0:
		return "does not have the fields that its kind needs"
	case f.Scale > f.Precision:
		return "has a scale above its precision"
	}
	return ""
}
