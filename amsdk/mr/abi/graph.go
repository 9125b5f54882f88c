package abi

import (
	"bytes"
	"errors"
	"slices"
)

// Limits of a graph.
const (
	MaxNodes      = 16 << 10
	MaxRounds     = 1000
	MaxParameters = 100
)

// graphMark starts a graph. It cannot start a plan, which has at least one stage.
const graphMark = "\x00\x00\x00\x00"

// A Graph is a job's steps, as its guest connected them. The host fuses them into the
// stages of a [Plan], and tells each task which of them to run with a [Wiring].
// A node refers only to earlier ones.
type Graph struct {
	Nodes []Node
	// Parameters are those that the job has asked for so far. They are only shown to users.
	Parameters []Parameter
}

// A Parameter has the value that the job uses if it is given none, as far as that is known.
type Parameter struct{ Name, Fallback string }

// SameSteps reports whether two plans, as guests gave them, differ in no more than their parameters.
func SameSteps(a, b []byte) bool {
	steps := func(given []byte) []byte {
		if g, err := ParseGraph(given); err == nil && IsGraph(given) {
			return Graph{Nodes: g.Nodes}.Encode()
		}
		return given
	}
	return bytes.Equal(a, b) || bytes.Equal(steps(a), steps(b))
}

// A Node is one step. Its [Op] says which of the fields count.
type Node struct {
	Name   string // the step and its place in the source
	Op     Op
	Inputs []Input

	Source Source // of a Read
	Sink   Sink   // of an Exchange or a Write
	// Plain says that an Exchange yields its records as they arrive, with no code of the job's.
	Plain bool
	// Drops says that a Step is likely to yield fewer records than it takes.
	Drops bool
	Sides []int    // the Gathers that a Pass lets the steps after it use
	Join  JoinKind // of a Join; for a Gather, as in a [Table]
	// Start and Rounds are those of a LoopEnd.
	Start, Rounds int
}

// An Input is a node whose records another takes.
type Input struct {
	From int
	// Key and Value are the fields of those records when they are written. A Step's are never written.
	Key, Value Schema
	// Unfit says why the records of a Pass cannot be written, if they cannot.
	Unfit string
}

// An Op is a kind of node.
type Op uint32

// The kinds of node.
const (
	Read     Op = iota // yields the records of files or of a range
	Step               // runs the job's code on each record of its input
	Pass               // yields the records of all its inputs as they are
	Exchange           // shuffles its inputs together, and runs the job's code on the result
	Write              // writes its input to files
	// Join pairs the records of two inputs by key. The values of both end with a Bool that is true. The value
	// of a result is that of the left record and then that of the right one, or the zero of each field.
	Join
	Gather    // makes a table of its input, for any later step
	LoopStart // yields its input in the first round, and then what the round before gave to the LoopEnd
	// LoopEnd yields what its first input has in the last round. With a second input, that
	// is the first round in which the second is empty.
	LoopEnd
)

// A JoinKind says which results a join has.
type JoinKind uint32

// The kinds of join. A key that holds a null matches nothing.
const (
	InnerJoin JoinKind = iota + 1 // one for each pair of matching records
	LeftJoin                      // also one for each left record without a match
	SemiJoin                      // one for each left record with a match
	AntiJoin                      // one for each left record without a match
)

// IsGraph reports whether a guest's plan is a graph.
func IsGraph(data []byte) bool { return bytes.HasPrefix(data, []byte(graphMark)) }

// Encode returns g in the form that [ParseGraph] reads.
func (g Graph) Encode() []byte { return append([]byte(graphMark), encode(g.code)...) }

// ParseGraph reads and checks a graph, which may come from anyone.
func ParseGraph(data []byte) (g Graph, _ error) {
	if len(data) > MaxPlanBytes {
		return Graph{}, errPlanTooLarge
	}
	if err := decode(bytes.TrimPrefix(data, []byte(graphMark)), g.code); err != nil {
		return Graph{}, errors.New("the plan is not valid: " + err.Error())
	}
	for i := range g.Nodes {
		if problem := g.Nodes[i].problem(g.Nodes[:i]); problem != "" {
			return Graph{}, errors.New("the plan is not valid: " + g.Nodes[i].Name + " " + problem)
		}
	}
	return g, nil
}

