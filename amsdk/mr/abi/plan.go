package abi

import (
	"errors"
	"strconv"
)

// Limits of a plan.
const (
	MaxStages    = 256
	MaxFields    = 256
	MaxDepth     = 64 // of structs within structs
	MaxNameBytes = 512
	MaxPlanBytes = 1 << 20
)

// A Plan is a job's stages. They form a graph, in which a stage refers only to
// earlier ones.
type Plan struct {
	Stages []Stage
}

// A Stage is all the steps between a source and a sink, fused into one loop.
type Stage struct {
	Name   string // its first step and that step's place in the source
	Source Source
	Sink   Sink
	// Copies says that the stage has no code of its own, so the host passes
	// its input on without starting a guest.
	Copies bool
	// Repeats says that another stage reads the same source, and accounts for it.
	Repeats bool
	// Key and Value describe the records that the stage writes.
	Key, Value Schema
}

// A Source is what a stage reads.
type Source struct {
	Format  Format
	From    []int  // for Shuffle, the stages whose records are merged
	Input   string // for files, the input's name; empty for the main one
	Size    int64  // for Raw, of a record; for Range, how many numbers there are
	Unsplit bool   // each file is read by one task
	// Columns are the fields to find in a row of TSV or CSV, or in a JSON object.
	Columns Schema
	Dialect Dialect
	// ZeroBytes has text read even if it holds the zero bytes that mark binary data.
	ZeroBytes bool
}

// A Dialect is how a file of TSV or CSV departs from the usual.
type Dialect struct {
	Separator    byte // zero leaves it to the header
	NoHeader     bool // columns are taken in order
	NoQuotes     bool // a quotation mark is data
	DecimalComma bool // 1,234 is a little more than one
	DecimalPoint bool // 1,234 is more than a thousand
	Quotes       bool // a quotation mark starts a quoted cell, even where it could be data
	Backslashes  bool // in a quoted cell, a backslash escapes a quotation mark or a backslash
	Verbatim     bool // as a sink writes TSV: every line is a row, and its last column may hold separators
	OneHeader    bool // a row that repeats the header is data
	ManyHeaders  bool // a row that repeats the header is passed over
}

// A Sink is what a stage writes.
type Sink struct {
	Format Format

	Output string // for files, the folder below the job's output; empty for that itself
	Header bool   // TSV and CSV start with the fields' names

	// The rest is for Shuffle.
	Combine   Combiner
	Partition Partitioner
	Samples   []int // for ByRange, the stages whose keys choose the ranges
}

// A Format is a kind of source or sink.
type Format uint32

// The formats.
const (
	Shuffle    Format = iota // records between stages, sorted by key and then by value
	Lines                    // a source of text files, by line
	TSV                      // tab-separated text files
	CSV                      // comma-separated text files
	JSONLines                // text files with a JSON value on each line
	Raw                      // files of records with nothing between them
	WholeFiles               // a source with a record for each file
	Range                    // a source of the numbers from zero up
	Sample                   // a sink that keeps a few keys, to choose ranges by
)

func (f Format) String() string {
	return [...]string{"a shuffle", "lines", "TSV", "CSV", "JSON Lines", "raw records", "whole files", "a range", "a sample"}[f]
}

// IsFiles reports whether f is a format of a job's input or output.
func (f Format) IsFiles() bool { return Lines <= f && f <= WholeFiles }

// A Partitioner is how a shuffle shares keys among its readers.
type Partitioner uint32

// The partitioners.
const (
	ByHash  Partitioner = iota
	ByRange             // every key of a partition sorts before those of the next
	ByGuest             // a number of [PartitionSize] bytes comes before each key that is written
)

// PartitionSize is the length of the big-endian number that [ByGuest] takes,
// modulo the count of partitions.
const PartitionSize = 4

// Needs returns the stages that must be complete before s can start.
func (s Stage) Needs() []int {
	return append(append([]int(nil), s.Source.From...), s.Sink.Samples...)
}

