package input

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/internal/storage"
)

// A Reader reads the records of a split as batches.
type Reader struct {
	format.Reader
	fsys   storage.FS
	pieces Split // those not opened yet

	piece   Piece
	file    storage.Reader // of piece, or nil
	reading bool           // piece may have more records
	stream  *contents      // of piece, if it is read through a decoder
	done    int64          // bytes in the pieces before this one
}

// NewReader returns a reader that refuses records longer than maxRecord.
func NewReader(fsys storage.FS, split Split, source abi.Source, maxRecord int) *Reader {
	return &Reader{Reader: format.Reader{Source: source, MaxRecord: maxRecord}, fsys: fsys, pieces: split}
}

// Fill appends records of one file to batch until it holds size bytes, and
// returns how many. There is at least one, unless the split is finished.
func (r *Reader) Fill(batch []byte, size int) (_ []byte, records int, err error) {
	for records == 0 && err == nil && (r.reading || len(r.pieces) > 0) {
		if r.reading {
			batch, records, err = r.Reader.Fill(batch, size)
			r.reading = records > 0
		} else {
			r.reading, err = r.openNext()
		}
	}
	return batch, records, err
}

// openNext reports whether the next piece may have records.
func (r *Reader) openNext() (_ bool, err error) {
	r.Close()
	r.done += r.piece.End - r.piece.Start
	r.piece, r.pieces, r.stream = r.pieces[0], r.pieces[1:], nil
	p, kind := r.piece, r.Source.Format
	switch {
	case p.Size == 0 && kind != abi.WholeFiles, p.Start > 0 && r.Source.Unsplit:
		return false, nil
	case r.Source.Unsplit:
		p.End = p.Size
	}
	if r.file, err = p.Open(r.fsys); err != nil {
		r.file = nil
		return false, fmt.Errorf("open the input: %w", err)
	}
	// Every piece looks at the head, so that all agree on what the file is.
	head := make([]byte, min(headSize, p.Size))
	if _, err := io.ReadFull(r.from(0), head); err != nil {
		return false, err
	}
	isText := kind != abi.Raw && kind != abi.WholeFiles
	if problem := notText(head); isText && problem != "" {
		return false, &format.DataError{Place: p.Path, Problem: problem}
	}
	codec := codecOf(p.Path, head, isText)
	switch {
	case p.Size == 0 || codec == nil && (!isText || !isUTF16(head)):
		return true, r.Start(format.Section{Path: p.Path, Start: p.Start, End: p.End, Open: func(offset int64) io.Reader { return r.from(offset) }})
	case p.Start > 0:
		return false, nil // the first piece reads it all
	}
	return true, r.Start(format.Section{Path: p.Path, End: math.MaxInt64, Open: func(int64) io.Reader {
		r.stream = r.from(0)
		return &stream{raw: r.stream, codec: codec, isText: isText, memory: r.MaxRecord}
	}})
}

func (r *Reader) from(offset int64) *contents {
	return &contents{file: r.piece.File, at: r.file, offset: offset}
}

// contents reads a file, never past the size that it was listed with.
type contents struct {
	file   File
	at     io.ReaderAt
	offset int64
	err    error // the storage's, which a decoder may not pass on as it is
}

func (c *contents) Read(p []byte) (int, error) {
	if c.offset >= c.file.Size {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), c.file.Size-c.offset)]
	n, err := c.at.ReadAt(p, c.offset)
	c.offset += int64(n)
	switch {
	case n == len(p):
	case errors.Is(err, storage.ErrChanged):
		c.err = err
	case errors.Is(err, io.EOF):
		c.err = &format.DataError{Place: c.file.Path, Problem: fmt.Sprintf("the file had %d bytes when the job started, and now has fewer", c.file.Size)}
	default:
		c.err = fmt.Errorf("read %s at byte %d: %w", c.file.Path, c.offset, err)
	}
	return n, c.err
}

// BytesRead is how much of the split is behind the reader.
func (r *Reader) BytesRead() int64 {
	offset := r.Offset()
	if !r.reading {
		offset = r.piece.End
	} else if r.stream != nil {
		offset = r.stream.offset
	}
	return r.done + min(offset, r.piece.End) - r.piece.Start
}

// File is the path that the latest batch came from.
func (r *Reader) File() string { return r.piece.Path }

// Close closes the file that is being read.
func (r *Reader) Close() {
	if r.file != nil {
		_ = r.file.Close() // nothing was written
		r.file = nil
	}
}
