// Package format turns the bytes of users' files into batches of records, and
// batches into bytes. It opens no file. It decides whether a file is compressed,
// and its caller supplies the decoders.
//
// It imports only the standard library and the guest ABI, because "bobbin new"
// copies it into jobs, for package mrtest to read and write as a cluster does.
package format

import (
	"bytes"
	"errors"
	"io"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A Section stands for the records of a file that start in [Start, End).
type Section struct {
	Path       string
	Start, End int64
	// Open returns the file's bytes, as they are stored, from an offset on.
	Open func(offset int64) io.Reader
}

// Passed counts the rows that were not records.
type Passed struct{ Titles, Blanks, Headers int64 }

// A Reader reads one section after another. However a file is cut into
// sections, they give the same records, or one of them fails.
type Reader struct {
	Source    abi.Source
	Decoders  map[Codec]Decoder
	MaxRecord int
	ReadSize  int // zero is a good size
	// Skip is offered each malformed record, and reports whether to go on
	// without it. It may be nil.
	Skip func(BadRecord) (bool, error)

	// These cover all sections so far.
	Passed Passed
	Marks  DecimalMarks

	section Section
	scanner
	decoded bool    // the file is read through a decoder, so offsets are those of its output
	end     int64   // a record that starts here or later is another section's
	starts  []int64 // offsets of the latest batch's records
	table   table
	object  *object
	value   []byte
}

// Start moves r to the first record of a section.
func (r *Reader) Start(s Section) error {
	r.section, r.end, r.starts = s, s.End, r.starts[:0]
	if err := r.chooseDecoders(); err != nil {
		return err
	}
	if s.Start > 0 && (r.decoded || r.Source.Format == abi.WholeFiles) {
		r.offset, r.end = 0, 0 // the first section reads all of the file
		return nil
	}
	switch r.Source.Format {
	case abi.WholeFiles:
		r.seek(0)
		r.end = 1
		return nil
	case abi.Raw:
		return r.startFixed()
	}
	if err := r.startText(); err != nil {
		return err
	}
	switch r.Source.Format {
	case abi.TSV, abi.CSV:
		return r.explain(r.startTable())
	case abi.JSONLines:
		return r.explain(r.startObjects())
	}
	return r.startLines()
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

// Offset is how far into the file r has read.
func (r *Reader) Offset() int64 { return r.offset }

// Decoded reports whether the file is read through a decoder. Offsets then
// count the decoded bytes.
func (r *Reader) Decoded() bool { return r.decoded }

func (r *Reader) seek(offset int64) {
	r.scanner = scanner{
		from: r.section.Open(offset), offset: offset, bufferOffset: offset,
		buffer: r.buffer, limit: r.MaxRecord, readSize: r.ReadSize, crEndsLines: r.crEndsLines,
	}
}

func (r *Reader) fillLines(batch []byte, size int) (_ []byte, err error) {
	for len(batch) < size && r.offset < r.end {
		end := bytes.IndexByte(r.unread, '\n')
		if end < 0 {
			end, err = r.lineEnd(0)
			if err != nil || r.atEnd() {
				break
			}
		}
		line := withoutCR(r.unread[:end])
		if len(line) > r.MaxRecord {
			return nil, errTooLong
		}
		line, _ = cutByteOrderMark(line)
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
	}
	if len(r.unread) > r.MaxRecord {
		return nil, &DataError{r.section.Path, r.tooLong("the file")}
	}
	r.starts, r.end = append(r.starts, 0), 0
	batch = abi.AppendRecord(batch, []byte(r.section.Path), r.unread)
	r.skip(len(r.unread))
	return batch, nil
}

// fillWith calls next to take the text of a record off the file, and to encode it.
func (r *Reader) fillWith(batch []byte, size int, next func() (text, value []byte, _ error)) ([]byte, error) {
	for len(batch) < size && r.offset < r.end {
		if err := r.need(1); err != nil || r.atEnd() {
			return batch, err
		}
		start := r.offset
		text, value, err := next()
		switch {
		case err == nil:
			batch = abi.AppendRecord(batch, nil, value)
			r.starts = append(r.starts, start)
		case !errors.Is(err, errNoRecord):
			if err := r.reject(start, text, err); err != nil {
				return nil, err
			}
		}
	}
	return batch, nil
}

func (r *Reader) startFixed() error {
	size := r.Source.Size
	if size > int64(r.MaxRecord) {
		return &DataError{r.section.Path, r.tooLong("a record")}
	}
	recordsBefore := (r.section.Start + size - 1) / size
	r.seek(recordsBefore * size)
	return nil
}

func (r *Reader) nextFixed() (text, value []byte, _ error) {
	size := int(r.Source.Size)
	if err := r.need(size); err != nil {
		return nil, nil, err
	}
	text = r.unread[:min(size, len(r.unread))]
	r.skip(len(text))
	if len(text) < size {
		return text, nil, malformedf("the file ends %d bytes into a record of %d", len(text), size)
	}
	return text, text, nil
}