// Encode returns p in the form that [ParsePlan] reads.
func (p Plan) Encode() []byte {
	var e encoder
	e.number(len(p.Stages))
	for i := range p.Stages {
		s := &p.Stages[i]
		e.text(s.Name)
		e.flags(s.Copies, s.Repeats)
		e.schema(s.Key)
		e.schema(s.Value)

		source := &s.Source
		e.number(int(source.Format))
		e.numbers(source.From)
		e.text(source.Input)
		e.size(source.Size)
		e.schema(source.Columns)
		e.number(int(source.Dialect.Separator))
		e.flagsAt(source.flags())

		e.number(int(s.Sink.Format))
		e.text(s.Sink.Output)
		e.flags(s.Sink.Header)
		e.number(int(s.Sink.Combine))
		e.number(int(s.Sink.Partition))
		e.numbers(s.Sink.Samples)
	}
	return e
}

// flags lists a source's flags in the order of their bits.
func (s *Source) flags() []*bool {
	d := &s.Dialect
	return []*bool{
		&d.NoHeader, &d.NoQuotes, &d.DecimalComma, &s.Unsplit, &s.ZeroBytes,
		&d.Quotes, &d.Backslashes, &d.Verbatim, &d.OneHeader, &d.ManyHeaders, &d.DecimalPoint,
	}
}

func (e *encoder) schema(schema Schema) {
	e.number(len(schema))
	for _, f := range schema {
		e.text(f.Name)
		e.number(int(f.Kind))
		e.number(f.Bits)
		e.flags(f.Optional, len(f.Path) > 0)
		if len(f.Path) > 0 {
			e.path(f.Path)
		}
	}
}

func (e *encoder) path(path []Member) {
	e.number(len(path))
	for _, m := range path {
		e.text(m.Name)
		e.flags(m.Tagged, m.Omit, m.Quoted)
	}
}

// ParsePlan reads and checks a plan, which may come from anyone.
func ParsePlan(data []byte) (Plan, error) {
	if len(data) > MaxPlanBytes {
		return Plan{}, errors.New("the plan is larger than 1MiB")
	}
	d := decoder{data: data}
	p := Plan{Stages: make([]Stage, d.number("the count of stages", MaxStages))}
	for i := range p.Stages {
		s := &p.Stages[i]
		s.Name = d.text("a stage's name", MaxNameBytes)
		d.flags(&s.Copies, &s.Repeats)
		s.Key, s.Value, s.Source, s.Sink = d.schema(), d.schema(), d.source(), d.sink()
	}
	if err := d.end(); err != nil {
		return Plan{}, errors.New("the plan is not valid: " + err.Error())
	}
	if len(p.Stages) == 0 {
		return Plan{}, errors.New("the plan has no stages")
	}
	for i := range p.Stages {
		if problem := p.problem(i); problem != "" {
			return Plan{}, errors.New("the plan is not valid: stage " + strconv.Itoa(i+1) + " " + problem)
		}
	}
	return p, nil
}

func (d *decoder) source() (s Source) {
	s.Format = Format(d.number("a source", int(Range)))
	s.From = d.numbers("a stage to read", MaxStages)
	s.Input = d.text("an input's name", MaxNameBytes)
	s.Size = d.size()
	s.Columns = d.schema()
	s.Dialect.Separator = byte(d.number("a separator", '~'))
	d.flags(s.flags()...)
	return s
}

func (d *decoder) sink() (s Sink) {
	s.Format = Format(d.number("a sink", int(Sample)))
	s.Output = d.text("an output's name", MaxNameBytes)
	d.flags(&s.Header)
	s.Combine = Combiner(d.number("a combiner", int(Max)))
	s.Partition = Partitioner(d.number("a partitioner", int(ByGuest)))
	s.Samples = d.numbers("a sampling stage", MaxStages)
	return s
}

func (d *decoder) schema() Schema {
	schema := make(Schema, d.number("a count of fields", MaxFields))
	for i := range schema {
		f := &schema[i]
		f.Name, f.Kind, f.Bits = d.text("a field's name", MaxNameBytes), Kind(d.number("a kind", int(Float32))), d.number("a field's bits", 64)
		var hasPath bool
		d.flags(&f.Optional, &hasPath)
		if hasPath {
			f.Path = d.path()
		}
		if f.Kind == 0 {
			d.fail("a field has no kind")
		}
	}
	return schema
}

func (d *decoder) path() []Member {
	path := make([]Member, d.number("a field's depth", MaxDepth))
	for i := range path {
		m := &path[i]
		m.Name = d.text("a member's name", MaxNameBytes)
		d.flags(&m.Tagged, &m.Omit, &m.Quoted)
	}
	return path
}
