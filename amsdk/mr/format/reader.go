// Package format turns the bytes of users' files into batches of records, and
// batches into bytes. It opens no file and knows no compression.
//
// It imports only the standard library and the guest ABI, because "bobbin new"
// copies it into jobs, for package mrtest to read and write as a cluster does.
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

// A Section stands for the records of a file that start in [Start, End).
type Section struct {
	Path       string
	Start, End int64
	// Open returns the file's contents from an offset on. That is always zero
	// if Start is, so such a section can be all of a stream.
	Open func(offset int64) io.Reader
}

// A BadRecord is a malformed record with sound ones around it.
type BadRecord struct {
	Path    string `json:"file"`
	Offset  int64  `json:"byte"`
	Problem string `json:"problem"`
	Text    []byte `json:"-"`
}

// Passed counts the rows that were not records.
type Passed struct{ Titles, Blanks, Headers int64 }

// A Reader reads one section after another.
type Reader struct {
	Source    abi.Source
	MaxRecord int
	ReadSize  int // zero is a good size
	// Skip is offered each malformed record, and reports whether to go on
	// without it. It may be nil.
	Skip   func(BadRecord) (bool, error)
	Passed Passed

	section Section
	scanner
	end    int64   // a record that starts here or later is another section's
	starts []int64 // offsets of the latest batch's records
	table  table
	object *object
	value  []byte
}

const byteOrderMark = "\xef\xbb\xbf"

// Start moves r to the first record of a section.
func (r *Reader) Start(s Section) error {
	r.section, r.end, r.starts = s, s.End, r.starts[:0]
	switch r.Source.Format {
	case abi.TSV, abi.CSV:
		return r.startTable()
	case abi.Raw:
		if r.Source.Size > int64(r.MaxRecord) {
			return &DataError{s.Path, r.tooLong("a record")}
		}
		r.seek((s.Start + r.Source.Size - 1) / r.Source.Size * r.Source.Size)
	case abi.WholeFiles:
		r.seek(0)
		if s.Start == 0 {
			r.end = 1
		} else {
			r.end = 0
		}
	default:
		if err := r.seekText(); err != nil {
			return err
		} else if s.Start > 0 {
			return r.seekLine(s.Start, s.End)
		}
		r.end = max(r.end, r.offset+1) // the first line is this section's, even if that ends within the mark
	}
	return nil
}

func (r *Reader) seek(offset int64) {
	r.scanner = scanner{from: r.section.Open(offset), offset: offset, buffer: r.buffer, limit: r.MaxRecord, readSize: r.ReadSize, crEndsLines: r.crEndsLines}
}

// seekText moves to the start of the file and past a byte order mark, and
// learns how its lines end.
func (r *Reader) seekText() (err error) {
	const probe = 64 << 10
	r.crEndsLines = false
	r.seek(0)
	for err == nil && !r.eof && len(r.unread) <= probe && bytes.IndexByte(r.unread, '\n') < 0 {
		err = r.readMore()
	}
	// The LF of a CRLF may be the one byte after the probe.
	if head := r.unread; bytes.IndexByte(head[:min(len(head), probe+1)], '\n') < 0 && bytes.IndexByte(head[:min(len(head), probe)], '\r') >= 0 {
		r.crEndsLines = true
		crToLF(head)
	}
	if bytes.HasPrefix(r.unread, []byte(byteOrderMark)) {
		r.skip(len(byteOrderMark))
	}
	return err
}

// seekLine moves to the first line that starts at or after start, and gives up at end.
func (r *Reader) seekLine(start, end int64) error {
	for r.seek(start - 1); r.offset < end && !r.atEnd(); r.skip(len(r.unread)) {
		if err := r.readMore(); err != nil {
			return err
		}
		if i := bytes.IndexByte(r.unread, '\n'); i >= 0 {
			r.skip(i + 1)
			break
		}
	}
	return nil
}

// Fill appends records to batch until it holds size bytes, and returns how
// many. There is at least one, unless the section is finished.
func (r *Reader) Fill(batch []byte, size int) (_ []byte, records int, err error) {
	r.starts = r.starts[:0]
	switch r.Source.Format {
	case abi.Lines:
		batch, err = r.fillLines(batch, size)
	case abi.WholeFiles:
		batch, err = r.fillFile(batch)
	case abi.Raw:
		batch, err = r.fillWith(batch, size, r.nextFixed)
	case abi.JSONLines:
		batch, err = r.fillWith(batch, size, r.nextObject)
	default:
		batch, err = r.fillWith(batch, size, r.nextRow)
	}
	return batch, len(r.starts), r.explain(err)
}

func (r *Reader) fillLines(batch []byte, size int) (_ []byte, err error) {
	for len(batch) < size && r.offset < r.end {
		end := bytes.IndexByte(r.unread, '\n')
		if end < 0 {
			if end, err = r.lineEnd(0); err != nil || r.atEnd() {
				break
			}
		}
		line := withoutCR(r.unread[:end])
		if len(line) > r.MaxRecord {
			return nil, errTooLong
		}
		batch = abi.AppendRecord(batch, nil, line)
		r.starts = append(r.starts, r.offset)
		r.skipLine(end)
	}
	return batch, err
}

