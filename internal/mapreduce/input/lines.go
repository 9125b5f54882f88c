package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage"
)

const readSize = 256 << 10

// A DataError is a fault in what a file holds, which a retry would meet again.
type DataError struct{ Place, Problem string }

func (e *DataError) Error() string { return e.Place + ": " + e.Problem }

// Lines reads the lines of a split as batches of records.
type Lines struct {
	fsys     storage.FS
	pieces   Split // those not opened yet
	maxLine  int
	readSize int

	piece  Piece
	file   storage.Reader // of piece; nil before the first
	buffer []byte
	unread []byte  // the end of buffer
	offset int64   // of unread, in the file
	end    int64   // a line that starts here or later is another piece's
	starts []int64 // offsets of the latest batch's lines
	done   int64   // bytes in the pieces before this one
}

// NewLines returns a reader that refuses lines longer than maxLine.
func NewLines(fsys storage.FS, split Split, maxLine int) *Lines {
	return &Lines{fsys: fsys, pieces: split, maxLine: maxLine, readSize: readSize}
}

// Fill appends lines of one file to batch until it holds size bytes, and
// returns how many. There is at least one, unless the split is finished.
func (l *Lines) Fill(batch []byte, size int) ([]byte, int, error) {
	for l.offset >= l.end {
		if len(l.pieces) == 0 {
			return batch, 0, nil
		}
		if err := l.openNext(); err != nil {
			return nil, 0, err
		}
	}
	l.starts = l.starts[:0]
	for len(batch) < size && l.offset < l.end {
		end := bytes.IndexByte(l.unread, '\n')
		if end < 0 {
			var err error
			if end, err = l.completeLine(); err != nil {
				return nil, 0, err
			}
		}
		line := l.unread[:end]
		if end > 0 && line[end-1] == '\r' {
			line = line[:end-1]
		}
		if len(line) > l.maxLine {
			return nil, 0, l.tooLong()
		}
		batch = abi.AppendRecord(batch, nil, line)
		l.starts = append(l.starts, l.offset)
		l.skip(min(end+1, len(l.unread)))
	}
	return batch, len(l.starts), nil
}

func (l *Lines) skip(n int) { l.unread, l.offset = l.unread[n:], l.offset+int64(n) }

func (l *Lines) atEOF() bool { return l.offset+int64(len(l.unread)) == l.piece.Size }

// completeLine reads until a line ends, and returns its length.
func (l *Lines) completeLine() (int, error) {
	for !l.atEOF() {
		searched := len(l.unread)
		if searched > l.maxLine+len("\r") {
			return 0, l.tooLong()
		}
		if err := l.readMore(); err != nil {
			return 0, err
		}
		if i := bytes.IndexByte(l.unread[searched:], '\n'); i >= 0 {
			return searched + i, nil
		}
	}
	return len(l.unread), nil
}

func (l *Lines) tooLong() error {
	return &DataError{l.locate(l.offset), fmt.Sprintf("the line is longer than %v, the limit at this --memory", resource.Bytes(l.maxLine))}
}

// readMore extends l.unread, never past the size that the file was listed with.
func (l *Lines) readMore() error {
	have := len(l.unread)
	from := l.offset + int64(have)
	want := int(min(int64(l.readSize), l.piece.Size-from))
	if have+want > len(l.buffer) {
		l.buffer = make([]byte, min(2*have, l.maxLine+len("\r"))+want)
	}
	if have > 0 && &l.buffer[0] != &l.unread[0] {
		copy(l.buffer, l.unread)
	}
	n, err := l.file.ReadAt(l.buffer[have:have+want], from)
	l.unread = l.buffer[:have+n]
	switch {
	case n == want:
		return nil
	case errors.Is(err, io.EOF):
		return &DataError{l.piece.Path, fmt.Sprintf("the file had %d bytes when the job started, and now has fewer", l.piece.Size)}
	}
	return fmt.Errorf("read %s at byte %d: %w", l.piece.Path, from, err)
}

func (l *Lines) openNext() error {
	l.Close()
	file, err := l.fsys.Open(l.pieces[0].Path)
	if err != nil {
		return fmt.Errorf("open the input: %w", err)
	}
	l.done += l.piece.End - l.piece.Start
	l.file, l.piece, l.pieces = file, l.pieces[0], l.pieces[1:]
	l.end, l.unread, l.starts = l.piece.End, nil, l.starts[:0]

	// Every piece looks at the head, so that each refuses a file for the same reason.
	head := make([]byte, min(headSize, l.piece.Size))
	if n, err := file.ReadAt(head, 0); n < len(head) && !errors.Is(err, io.EOF) {
		return fmt.Errorf("read %s: %w", l.piece.Path, err)
	}
	if problem := notText(head); problem != "" {
		return &DataError{l.piece.Path, problem}
	}
	if l.piece.Start > 0 {
		return l.skipPartialLine()
	}
	l.offset = 0
	if bytes.HasPrefix(head, []byte(byteOrderMark)) {
		l.offset = int64(len(byteOrderMark))
		// The first line is this piece's, even if the piece ends within the mark.
		l.end = min(max(l.end, l.offset+1), l.piece.Size)
	}
	return nil
}

// skipPartialLine passes over the line that belongs to the piece before.
func (l *Lines) skipPartialLine() error {
	for l.offset = l.piece.Start - 1; l.offset < l.piece.End; l.skip(len(l.unread)) {
		if err := l.readMore(); err != nil {
			return err
		}
		if i := bytes.IndexByte(l.unread, '\n'); i >= 0 {
			l.skip(i + 1)
			break
		}
	}
	return nil
}

// BytesRead is how much of the split is behind the reader.
func (l *Lines) BytesRead() int64 { return l.done + min(l.offset, l.piece.End) - l.piece.Start }

// Place says cheaply where the latest batch starts.
func (l *Lines) Place() string {
	if len(l.starts) == 0 {
		return ""
	}
	return fmt.Sprintf("%s, byte %d", l.piece.Path, l.starts[0])
}

// Locate names the file and line of the latest batch's record i.
func (l *Lines) Locate(i int) string {
	if i < 0 || i >= len(l.starts) {
		return ""
	}
	return l.locate(l.starts[i])
}

// locate counts lines only for a message, and only where that is quick.
func (l *Lines) locate(offset int64) string {
	const countUpTo = 1 << 30
	if offset <= countUpTo {
		counter := lineCounter(1)
		if _, err := io.Copy(&counter, io.NewSectionReader(l.file, 0, offset)); err == nil {
			return fmt.Sprintf("%s:%d (byte %d)", l.piece.Path, counter, offset)
		}
	}
	return fmt.Sprintf("%s, byte %d", l.piece.Path, offset)
}

type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte{'\n'}))
	return len(p), nil
}

// Close closes the file that is being read.
func (l *Lines) Close() {
	if l.file != nil {
		_ = l.file.Close() // nothing was written
		l.file = nil
	}
}
