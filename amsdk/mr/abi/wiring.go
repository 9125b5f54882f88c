package abi

import "slices"

// A Wiring tells a guest which part of its [Graph] to run in one task.
type Wiring struct {
	// Start is where the task's input enters. If its Input is [None], the records are those that
	// the node works from, and otherwise they were written for that input of the node.
	Start  Inlet
	Routes []Route // every inlet that gets records
	Sides  []Side
	Round  int // from 1 within a loop, and else 0
	// Counts says that counters count. They do not in a pass that only takes a sample.
	Counts bool
	Memory int64 // that the guest may use
}

// An Inlet is one of a node's inputs.
type Inlet struct{ Node, Input int }

// A Route says what becomes of the records that reach an inlet. If it has neither port, the node runs on them.
type Route struct {
	Inlet
	Output int // the port that they are written to, or [None]
	Table  int // for a Join, the port that holds its other side, or [None]
}

// A Side is the port of a Gather's table.
type Side struct{ Node, Port int }

// Wiring returns that of a task of s, which has those of the stage's tables for which holds is true.
func (s Stage) Wiring(holds func(table int) bool) Wiring {
	w, firstTable := Wiring{Start: s.Start, Routes: slices.Clone(s.Routes), Counts: !s.Repeats}, 1+len(s.More)
	for i := range w.Routes {
		if r := &w.Routes[i]; r.Table != None && holds(r.Table-firstTable) {
			r.Output = None
		} else {
			r.Table = None
		}
	}
	for i, t := range s.Tables {
		if !t.Optional {
			w.Sides = append(w.Sides, Side{t.Node, firstTable + i})
		}
	}
	return w
}

// Encode returns w in the form that [ParseWiring] reads.
func (w Wiring) Encode() []byte { return encode(w.code) }

// ParseWiring reads what a host has sent.
func ParseWiring(data []byte) (w Wiring, err error) {
	err = decode(data, w.code)
	return w, err
}

func (w *Wiring) code(c *coder) {
	const most = 1 << 30
	inlet := func(in *Inlet) {
		number(c, "a node", &in.Node, most)
		c.index("an input", &in.Input, most)
	}
	inlet(&w.Start)
	list(c, "the count of routes", &w.Routes, most, func(r *Route) {
		inlet(&r.Inlet)
		c.index("an output", &r.Output, most)
		c.index("a table", &r.Table, most)
	})
	list(c, "the count of sides", &w.Sides, most, func(s *Side) {
		number(c, "a node", &s.Node, most)
		number(c, "a port", &s.Port, most)
	})
	number(c, "the round", &w.Round, MaxRounds)
	c.flags(&w.Counts)
	c.size(&w.Memory)
}
