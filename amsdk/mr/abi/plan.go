package abi

import (
	"slices"
)

// Limits of a plan.
const (
	MaxStages    = 256
	MaxOutputs   = 512 // of all stages together
	MaxFields    = 256
	MaxDepth     = 64 // of structs within structs
	MaxNameBytes = 512
	MaxPlanBytes = 1 << 20
)

// A Plan is a job's stages. They form a graph, in which a stage refers only to
// the outputs of earlier ones. It does so by their numbers in [Plan.Outputs].
type Plan struct {
	Stages []Stage
}

// A Stage is all the steps between a source and one or more sinks, fused into one loop.
type Stage struct {
	Name   string // its first step and that step's place in the source
	Source Source
	// Copies says that the stage has no code of its own, so the host passes
	// its input on to every output without starting a guest.
	Copies bool
	// Repeats says that another stage reads the same source, and accounts for it.
	Repeats bool

	// Sink, Key and Value are the stage's first [Output], and More has any others.
	Sink       Sink
	Key, Value Schema
	More       []Output
}

// An Output is a sink, with the fields of the records that a stage writes to it.
type Output struct {
	Sink       Sink
	Key, Value Schema
}

// Outputs returns all of the stage's outputs.
func (s Stage) Outputs() []Output {
	return append([]Output{{s.Sink, s.Key, s.Value}}, s.More...)
}

// Writing returns s as it would be with o as its only output.
func (s Stage) Writing(o Output) Stage {
	s.Sink, s.Key, s.Value, s.More = o.Sink, o.Key, o.Value, nil
	return s
}

// Outputs returns the outputs of one stage after another.
func (p Plan) Outputs() (all []Output) {
	for _, s := range p.Stages {
		all = append(all, s.Outputs()...)
	}
	return all
}

// Needs returns the outputs that must be complete before s can start.
func (s Stage) Needs() []int {
	needs := slices.Clone(s.Source.From)
	for _, o := range s.Outputs() {
		needs = append(needs, o.Sink.Samples...)
	}
	return needs
}

// A Source is what a stage reads.
type Source struct {
	Format  Format
	From    []int  // for Shuffle, the outputs whose records are merged
	Input   string // for files, the input's name; empty for the main one
	Size    int64  // for Raw, of a record; for Range, how many numbers there are
	Unsplit bool   // each file is read by one task
	// Columns are the fields to find in a row of a table, or in a JSON object.
	Columns Schema
	Where   []Condition // that each row must all meet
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

	Times TimeDialect // also for JSON Lines, and for the names of folders
}

// A TimeDialect settles the spellings of dates and times that can be read in two ways.
type TimeDialect struct {
	DayFirst, MonthFirst bool   // in 03/04/2026
	FirstYear            int    // of the hundred that a year of two digits can stand for; zero refuses those
	Unit                 int64  // the nanoseconds in each unit of a count since 1970; zero refuses counts
	Layout               string // as for Go's time.Parse
	Zones                string // names and their seconds east of UTC, such as "CST=-21600 CDT=-18000"
}

// A Sink is what a stage writes.
type Sink struct {
	Format Format

	Output string // for files, the folder below the job's output; empty for that itself
	Header bool   // TSV and CSV start with the fields' names
	// Folders are the fields whose values name the folder of each record, and are left out of
	// its file. They are numbered through the key's fields and then the value's.
	Folders []int
	// InFolders is no part of a plan. The host sets it in place of Folders, once it has left those fields out.
	InFolders bool

	// The rest is for Shuffle.
	Combine   Combiner
	Partition Partitioner
	Samples   []int // for ByRange, the outputs whose keys choose the ranges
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
	Parquet                  // Apache Parquet files
)

func (f Format) String() string {
	return [...]string{
		"a shuffle", "lines", "TSV", "CSV", "JSON Lines", "raw records", "whole files", "a range", "a sample", "Parquet",
	}[f]
}

// IsFiles reports whether f is a format of a job's input or output.
func (f Format) IsFiles() bool { return Lines <= f && f <= WholeFiles || f == Parquet }

// HasColumns reports whether the files of format f are tables.
func (f Format) HasColumns() bool { return TSV <= f && f <= JSONLines || f == Parquet }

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
