package mr

import (
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A node is a dataset's place in the job's graph. It comes either from a source
// or, record by record, from other nodes.
type node struct {
	name    string // of the step that makes it
	isUnion bool
	inputs  []*node
	sources []*source // where its records start

	running bool   // the stage that runs computes it
	finish  func() // if set, it is called once the node's inputs have ended
}

// A source is the start of a stage: files, a range or a shuffle.
type source struct {
	abi.Source
	node *node
	from []*sink // that write the shuffle
	// copies is set if the records are those of the shuffle, and no code of the job's makes them.
	copies bool
	run    func()
}

// A sink is an end of a stage: files, a shuffle or a sample.
type sink struct {
	abi.Sink
	input  *node
	sample *sink // whose keys choose the shuffle's ranges
	codec  pairCodec
	// encodes is set if the sink needs other bytes than a shuffle of its records has.
	encodes bool

	out *output // set if the stage that runs writes the sink
}

func (n *node) setSource(s step, from *source) {
	n.name, n.sources, from.node = s.name(), []*source{from}, n
}

func (n *node) addInput(in *node) {
	n.inputs = append(n.inputs, in)
	for _, from := range in.sources {
		if !slices.Contains(n.sources, from) {
			n.sources = append(n.sources, from)
		}
	}
}

// A stage is one pass over a source. It writes every sink that the source leads
// to, so no step runs twice. Only a sample has a pass of its own.
type stage struct {
	source *source
	sinks  []*sink
	// firstOutput is the plan's number for sinks[0], once the stage is in the plan.
	firstOutput int
}

func (s *stage) isSample() bool { return s.sinks[0].Format == abi.Sample }

// inputsOf returns those of n's inputs that get records in this stage.
func (s *stage) inputsOf(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(n.inputs), func(in *node) bool { return !slices.Contains(in.sources, s.source) })
}

// nodes returns all that the stage computes, each after its inputs.
func (s *stage) nodes() (all []*node) {
	seen := map[*node]bool{}
	var visit func(*node)
	visit = func(n *node) {
		if !seen[n] {
			seen[n] = true
			for _, in := range s.inputsOf(n) {
				visit(in)
			}
			all = append(all, n)
		}
	}
	for _, to := range s.sinks {
		visit(to.input)
	}
	return all
}

// name is that of the stage's first step. A step that follows a reader says more than the reader does.
func (s *stage) name() string {
	if s.source.Format != abi.Shuffle {
		for _, n := range s.nodes()[1:] {
			if !n.isUnion {
				return n.name
			}
		}
	}
	return s.source.node.name
}

// copies reports whether each sink gets just the source's records, once and as they are encoded.
func (s *stage) copies() bool {
	changes := func(n *node) bool { return !n.isUnion || len(s.inputsOf(n)) > 1 }
	encodes := func(to *sink) bool { return to.encodes }
	return s.source.copies && !slices.ContainsFunc(s.nodes()[1:], changes) && !slices.ContainsFunc(s.sinks, encodes)
}

func (s *stage) run(t *task) {
	nodes := s.nodes()
	for _, n := range nodes {
		n.running = true
	}
	for i, to := range s.sinks {
		to.out = newOutput(t, i)
	}
	s.source.run()
	for _, n := range nodes {
		if n.finish != nil {
			n.finish()
		}
	}
	for _, to := range s.sinks {
		to.out.flush()
	}
}
