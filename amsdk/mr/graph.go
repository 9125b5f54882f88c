package mr

import (
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A node is a step's place in a chain of steps that run as one loop. Chains
// fork where a dataset is used twice, and each stage then runs the shared steps.
type node struct {
	parent *node // nil at the source
	// owner is the one stage in which the step counts. It is set by planning.
	owner *stage

	// These describe the stage so far.
	name   string
	source *source
	copies bool
}

// A source is the start of a chain.
type source struct {
	abi.Source
	from []*stage
}

// A stage is a chain with a sink.
type stage struct {
	last    *node
	sink    abi.Sink
	samples []*stage
	codec   pairCodec
	run     func(*output)
	// encodes is set if the sink needs other bytes than the chain's source has.
	encodes bool
}

// then returns the node of a step that follows n.
func (n *node) then(s step) *node {
	next := &node{parent: n, name: n.name, source: n.source}
	if n.parent == nil && n.source.Format != abi.Shuffle {
		next.name = s.name() // says more than the name of a reader
	}
	return next
}

// startsCounting reports whether n is the first step that the running stage
// does not merely repeat.
func (n *node) startsCounting(t *task) bool { return n.owner == t.stage && n.parent.owner != t.stage }

// A planner lists stages so that each follows those that it needs.
type planner struct {
	plan   abi.Plan
	stages []*stage
}

// add returns the stages' numbers.
func (p *planner) add(stages []*stage) (numbers []int) {
	for _, s := range stages {
		if !slices.Contains(p.stages, s) {
			p.describe(s)
		}
		numbers = append(numbers, slices.Index(p.stages, s))
	}
	return numbers
}

func (p *planner) describe(s *stage) {
	entry := abi.Stage{
		Name: s.last.name, Source: s.last.source.Source, Sink: s.sink, Copies: s.last.copies && !s.encodes,
		Key: s.codec.key.schema, Value: s.codec.value.schema,
	}
	entry.Source.From, entry.Sink.Samples = p.add(s.last.source.from), p.add(s.samples)
	for n := s.last; n != nil; n = n.parent {
		if n.owner == nil && s.sink.Format != abi.Sample {
			n.owner = s
		}
		entry.Repeats = n.owner != s
	}
	p.plan.Stages, p.stages = append(p.plan.Stages, entry), append(p.stages, s)
}
