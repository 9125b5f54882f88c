package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A DataError is a fault in what a file holds, which a retry would meet again.
type DataError struct{ Place, Problem string }

func (e *DataError) Error() string { return e.Place + ": " + e.Problem }

// A BadRecord is a malformed record with sound ones around it.
type BadRecord struct {
	Path    string `json:"file"`
	Offset  int64  `json:"byte"`
	Problem string `json:"problem"`
	Text    []byte `json:"-"`
}

// malformed says what is wrong with one record, which may be skipped.
type malformed string

func (m malformed) Error() string { return string(m) }

func malformedf(format string, args ...any) error { return malformed(fmt.Sprintf(format, args...)) }

// unskippable says what is wrong with a record whose end is in doubt. Skipping
// it could lose other records, or make one out of its remains.
type unskippable string

func (u unskippable) Error() string { return string(u) }

// errNoRecord is for a row that is passed over.
var errNoRecord = errors.New("not a record")

// reject handles the error that the record at offset met. It returns nil if the
// record is skipped.
func (r *Reader) reject(offset int64, text []byte, err error) error {
	if problem, ok := errors.AsType[unskippable](err); ok {
		return &DataError{r.locate(offset), string(problem)}
	}
	problem, ok := errors.AsType[malformed](err)
	if !ok {
		return err
	}
	if r.Skip != nil {
		skipped, err := r.Skip(BadRecord{r.section.Path, offset, string(problem), text})
		if skipped || err != nil {
			return err
		}
	}
	return &DataError{r.locate(offset), string(problem) + " (--skip-bad-records N sets such records aside)"}
}

// explain adds the place to an error of the scanner, which has stopped at the start of the record.
func (r *Reader) explain(err error) error {
	var problem string
	switch {
	case errors.Is(err, errOpenQuote):
		problem = "a quotation mark in this row is never closed: " + r.table.quoteAdvice(r.unread)
	case errors.Is(err, errLongQuote):
		problem = "a quotation mark in this row is not closed before " + r.tooLong("the row") + ": " + r.table.quoteAdvice(r.unread)
	case errors.Is(err, errTooLong):
		problem = r.tooLong("the line")
	default:
		return err
	}
	return &DataError{r.locate(r.offset), problem}
}

func (r *Reader) tooLong(what string) string {
	size, units := r.MaxRecord, []string{"B", "KiB", "MiB"}
	for size >= 1024 && size%1024 == 0 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%s is longer than %d%s, the limit at this --memory", what, size, units[0])
}

// Place says cheaply where the latest batch starts.
func (r *Reader) Place() string {
	if len(r.starts) == 0 {
		return ""
	}
	return r.byteAt(r.starts[0])
}

// Locate names the file and line of the latest batch's record i.
func (r *Reader) Locate(i int) string {
	if i < 0 || i >= len(r.starts) {
		return ""
	}
	return r.locate(r.starts[i])
}

func (r *Reader) byteAt(offset int64) string {
	return fmt.Sprintf("%s, byte %d", r.section.Path, offset)
}

// locate finds the line of an offset by reading the file again, unless that
// would take long. No record can be read after it.
func (r *Reader) locate(offset int64) string {
	const countUpTo = 1 << 30
	switch {
	case r.Source.Format == abi.WholeFiles:
		return r.section.Path
	case r.Source.Format == abi.Raw || offset > countUpTo:
		return r.byteAt(offset)
	}
	counter := lineCounter{end: '\n'}
	if r.crEndsLines {
		counter.end = '\r'
	}
	if _, err := io.CopyN(&counter, r.section.Open(0), offset); err != nil {
		return r.byteAt(offset)
	}
	return fmt.Sprintf("%s:%d (byte %d)", r.section.Path, counter.lines+1, offset)
}

type lineCounter struct {
	end   byte
	lines int
}

func (c *lineCounter) Write(p []byte) (int, error) {
	c.lines += bytes.Count(p, []byte{c.end})
	return len(p), nil
}
