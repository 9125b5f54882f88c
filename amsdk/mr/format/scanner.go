package format

import (
	"bytes"
	"cmp"
	"errors"
	"io"
)

const defaultReadSize = 256 << 10

var errTooLong = errors.New("too long")

// A scanner is a window on a file, which grows to hold one record.
type scanner struct {
	from     io.Reader
	limit    int
	readSize int
	// crEndsLines has each CR read as an LF, for the files of old Macs.
	crEndsLines bool

	buffer       []byte
	bufferOffset int64  // of buffer, in the file
	unread       []byte // a part of buffer, valid until more is read
	offset       int64  // of unread, in the file
	eof          bool   // nothing follows unread
}

func (s *scanner) atEnd() bool { return s.eof && len(s.unread) == 0 }

func (s *scanner) skip(n int) { s.unread, s.offset = s.unread[n:], s.offset+int64(n) }

// skipLine passes a line of the given length, and its line break if it has one.
func (s *scanner) skipLine(end int) { s.skip(min(end+1, len(s.unread))) }

// backToStart moves to the start of the file if the buffer still holds it, and reports whether it did.
func (s *scanner) backToStart() bool {
	if s.bufferOffset != 0 {
		return false
	}
	s.unread, s.offset = s.buffer[:int(s.offset)+len(s.unread)], 0
	return true
}

// takeLine takes a line off the file, and returns it without its line break.
func (s *scanner) takeLine() ([]byte, error) {
	end, err := s.lineEnd(0)
	if err != nil {
		return nil, err
	}
	line := withoutCR(s.unread[:end])
	s.skipLine(end)
	return line, nil
}

// need reads until n bytes are unread, or the file ends.
func (s *scanner) need(n int) error {
	for len(s.unread) < n && !s.eof {
		if err := s.readMore(); err != nil {
			return err
		}
	}
	return nil
}

// lineEnd returns the index in s.unread of the first line break at or after
// from, or else of the end of the file.
func (s *scanner) lineEnd(from int) (int, error) {
	for {
		end := len(s.unread)
		i := bytes.IndexByte(s.unread[from:], '\n')
		if i >= 0 {
			end = from + i
		}
		if len(withoutCR(s.unread[:end])) > s.limit {
			return 0, errTooLong
		}
		if i >= 0 || s.eof {
			return end, nil
		}
		if err := s.readMore(); err != nil {
			return 0, err
		}
		from = end
	}
}

func (s *scanner) readMore() error {
	have, want := len(s.unread), cmp.Or(s.readSize, defaultReadSize)
	if have+want > len(s.buffer) {
		// Doubling keeps the copying linear. It stops at the longest line, with its CR.
		doubled := min(2*have, s.limit+len("\r"))
		s.buffer = make([]byte, max(doubled, have)+want)
	}
	if have > 0 && &s.buffer[0] != &s.unread[0] {
		copy(s.buffer, s.unread)
	}
	n, err := s.from.Read(s.buffer[have : have+want])
	s.unread, s.bufferOffset = s.buffer[:have+n], s.offset
	if s.crEndsLines {
		crToLF(s.unread[have:])
	}
	s.eof = errors.Is(err, io.EOF)
	if s.eof {
		return nil
	}
	return err
}

func crToLF(text []byte) {
	for i, c := range text {
		if c == '\r' {
			text[i] = '\n'
		}
	}
}

func withoutCR(line []byte) []byte {
	if n := len(line) - 1; n >= 0 && line[n] == '\r' {
		return line[:n]
	}
	return line
}
