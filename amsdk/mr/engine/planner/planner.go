// Package planner fuses the steps of a job's graph into stages. It runs in the host, so that
// an SDK only has to describe its steps and run those that it is told to.
//
// A stage is one pass over a source. It runs every step that the source leads to, up to the
// files and exchanges that it writes, so no step runs twice. The same graph and sizes always
// give the same plan, so a master and its workers each make their own.
package planner

import (
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

// Sizes holds the bytes of a job's inputs, by their names.
type Sizes map[string]int64

// Plan returns the stages for what a guest gave as its plan, which may come from anyone.
func Plan(given []byte, sizes Sizes) (abi.Plan, error) {
	if !abi.IsGraph(given) {
		return abi.ParsePlan(given)
	}
	graph, err := abi.ParseGraph(given)
	if err != nil {
		return abi.Plan{}, err
	}
	p := planner{nodes: make([]node, len(graph.Nodes))}
	for i := range p.nodes {
		p.nodes[i] = node{Node: &graph.Nodes[i], number: i}
	}
	if err := p.analyse(sizes); err != nil {
		return abi.Plan{}, err
	}
	for i := range p.nodes {
		if n := &p.nodes[i]; n.live && p.err == nil {
			p.place(n)
		}
	}
	if p.err != nil {
		return abi.Plan{}, p.err
	}
	return p.plan(), nil
}

type planner struct {
	nodes   []node
	stages  []*stage
	outputs int
	err     error
}

// A node is a step, with what the planner has learnt about it.
type node struct {
	*abi.Node
	number int
	live   bool    // it leads to an output
	loop   *node   // the LoopStart of the loop in whose rounds it changes
	sides  []*node // the Gathers that it may use
	size   float64 // a guess at the bytes of its records

	stages []*stage // that yield its records
	table  *channel // of a Gather
	end    *node    // of a LoopStart
	until  *channel // of a LoopEnd with a condition
}

// A stage is an [abi.Stage] whose outputs have no numbers yet.
type stage struct {
	name               string
	start              abi.Inlet
	source             abi.Source
	from, right, later []*channel
	// delivers has the fields of the input, if no code of the job's makes its records.
	delivers *abi.Output
	routes   []route
	outputs  []*channel
	tables   []table
	loop     *node
	after    []*stage // that must come first, although it reads nothing of theirs
	standby  bool
	repeats  bool
}

// A route has positions in its stage's outputs and tables, or abi.None.
type route struct {
	abi.Inlet
	output, table int
}

type table struct {
	abi.Table
	from *channel
}

// A channel is all that is written for one inlet, by however many stages.
type channel struct {
	abi.Output
	writers []*stage
	samples *channel
}

func (p *planner) input(n *node, i int) *node { return &p.nodes[n.Inputs[i].From] }

// place adds a node to the stages that its inputs come from, or starts a stage at it.
func (p *planner) place(n *node) {
	switch n.Op {
	case abi.Read:
		n.stages = []*stage{p.newStage(n, abi.None, n.Source)}
	case abi.Step:
		p.run(n, 0, p.input(n, 0).stages)
	case abi.Pass:
		p.placePass(n)
	case abi.Exchange:
		p.placeExchange(n)
	case abi.Write:
		p.placeWrite(n)
	case abi.Join:
		p.placeJoin(n)
	case abi.Gather:
		n.table = p.write(n, 0, p.input(n, 0).stages, n.written(0, abi.Sink{Single: true, Unordered: n.Join != 0}))
	case abi.LoopStart:
		n.stages = []*stage{p.keep(n, 0, abi.None, abi.Kept)}
	case abi.LoopEnd:
		p.placeLoopEnd(n)
	}
}

func (n *node) written(input int, to abi.Sink) abi.Output {
	return abi.Output{Sink: to, Key: n.Inputs[input].Key, Value: n.Inputs[input].Value}
}

func (p *planner) newStage(n *node, input int, source abi.Source) *stage {
	s := &stage{name: n.Name, start: abi.Inlet{Node: n.number, Input: input}, source: source, loop: n.loop}
	s.holdSides(n)
	p.stages = append(p.stages, s)
	if len(p.stages) > abi.MaxStages {
		p.err = fmt.Errorf("the job needs more than %d stages: repeat steps with mr.Loop, or split it into several jobs", abi.MaxStages)
	}
	return s
}

func (s *stage) holdSides(n *node) {
	for _, side := range n.sides {
		if !slices.ContainsFunc(s.tables, func(t table) bool { return t.from == side.table }) {
			s.tables = append(s.tables, table{abi.Table{Node: side.number, Join: side.Join}, side.table})
		}
	}
}

// run has some stages run n on the records that reach one of its inputs.
func (p *planner) run(n *node, input int, stages []*stage) {
	for _, s := range stages {
		s.routes = append(s.routes, route{abi.Inlet{Node: n.number, Input: input}, abi.None, abi.None})
		n.yieldIn(s)
	}
}

func (n *node) yieldIn(s *stage) {
	s.holdSides(n)
	if !slices.Contains(n.stages, s) {
		n.stages = append(n.stages, s)
	}
}

// write has some stages write the records that reach one of n's inputs.
func (p *planner) write(n *node, input int, stages []*stage, o abi.Output) *channel {
	c := &channel{Output: o, writers: stages}
	for _, s := range stages {
		s.routes = append(s.routes, route{abi.Inlet{Node: n.number, Input: input}, len(s.outputs), abi.None})
		s.outputs = append(s.outputs, c)
	}
	p.outputs += len(stages)
	if p.outputs > abi.MaxOutputs {
		p.err = fmt.Errorf("the job's stages have more than %d outputs: split it into several jobs", abi.MaxOutputs)
	}
	return c
}

// keep has the records that reach one of n's inputs kept, on their way to a format.
// It returns a stage that reads them back, and starts at n with the given input.
func (p *planner) keep(n *node, input, startInput int, onWayTo abi.Format) *stage {
	if problem := n.Inputs[input].Unfit; problem != "" {
		p.err = fmt.Errorf("%s comes in a later stage than its records, so they must be kept, and %s", n.Name, problem)
	}
	to := abi.Sink{Format: abi.Kept, For: onWayTo, Folders: n.Sink.Folders}
	kept := p.write(n, input, p.input(n, input).stages, n.written(input, to))
	s := p.newStage(n, startInput, abi.Source{Format: abi.Kept})
	s.from, s.delivers = []*channel{kept}, &kept.Output
	return s
}

// placePass keeps an input first if its stages cannot run n. That is so when n is in
// a loop and they are not, and when n uses a side that is made from their output.
func (p *planner) placePass(n *node) {
	var tables []*channel
	for _, side := range n.sides {
		tables = append(tables, side.table)
	}
	for i := range n.Inputs {
		stages := p.input(n, i).stages
		if n.loop != p.input(n, i).loop || madeFrom(tables, stages) {
			stages = []*stage{p.keep(n, i, i, abi.Kept)}
		}
		p.run(n, i, stages)
	}
}

func (p *planner) placeWrite(n *node) {
	stages := p.input(n, 0).stages
	if format.NeedsSurvey(n.Output(0)) {
		stages = []*stage{p.keep(n, 0, 0, n.Sink.Format)}
	}
	p.write(n, 0, stages, n.Output(0))
}

func (p *planner) placeExchange(n *node) {
	var from []*channel
	if n.Sink.Partition == abi.ByRange {
		from = append(from, p.writeRanges(n))
	} else {
		for i := range n.Inputs {
			from = append(from, p.write(n, i, p.input(n, i).stages, n.Output(i)))
		}
	}
	s := p.newStage(n, abi.None, abi.Source{Format: abi.Shuffle})
	s.from, n.stages = from, []*stage{s}
	if n.Plain {
		s.delivers = &abi.Output{Key: from[0].Key, Value: from[0].Delivered()}
	}
}

// writeRanges shuffles n's input by ranges of keys, which are chosen from a sample.
//
// If the records come straight from the job's inputs, their steps run on a part of those one more time.
// That only balances the tasks: any ranges give the same sorted result. Other records would
// have to be computed twice in full, so they are kept, and sampled on the way.
func (p *planner) writeRanges(n *node) *channel {
	in := p.input(n, 0)
	var samples *channel
	stages := in.stages
	readsNoInput := func(s *stage) bool { return p.nodes[s.start.Node].Op != abi.Read }
	if len(in.sides) > 0 || slices.ContainsFunc(stages, readsNoInput) {
		stages = []*stage{p.keep(n, 0, 0, abi.Shuffle)}
		samples = stages[0].from[0]
	} else {
		samples = p.write(n, 0, p.repeat(in), n.written(0, abi.Sink{Format: abi.Sample}))
	}
	ranges := p.write(n, 0, stages, n.Output(0))
	ranges.samples = samples
	return ranges
}

// repeat returns new stages that yield n's records once more, and do nothing else.
func (p *planner) repeat(n *node) (again []*stage) {
	leadsToN := p.ancestors(n)
	for _, s := range n.stages {
		sample := p.newStage(&p.nodes[s.start.Node], abi.None, s.source)
		sample.repeats = true
		sample.routes = slices.DeleteFunc(slices.Clone(s.routes), func(r route) bool { return !leadsToN[r.Node] })
		again = append(again, sample)
	}
	return again
}

func (p *planner) placeLoopEnd(n *node) {
	start := &p.nodes[n.Start]
	if len(n.Inputs) > 1 {
		n.until = p.write(n, 1, p.input(n, 1).stages, n.written(1, abi.Sink{Format: abi.Tally}))
	}
	s := p.keep(n, 0, abi.None, abi.Kept)
	s.after = slices.DeleteFunc(slices.Clone(p.stages), func(other *stage) bool { return other.loop != start })
	if n.until != nil {
		s.after = append(s.after, n.until.writers...)
	}
	start.stages[0].later, n.stages = s.from, []*stage{s}
}