func (r *Reader) fillFile(batch []byte) ([]byte, error) {
	if r.end == 0 {
		return batch, nil
	}
	if err := r.need(r.MaxRecord + 1); err != nil {
		return nil, err
	} else if len(r.unread) > r.MaxRecord {
		return nil, &DataError{r.section.Path, r.tooLong("the file")}
	}
	r.starts, r.end = append(r.starts, 0), 0
	batch = abi.AppendRecord(batch, []byte(r.section.Path), r.unread)
	r.skip(len(r.unread))
	return batch, nil
}

// A problem is why a record is malformed.
type problem string

func (p problem) Error() string { return string(p) }

func problemf(format string, args ...any) error { return problem(fmt.Sprintf(format, args...)) }

// errNoRecord is for a row that is passed over.
var errNoRecord = errors.New("not a record")

// fillWith calls next to take the text of a record off the file, and to encode it.
func (r *Reader) fillWith(batch []byte, size int, next func() (text, value []byte, _ error)) ([]byte, error) {
	for len(batch) < size && r.offset < r.end {
		if err := r.need(1); err != nil || r.atEnd() {
			return batch, err
		}
		start := r.offset
		text, value, err := next()
		if err == nil {
			batch, r.starts = abi.AppendRecord(batch, nil, value), append(r.starts, start)
			continue
		}
		if p, ok := errors.AsType[problem](err); ok {
			err = r.reject(BadRecord{r.section.Path, start, string(p), text})
		}
		if err != nil && !errors.Is(err, errNoRecord) {
			return nil, err
		}
	}
	return batch, nil
}

func (r *Reader) reject(bad BadRecord) error {
	if r.Skip != nil {
		if skipped, err := r.Skip(bad); skipped || err != nil {
			return err
		}
	}
	return &DataError{r.locate(bad.Offset), bad.Problem + " (--skip-bad-records N sets such records aside)"}
}

func (r *Reader) nextFixed() (text, value []byte, _ error) {
	size := int(r.Source.Size)
	if err := r.need(size); err != nil {
		return nil, nil, err
	}
	text = r.unread[:min(size, len(r.unread))]
	r.skip(len(text))
	if len(text) < size {
		return text, nil, problemf("the file ends %d bytes into a record of %d", len(text), size)
	}
	return text, text, nil
}

// explain places an error of the scanner, which stops at the start of the record.
func (r *Reader) explain(err error) error {
	const advice = ": if quotation marks are data in this file, read it WithoutQuotes()"
	switch {
	case errors.Is(err, errOpenQuote):
		return &DataError{r.locate(r.offset), "a quotation mark in this row is never closed" + advice}
	case errors.Is(err, errLongQuote):
		return &DataError{r.locate(r.offset), "a quotation mark in this row is not closed before " + r.tooLong("the row") + advice}
	case errors.Is(err, errTooLong):
		return &DataError{r.locate(r.offset), r.tooLong("the line")}
	}
	return err
}

func (r *Reader) tooLong(what string) string {
	size, unit := r.MaxRecord, 0
	for ; size >= 1024 && size%1024 == 0 && unit < 2; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%s is longer than %d%s, the limit at this --memory", what, size, [...]string{"B", "KiB", "MiB"}[unit])
}

// Offset is how far into the file r has read.
func (r *Reader) Offset() int64 { return r.offset }

// Place says cheaply where the latest batch starts.
func (r *Reader) Place() string {
	if len(r.starts) == 0 {
		return ""
	}
	return fmt.Sprintf("%s, byte %d", r.section.Path, r.starts[0])
}

// Locate names the file and line of the latest batch's record i.
func (r *Reader) Locate(i int) string {
	if i < 0 || i >= len(r.starts) {
		return ""
	}
	return r.locate(r.starts[i])
}

// locate counts lines only for a message, and only where that is quick. Nothing
// can be read after it.
func (r *Reader) locate(offset int64) string {
	const countUpTo = 1 << 30
	switch format := r.Source.Format; {
	case format == abi.WholeFiles:
		return r.section.Path
	case format != abi.Raw && offset <= countUpTo:
		counter := lineCounter{end: '\n'}
		if r.crEndsLines {
			counter.end = '\r'
		}
		if _, err := io.CopyN(&counter, r.section.Open(0), offset); err == nil {
			return fmt.Sprintf("%s:%d (byte %d)", r.section.Path, counter.lines+1, offset)
		}
	}
	return fmt.Sprintf("%s, byte %d", r.section.Path, offset)
}

type lineCounter struct {
	end   byte
	lines int
}

func (c *lineCounter) Write(p []byte) (int, error) {
	c.lines += bytes.Count(p, []byte{c.end})
	return len(p), nil
}
