package abi

import (
	"errors"
	"strconv"
)

// Limits of a plan.
const (
	MaxStages    = 256
	MaxFields    = 256
	MaxNameBytes = 512
	MaxPlanBytes = 1 << 20
)

// A Plan is a job's stages, in the order that they run. The first reads the
// job's input, each later one reads the shuffled output of the one before it,
// and the last writes the job's output.
type Plan struct {
	Stages []Stage
}

// A Stage is all the steps between two shuffles, fused into one loop.
type Stage struct {
	Name   string // its first step and that step's place in the source
	Source Format
	Sink   Format
	// Copies says that the stage has no code of its own, so the host passes
	// its input on without starting a guest.
	Copies bool
	// Combine merges the values of equal keys in a Sink of [Shuffle].
	Combine Combiner
	// Key and Value describe the records that the stage writes.
	Key, Value Schema
}

// A Format is what a stage reads or writes.
type Format uint32

// The formats.
const (
	Shuffle Format = iota // records between stages, sorted by key and then by value
	Lines                 // text files: each record has an empty key and a line as its value
	TSV                   // tab-separated text files
)

// A Combiner is an aggregate that the host computes, over values that are one
// integer each.
type Combiner uint32

// The combiners.
const (
	NoCombiner Combiner = iota
	SumInt
	SumUint
)

// Combine merges two encoded values.
func (c Combiner) Combine(a, b uint64) uint64 {
	if c == SumInt {
		return (a + b) ^ SignBit
	}
	return a + b
}

// Encode returns p in the form that [ParsePlan] reads.
func (p Plan) Encode() []byte {
	var e encoder
	e.number(len(p.Stages))
	for _, s := range p.Stages {
		e.text(s.Name)
		e.number(int(s.Source))
		e.number(int(s.Sink))
		e.flag(s.Copies)
		e.number(int(s.Combine))
		for _, schema := range []Schema{s.Key, s.Value} {
			e.number(len(schema))
			for _, f := range schema {
				e.text(f.Name)
				e.number(int(f.Kind))
			}
		}
	}
	return e
}

// ParsePlan reads and checks a plan, which may come from anyone.
func ParsePlan(data []byte) (Plan, error) {
	if len(data) > MaxPlanBytes {
		return Plan{}, errors.New("the plan is larger than 1MiB")
	}
	d := decoder{data: data}
	p := Plan{Stages: make([]Stage, d.number("the count of stages", MaxStages))}
	for i := range p.Stages {
		p.Stages[i] = Stage{
			Name:    d.text("a stage's name", MaxNameBytes),
			Source:  Format(d.number("a source", int(Lines))),
			Sink:    Format(d.number("a sink", int(TSV))),
			Copies:  d.number("a flag", 1) == 1,
			Combine: Combiner(d.number("a combiner", int(SumUint))),
			Key:     d.schema(),
			Value:   d.schema(),
		}
	}
	if err := d.end(); err != nil {
		return Plan{}, errors.New("the plan is not valid: " + err.Error())
	}
	if len(p.Stages) == 0 {
		return Plan{}, errors.New("the plan has no stages")
	}
	for i, s := range p.Stages {
		if problem := s.problem(i == 0, i == len(p.Stages)-1); problem != "" {
			return Plan{}, errors.New("the plan is not valid: stage " + strconv.Itoa(i+1) + " " + problem)
		}
	}
	return p, nil
}

func (d *decoder) schema() Schema {
	schema := make(Schema, d.number("a count of fields", MaxFields))
	for i := range schema {
		schema[i] = Field{d.text("a field's name", MaxNameBytes), Kind(d.number("a kind", int(Float32)))}
		if schema[i].Kind == 0 {
			d.fail("a field has no kind")
		}
	}
	return schema
}

func (s Stage) problem(first, last bool) string {
	switch {
	case first != (s.Source != Shuffle):
		return "has the wrong source: the first stage reads files, and the others a shuffle"
	case s.Sink == Lines || last != (s.Sink != Shuffle):
		return "has the wrong sink: the last stage writes TSV, and the others a shuffle"
	case first && s.Copies:
		return "copies, but no stage is before it"
	case s.Combine == NoCombiner:
		return ""
	case last:
		return "combines, but writes no shuffle"
	case len(s.Value) != 1 || s.Value[0].Kind != [...]Kind{SumInt: Int, SumUint: Uint}[s.Combine]:
		return "has values that its combiner does not take"
	}
	return ""
}
