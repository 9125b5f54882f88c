package format

import (
	"bytes"
	"fmt"
)

const byteOrderMark = "\xef\xbb\xbf"

// textProbe is how much of a file decides whether it is text, and how its lines
// end. Every section reads these same bytes, so all come to the same answer.
const textProbe = 64 << 10

// startText moves to the start of the file's text, and learns how its lines end.
// It refuses binary data, which is any that has a zero byte within the probe.
func (r *Reader) startText() error {
	r.crEndsLines = false
	r.seek(0)
	if err := r.need(textProbe + 1); err != nil {
		return err
	}
	probe := r.unread[:min(len(r.unread), textProbe)]
	if zero := bytes.IndexByte(probe, 0); zero >= 0 && !r.Source.ZeroBytes {
		return &DataError{r.section.Path, binaryProblem(probe, zero)}
	}
	// The LF of a CRLF may be the one byte after the probe.
	firstLF := bytes.IndexByte(r.unread[:min(len(r.unread), textProbe+1)], '\n')
	r.table.crlf = firstLF > 0 && r.unread[firstLF-1] == '\r'
	if firstLF < 0 && bytes.IndexByte(probe, '\r') >= 0 {
		r.crEndsLines = true
		crToLF(r.unread)
	}
	return r.rewind()
}

// binaryProblem says what to do with a binary file, by its kind if that is a common one.
func binaryProblem(head []byte, zero int) string {
	for _, kind := range []struct{ magic, problem string }{
		{"\xfd7zXZ\x00", "is compressed with xz: unpack it, or use gzip or zstd"},
		{"\x1f\x8b\x08", "is compressed twice: unpack it once with gunzip"},
		{"PK\x03\x04", "is a zip archive or a spreadsheet: unpack it, or save it as CSV"},
		{"\xd0\xcf\x11\xe0", "is a spreadsheet or a document: save it as CSV or text"},
		{"PAR1\x15", "is Parquet: convert it to CSV or JSON Lines"},
		{"SEQ\x06", "is a Hadoop SequenceFile: convert it with hadoop fs -text"},
		{"\xff\xfe\x00\x00", "is UTF-32: convert it with iconv -f UTF-32 -t UTF-8"},
		{"\x00\x00\xfe\xff", "is UTF-32: convert it with iconv -f UTF-32 -t UTF-8"},
	} {
		if bytes.HasPrefix(head, []byte(kind.magic)) {
			return "the file " + kind.problem
		}
	}
	const tarMagicAt = 257
	if len(head) > tarMagicAt && bytes.HasPrefix(head[tarMagicAt:], []byte("ustar")) {
		return "the file is a tar archive: unpack it, and give the job its folder"
	}
	return fmt.Sprintf("the file is not text, since its byte %d is zero: convert it to UTF-8 text, or leave it out\n"+
		"  if it is text all the same, read it WithZeroBytes(), or stream it with -D bobbin.input.zero.bytes=true", zero)
}

// rewind moves to the start of the file, and past a byte order mark.
func (r *Reader) rewind() error {
	if !r.backToStart() {
		r.seek(0)
	}
	if err := r.need(len(byteOrderMark)); err != nil {
		return err
	}
	if bytes.HasPrefix(r.unread, []byte(byteOrderMark)) && !r.Source.Dialect.Verbatim {
		r.skip(len(byteOrderMark))
	}
	return nil
}

// startLines moves from the start of the text to the section's first line.
func (r *Reader) startLines() error {
	if r.section.Start > 0 {
		return r.seekLine(r.section.Start, r.end)
	}
	// The first line is this section's, even if the section ends within a byte order mark.
	r.end = max(r.end, r.offset+1)
	return nil
}

// seekLine moves to the first line that starts at or after start, and gives up at end.
func (r *Reader) seekLine(start, end int64) error {
	r.seek(start - 1)
	for r.offset < end && !r.atEnd() {
		if err := r.readMore(); err != nil {
			return err
		}
		if i := bytes.IndexByte(r.unread, '\n'); i >= 0 {
			r.skip(i + 1)
			break
		}
		r.skip(len(r.unread))
	}
	return nil
}
