package abi

import (
	"slices"
	"strconv"
)

// NameRule says in words what [ValidName] accepts.
const NameRule = "use up to 64 letters, digits, - and _, starting with a letter"

// ValidName reports whether an input or an output can have this name.
func ValidName(name string) bool {
	for i, c := range []byte(name) {
		letter := 'a' <= c|0x20 && c|0x20 <= 'z'
		if !letter && (i == 0 || c != '-' && c != '_' && (c < '0' || c > '9')) {
			return false
		}
	}
	return name != "" && len(name) <= 64
}

// problem says why a host could not run stage i, if there is a reason.
func (p Plan) problem(i int) string {
	s := p.Stages[i]
	for _, needed := range s.Needs() {
		if needed >= i {
			return "needs a stage that is not before it"
		}
	}
	if problem := p.sourceProblem(s); problem != "" {
		return problem
	}
	if problem := p.sinkProblem(s); problem != "" {
		return problem
	}
	if !s.Sink.Format.IsFiles() && !slices.ContainsFunc(p.Stages[i+1:], func(later Stage) bool { return slices.Contains(later.Needs(), i) }) {
		return "writes what no stage reads"
	}
	return ""
}

func (p Plan) sourceProblem(s Stage) string {
	source := s.Source
	switch {
	case (source.Format == Shuffle) != (len(source.From) > 0):
		return "must name the stages of a shuffle, and no others"
	case s.Copies && (source.Format != Shuffle || s.Sink.Partition == ByGuest):
		return "copies, but needs code of its own"
	case source.Input != "" && !ValidName(source.Input):
		return "reads the input " + strconv.Quote(source.Input) + ": " + NameRule
	case source.Size < 0 || source.Format == Raw && source.Size == 0:
		return "has a size that is out of range"
	case source.Format >= TSV && source.Format <= JSONLines && len(source.Columns) == 0:
		return "reads no columns"
	case slices.Contains([]byte("\"\r\n"), source.Dialect.Separator):
		return "has a quotation mark or a line break as its separator"
	}
	for _, from := range source.From {
		sink, first := p.Stages[from].Sink, p.Stages[source.From[0]].Sink
		if sink.Format != Shuffle || sink.Combine != first.Combine || sink.Partition != first.Partition || !slices.Equal(sink.Samples, first.Samples) {
			return "reads stages that do not write one kind of shuffle"
		}
	}
	return ""
}

func (p Plan) sinkProblem(s Stage) string {
	sink := s.Sink
	switch {
	case sink.Format == Lines || sink.Format == WholeFiles || sink.Format == Range:
		return "writes " + sink.Format.String() + ", which can only be read"
	case sink.Output != "" && !ValidName(sink.Output):
		return "writes the output " + strconv.Quote(sink.Output) + ": " + NameRule
	case sink.Format != Shuffle && (sink.Combine != NoCombiner || sink.Partition != ByHash):
		return "combines or partitions, but writes no shuffle"
	case (sink.Partition == ByRange) != (len(sink.Samples) > 0),
		slices.ContainsFunc(sink.Samples, func(i int) bool { return p.Stages[i].Sink.Format != Sample }):
		return "must name the samples of its ranges, and no others"
	case sink.Combine != NoCombiner && (len(s.Value) != 1 || !sink.Combine.takes(s.Value[0].Kind)):
		return "has values that its combiner does not take"
	}
	return ""
}
