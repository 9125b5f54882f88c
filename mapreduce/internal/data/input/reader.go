package input

import (
	"errors"
	"fmt"
	"io"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/rows"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/amsdk/mr/format/codecs"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet"
	"github.com/bobbin-run/bobbin/internal/storage"
)

// A Reader reads the records of a split as batches.
type Reader struct {
	// Only the reader for the source's format is used.
	Text    format.Reader
	Parquet parquet.Reader
	sections

	source abi.Source
	fsys   storage.FS
	pieces Split // those not opened yet

	piece   Piece
	file    storage.Reader // of piece, or nil
	reading bool           // piece may have more records
	opened  *contents      // the latest view of file
	done    int64          // bytes in the pieces before this one
}

// sections is what the readers of all formats do once they have started a section of a file.
type sections interface {
	Fill(batch []byte, size int) ([]byte, int, error)
	Offset() int64
	Place() string
	Locate(i int) string
}

// NewReader returns a reader that refuses records longer than maxRecord.
func NewReader(fsys storage.FS, split Split, source abi.Source, maxRecord int) *Reader {
	r := &Reader{source: source, fsys: fsys, pieces: split}
	if source.Format == abi.Parquet {
		r.Parquet, r.sections = parquet.Reader{Source: source, MaxRecord: maxRecord}, &r.Parquet
	} else {
		r.Text, r.sections = format.Reader{Source: source, Decoders: codecs.Decoders(maxRecord), MaxRecord: maxRecord}, &r.Text
	}
	return r
}

// Fill appends records of one file to batch until it holds size bytes, and
// returns how many. There is at least one, unless the split is finished.
func (r *Reader) Fill(batch []byte, size int) (_ []byte, records int, err error) {
	err = r.fillWith(func() (_ int, err error) {
		batch, records, err = r.sections.Fill(batch, size)
		return records, err
	})
	return batch, records, err
}

// FillRows is Fill for a guest that takes rows, from a source of Parquet. See [parquet.Reader.FillRows].
func (r *Reader) FillRows(b *rows.Batch, layout *rows.Layout, size int) error {
	b.Reset(layout)
	return r.fillWith(func() (int, error) {
		err := r.Parquet.FillRows(b, layout, size)
		return b.Count, err
	})
}

// fillWith goes through the pieces until fill gets records from one.
func (r *Reader) fillWith(fill func() (records int, _ error)) (err error) {
	for records := 0; records == 0 && err == nil && (r.reading || len(r.pieces) > 0); {
		if r.reading {
			records, err = fill()
			r.reading = records > 0
		} else {
			r.reading, err = r.openNext()
		}
	}
	return err
}

// openNext reports whether the next piece may have records.
func (r *Reader) openNext() (_ bool, err error) {
	r.Close()
	r.done += r.piece.End - r.piece.Start
	r.piece, r.pieces = r.pieces[0], r.pieces[1:]
	p := r.piece
	switch {
	case p.Size == 0 && r.source.Format != abi.WholeFiles && r.source.Format != abi.Parquet, p.Start > 0 && r.source.Unsplit:
		return false, nil
	case r.source.Unsplit:
		p.End = p.Size
	}
	if r.file, err = p.Open(r.fsys); err != nil {
		r.file = nil
		return false, fmt.Errorf("open the input: %w", err)
	}
	if r.source.Format == abi.Parquet {
		file := &contents{file: p.File, at: r.file}
		return true, r.Parquet.Start(parquet.Section{Path: p.Path, Size: p.Size, Start: p.Start, End: p.End, File: file})
	}
	return true, r.Text.Start(format.Section{Path: p.Path, Start: p.Start, End: p.End, Open: r.openAt})
}

func (r *Reader) openAt(offset int64) io.Reader {
	r.opened = &contents{file: r.piece.File, at: r.file, offset: offset}
	return r.opened
}

// contents reads a file, never past the size that it was listed with.
type contents struct {
	file   File
	at     io.ReaderAt
	offset int64
}

func (c *contents) Read(p []byte) (int, error) {
	if c.offset >= c.file.Size {
		return 0, io.EOF
	}
	n, err := c.ReadAt(p[:min(int64(len(p)), c.file.Size-c.offset)], c.offset)
	c.offset += int64(n)
	return n, err
}

func (c *contents) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.at.ReadAt(p, offset)
	switch {
	case n == len(p):
		return n, nil
	case errors.Is(err, storage.ErrChanged):
		return n, err
	case errors.Is(err, io.EOF):
		problem := fmt.Sprintf("the file had %d bytes when the job started, and now has fewer", c.file.Size)
		return n, &format.DataError{Place: c.file.Path, Problem: problem}
	}
	return n, fmt.Errorf("read %s at byte %d: %w", c.file.Path, offset+int64(n), err)
}

// BytesRead is how much of the split is behind the reader.
func (r *Reader) BytesRead() int64 {
	offset := r.Offset()
	if !r.reading {
		offset = r.piece.End
	} else if r.Text.Decoded() {
		offset = r.opened.offset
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