func (g *Graph) code(c *coder) {
	list(c, "the count of steps", &g.Nodes, MaxNodes, func(n *Node) {
		text(c, "a step's name", &n.Name, MaxNameBytes)
		number(c, "a kind of step", &n.Op, LoopEnd)
		c.flags(&n.Plain, &n.Drops)
		list(c, "a count of inputs", &n.Inputs, MaxNodes, func(in *Input) {
			number(c, "an input", &in.From, MaxNodes)
			c.schema(&in.Key)
			c.schema(&in.Value)
			text(c, "a problem", &in.Unfit, MaxFailureText)
		})
		switch n.Op {
		case Read:
			c.source(&n.Source)
			list(c, "a count of conditions", &n.Source.Where, MaxFields, c.condition)
		case Exchange, Write:
			c.sink(&n.Sink)
			c.numbers("a folder's field", &n.Sink.Folders, 2*MaxFields)
			c.flags(&n.Sink.Single)
			c.size(&n.Sink.Limit)
			list(c, "a count of aggregates", &n.Sink.Aggregates, MaxFields, c.aggregate)
		case Pass:
			c.numbers("a side", &n.Sides, MaxNodes)
		case Join, Gather:
			number(c, "a kind of join", &n.Join, AntiJoin)
		case LoopEnd:
			number(c, "a loop's start", &n.Start, MaxNodes)
			number(c, "the count of rounds", &n.Rounds, MaxRounds)
		}
	})
	if c.reading && len(c.data) > 0 || len(g.Parameters) > 0 {
		list(c, "the count of parameters", &g.Parameters, MaxParameters, func(p *Parameter) {
			text(c, "a parameter's name", &p.Name, MaxNameBytes)
			text(c, "a parameter's fallback", &p.Fallback, MaxNameBytes)
		})
	}
}

func (c *coder) condition(w *Condition) {
	number(c, "a column", &w.Column, MaxFields)
	number(c, "a test", &w.Test, IsNotNull)
	list(c, "the count of a condition's values", &w.Values, MaxConditionValues, func(v *[]byte) { text(c, "a value", v, MaxPlanBytes) })
}

func (c *coder) aggregate(a *Aggregate) {
	number(c, "a function", &a.Function, MaxOf)
	number(c, "an input", &a.Input, MaxNodes)
	c.index("a column", &a.Column, MaxFields)
	if a.Column != None {
		c.field(&a.Of)
	}
	c.field(&a.Result)
}

// Output describes what is written for one of the inputs of an Exchange or a Write.
func (n *Node) Output(input int) Output {
	o := Output{n.Sink, n.Inputs[input].Key, n.Inputs[input].Value}
	o.Sink.Input = input
	return o
}

// inputCounts has the least and the most inputs of each kind of node.
var inputCounts = [...][2]int{
	Read: {0, 0}, Step: {1, 1}, Pass: {1, MaxNodes}, Exchange: {1, MaxNodes}, Write: {1, 1},
	Join: {2, 2}, Gather: {1, 1}, LoopStart: {1, 1}, LoopEnd: {1, 2},
}

func (n *Node) problem(earlier []Node) string {
	is := func(i int, ops ...Op) bool { return i < len(earlier) && slices.Contains(ops, earlier[i].Op) }
	yieldsNothing := func(in Input) bool { return in.From >= len(earlier) || is(in.From, Write, Gather) }
	switch count := inputCounts[n.Op]; {
	case len(n.Inputs) < count[0] || len(n.Inputs) > count[1] || slices.ContainsFunc(n.Inputs, yieldsNothing):
		return "does not have the inputs that it needs"
	case slices.ContainsFunc(n.Sides, func(i int) bool { return !is(i, Gather) }):
		return "uses a side that is not gathered before it"
	case n.Op == LoopEnd && (!is(n.Start, LoopStart) || n.Rounds == 0):
		return "ends no loop"
	case n.Op == Read:
		if len(n.Source.From) > 0 {
			return "names outputs, which a graph does not have"
		}
		return n.Source.problem(nil)
	case n.Op == Join && (n.Join == 0 || !n.Inputs[0].Key.EncodesAs(n.Inputs[1].Key) || slices.ContainsFunc(n.Inputs, lacksMark)):
		return "has sides that cannot be joined"
	case n.Op == Exchange || n.Op == Write:
		return n.sinkProblem()
	}
	return ""
}

// lacksMark reports whether a side of a join does not end with its Bool.
func lacksMark(in Input) bool {
	return len(in.Value) == 0 || !in.Value[len(in.Value)-1:].EncodesAs(Schema{{Kind: Bool}})
}

func (n *Node) sinkProblem() string {
	switch sink := n.Sink; {
	case n.Op == Write && !sink.Format.IsFiles(), n.Op == Exchange && sink.Format != Shuffle, len(sink.Samples) > 0:
		return "writes what its kind cannot"
	case len(n.Inputs) > 1 && (sink.Partition != ByHash || sink.Combine != NoCombiner && sink.Combine != Aggregated):
		return "has more inputs than its shuffle can take"
	}
	for i := range n.Inputs {
		if problem := n.Output(i).problem(); problem != "" {
			return problem
		}
	}
	return ""
}
