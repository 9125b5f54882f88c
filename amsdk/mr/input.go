package mr

import (
	"strconv"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// An Input is a set of files for a job to read. Its methods return a copy with
// other settings, most of them for [ReadCSV] and [ReadTSV]. Where a file could
// be read in two ways, the job fails and names the methods that choose.
type Input struct {
	job    *Job
	source abi.Source
	where  []condition
}

// Input returns the files that were given as --input PATH.
func (j *Job) Input() Input { return Input{job: j} }

// NamedInput returns the files that were given as --input NAME=PATH.
func (j *Job) NamedInput(name string) Input { return Input{job: j, source: abi.Source{Input: name}} }

// as returns the source that reads the files in a format without columns.
func (in Input) as(s step, format abi.Format) abi.Source {
	if len(in.where) > 0 {
		s.fail("mr." + s.verb + " reads no columns for Where to test: use mr.Filter")
	}
	in.source.Format = format
	return in.source
}

// WithoutSplitting has each file read from its start to its end by one task, for
// a job that carries something from one record to the next.
func (in Input) WithoutSplitting() Input {
	in.source.Unsplit = true
	return in
}

// WithZeroBytes says that the files are text, even one with a zero byte near
// its start. Such a file is otherwise refused as binary.
func (in Input) WithZeroBytes() Input {
	in.source.ZeroBytes = true
	return in
}

// WithSeparator sets the ASCII character between columns. A header shows a
// comma, a semicolon, a tab or a bar by itself.
func (in Input) WithSeparator(c byte) Input {
	in.source.Dialect.Separator = c
	return in
}

// WithoutHeader says that the first row is data. Columns then fill a struct's fields in order.
func (in Input) WithoutHeader() Input {
	in.source.Dialect.NoHeader = true
	return in
}

// WithOneHeader says that a later row that equals the header is data.
func (in Input) WithOneHeader() Input {
	in.source.Dialect.OneHeader, in.source.Dialect.ManyHeaders = true, false
	return in
}

// WithRepeatedHeaders has every later row that equals the header passed over,
// for files that were joined end to end.
func (in Input) WithRepeatedHeaders() Input {
	in.source.Dialect.OneHeader, in.source.Dialect.ManyHeaders = false, true
	return in
}

// WithoutQuotes says that quotation marks are data.
func (in Input) WithoutQuotes() Input {
	in.source.Dialect.Quotes, in.source.Dialect.NoQuotes = false, true
	return in
}

// WithQuotes says that a quotation mark at the start of a cell opens a quoted
// one. That goes without saying between commas or semicolons.
func (in Input) WithQuotes() Input {
	in.source.Dialect.Quotes, in.source.Dialect.NoQuotes = true, false
	return in
}

// WithBackslashEscapes says that in a quoted cell \" is a quotation mark and \\
// a backslash, as Spark writes them.
func (in Input) WithBackslashEscapes() Input {
	in.source.Dialect.Backslashes = true
	return in
}

// WithDecimalComma says that 1,234 is a little more than one, and 1.234 more than a thousand.
func (in Input) WithDecimalComma() Input {
	in.source.Dialect.DecimalComma, in.source.Dialect.DecimalPoint = true, false
	return in
}

// WithDecimalPoint says that 1.234 is a little more than one, and 1,234 more than a thousand.
func (in Input) WithDecimalPoint() Input {
	in.source.Dialect.DecimalComma, in.source.Dialect.DecimalPoint = false, true
	return in
}

// WithDayFirst says that 03/04/2026 is the third of April.
func (in Input) WithDayFirst() Input {
	in.source.Dialect.Times.DayFirst, in.source.Dialect.Times.MonthFirst = true, false
	return in
}

// WithMonthFirst says that 03/04/2026 is the fourth of March.
func (in Input) WithMonthFirst() Input {
	in.source.Dialect.Times.DayFirst, in.source.Dialect.Times.MonthFirst = false, true
	return in
}

// WithYearsFrom says that a year of two digits is one of the hundred that start
// with first. From 1950, the year 49 is 2049 and the year 50 is 1950.
func (in Input) WithYearsFrom(first int) Input {
	in.source.Dialect.Times.FirstYear = first
	return in
}

// WithTimeUnit says that a number in place of a time is a count since 1970, of
// time.Second, time.Millisecond, time.Microsecond or time.Nanosecond.
func (in Input) WithTimeUnit(unit time.Duration) Input {
	in.source.Dialect.Times.Unit = int64(unit)
	return in
}

// WithZone says how far east of UTC the time zone with an abbreviated name is, as
// in WithZone("CST", -6*time.Hour). Call it once for each name in the files.
func (in Input) WithZone(name string, offset time.Duration) Input {
	in.source.Dialect.Times.Zones += name + "=" + strconv.Itoa(int(offset/time.Second)) + " "
	return in
}

// WithTimeLayout gives the spelling of dates and times, as a layout for [time.Parse].
// A value that does not fit it must start as 2026-03-01 does.
func (in Input) WithTimeLayout(layout string) Input {
	in.source.Dialect.Times.Layout = layout
	return in
}

// Verbatim has [ReadTSV] read files as [WriteTSV] writes them. There is no
// header and no quoting, every line is a row, and the last field takes the rest
// of its line.
func (in Input) Verbatim() Input {
	in.source.Dialect.Verbatim = true
	return in.WithoutHeader().WithoutQuotes()
}
