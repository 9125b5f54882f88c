package extsort

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/mapreduce/segment"
)

// A Stream is the records of several runs, in order.
type Stream struct {
	// Key and Value are the current record, until the next call of Next.
	Key, Value []byte

	merger   *Merger
	segments int
	cursors  []*cursor
	// heap holds the cursors that have a record in the current segment, the
	// least first. It is empty between segments.
	heap    []*cursor
	started bool // on the current segment
	total   [8]byte
}

type cursor struct {
	*segment.Reader
	prefix uint64 // of Key
	source io.Closer
	blame  func(error) error
}

func (m *Merger) open(runs []Run, first, count int) (*Stream, error) {
	s := &Stream{merger: m, segments: count}
	for _, run := range runs {
		source, err := run.Open()
		if err != nil {
			s.Close()
			return nil, run.Blame(err)
		}
		s.cursors = append(s.cursors, &cursor{Reader: segment.NewReader(source, first, run.Widest), source: source, blame: run.Blame})
	}
	return s, nil
}

// Close closes the runs.
func (s *Stream) Close() {
	for _, c := range s.cursors {
		_ = c.source.Close() // they were only read
	}
}

// Next moves to the next record. It reports false once at the end of each
// segment, and then goes on to the next.
func (s *Stream) Next() (bool, error) {
	combine := s.merger.Combine
	var err error
	if !s.started {
		err = s.startSegment()
	} else if combine == abi.NoCombiner {
		err = s.advance()
	}
	if s.started = len(s.heap) > 0; err != nil || !s.started {
		return false, err
	}
	least := s.heap[0]
	if combine == abi.NoCombiner {
		s.Key, s.Value = least.Key, least.Value
		return true, nil
	}

	// Combining reads past the key's last record, so it needs its own copy.
	s.Key = append(s.Key[:0], least.Key...)
	for prefix, total := least.prefix, prefixOf(least.Value, 0); ; {
		if err := s.advance(); err != nil {
			return false, err
		}
		if len(s.heap) == 0 || s.heap[0].prefix != prefix || !bytes.Equal(s.heap[0].Key, s.Key) {
			s.Value = binary.BigEndian.AppendUint64(s.total[:0], total)
			return true, nil
		}
		total = combine.Combine(total, prefixOf(s.heap[0].Value, 0))
	}
}

func (s *Stream) startSegment() error {
	for _, c := range s.cursors {
		if ok, err := c.next(); err != nil {
			return err
		} else if ok {
			s.heap = append(s.heap, c)
		}
	}
	for i := len(s.heap)/2 - 1; i >= 0; i-- {
		s.sink(i)
	}
	return nil
}

// advance drops the least record.
func (s *Stream) advance() error {
	ok, err := s.heap[0].next()
	if !ok {
		last := len(s.heap) - 1
		s.heap[0] = s.heap[last]
		s.heap = s.heap[:last]
	}
	s.sink(0)
	return err
}

func (s *Stream) sink(i int) {
	for heap := s.heap; 2*i+1 < len(heap); {
		child := 2*i + 1
		if child+1 < len(heap) && heap[child+1].less(heap[child]) {
			child++
		}
		if !heap[child].less(heap[i]) {
			return
		}
		heap[i], heap[child], i = heap[child], heap[i], child
	}
}

func (c *cursor) next() (bool, error) {
	ok, err := c.Next()
	if err != nil {
		return false, c.blame(err)
	}
	c.prefix = prefixOf(c.Key, 0)
	return ok, nil
}

func (c *cursor) less(other *cursor) bool {
	if c.prefix != other.prefix {
		return c.prefix < other.prefix
	}
	if order := bytes.Compare(c.Key, other.Key); order != 0 {
		return order < 0
	}
	return bytes.Compare(c.Value, other.Value) < 0
}

// copyTo writes all of the stream's segments.
func (s *Stream) copyTo(w *segment.Writer) error {
	sinceTick := 0
	for ended := 0; ended < s.segments; {
		ok, err := s.Next()
		if ok {
			err = w.Add(s.Key, s.Value)
		} else {
			w.EndSegment()
			ended++
		}
		if err != nil {
			return err
		}
		if sinceTick += abi.HeaderSize + len(s.Key) + len(s.Value); sinceTick >= abi.BatchSize {
			sinceTick = 0
			s.merger.Tick()
		}
	}
	return nil
}
