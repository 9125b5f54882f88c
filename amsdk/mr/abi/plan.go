package abi

import (
	"errors"
	"slices"
	"strconv"
)

// Limits of a plan.
const (
	MaxStages    = 256
	MaxOutputs   = 512 // of all stages together
	MaxFields    = 256
	MaxDepth     = 64      // of structs within structs
	MaxLength    = 1 << 20 // of an array of bytes
	MaxNameBytes = 512
	MaxPlanBytes = 1 << 20
)

// A Plan is a job's stages. They form a graph, in which a stage refers only to
// the outputs of earlier ones. It does so by their numbers in [Plan.Outputs].
//
// A guest may give a plan itself. More often the host makes one from the guest's [Graph],
// and only such a plan has loops, tables, routes and the formats after Parquet.
type Plan struct {
	Stages []Stage
	Loops  []Loop
}

// A Loop is a run of consecutive stages that are run again and again. Within it, and after
// it, the number of one of their outputs refers to that of the latest round.
type Loop struct {
	Name       string
	First, End int // of its stages; End is the one after the last
	Rounds     int
	// Until has outputs of format Tally. If there are any, the loop ends after the first round
	// in which they are all empty, and the job fails if that does not come within Rounds.
	Until []int
}

// Unmet returns the error of a loop whose condition has not held in any of its rounds.
func (l Loop) Unmet() error {
	return errors.New("the condition of " + l.Name + " does not hold after round " + strconv.Itoa(l.Rounds) +
		", which is the last: allow more rounds, or have the condition look at job.Round()")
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

	// Start and Routes are as in a [Wiring], except that the host decides for each task whether a route probes.
	Start  Inlet
	Routes []Route
	Tables []Table
	// Standby says that the stage joins what earlier ones could not. It need not run if they left it nothing.
	Standby bool
}

// A Table is an exchange that a task holds whole, for its guest to scan or to look keys up in.
type Table struct {
	Node int   // the Join or Gather that it is for
	From []int // the outputs that it is made of
	// Join says what a lookup finds. It is zero for a table without keys, which is scanned in ascending order.
	Join JoinKind
	// Optional says that the task can do without it, by writing the keys' records to an exchange.
	Optional bool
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

// Delivered returns the fields of the values that the readers of o get.
func (o Output) Delivered() Schema {
	if o.Sink.Combine != Aggregated {
		return o.Value
	}
	var results Schema
	for _, a := range o.Sink.Aggregates {
		results = append(results, a.Result)
	}
	return results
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
	needs := slices.Concat(s.Source.From, s.Source.Right)
	for _, t := range s.Tables {
		needs = append(needs, t.From...)
	}
	for _, o := range s.Outputs() {
		needs = append(needs, o.Sink.Samples...)
	}
	return needs
}

// A Source is what a stage reads.
type Source struct {
	Format  Format
	From    []int  // for Shuffle and Kept, the outputs to read; for Joined, those of the left side
	Input   string // for files, the input's name; empty for the main one
	Size    int64  // for Raw, of a record; for Range, how many numbers there are
	Unsplit bool   // each file is read by one task
	// Columns are the fields to find in a row of a table, or in a JSON object.
	Columns Schema
	Where   []Condition // that each row must all meet
	Dialect Dialect
	// ZeroBytes has text read even if it holds the zero bytes that mark binary data.
	ZeroBytes bool

	Right []int    // for Joined, the outputs of the right side
	Join  JoinKind // for Joined
	Later []int    // at the start of a loop, the outputs of the round before, which take the place of From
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
	Single    bool  // it has one partition
	Limit     int64 // unless it is zero, only so many records are read: the first in order
	// Aggregates are what the combiner Aggregated computes. All outputs of one shuffle have the
	// same, and each feeds those that name its Input.
	Aggregates []Aggregate
	Input      int
	Unordered  bool // the records of a partition are in no order
	Spreads    bool // records with a frequent key may go to another partition than their own

	// For is the format that the records of a Kept output are on their way to, if they are studied first:
	// sampled for a Shuffle, or surveyed for Parquet. Otherwise it is Kept.
	For Format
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
	Kept                     // records between stages, as they were written
	Joined                   // a source that joins two unordered shuffles
	Tally                    // a sink that only counts
)

func (f Format) String() string {
	return [...]string{
		"a shuffle", "lines", "TSV", "CSV", "JSON Lines", "raw records", "whole files", "a range", "a sample", "Parquet",
		"a copy", "a join", "a tally",
	}[f]
}

// IsFiles reports whether f is a format of a job's input or output.
func (f Format) IsFiles() bool { return Lines <= f && f <= WholeFiles || f == Parquet }

// IsExchange reports whether f is the format of records that a stage leaves on its nodes for a later one.
func (f Format) IsExchange() bool { return f == Shuffle || f == Kept }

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
