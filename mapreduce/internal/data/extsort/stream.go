package extsort

import (
	"bytes"
	"encoding/binary"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/segment"
)

// A Stream is the records of several runs, in order.
type Stream struct {
	// Key and Value are the current record, until the next call of Next.
	Key, Value []byte

	merger   *Merger
	segments int
	runs     tournament
	started  bool // on the current segment
	total    [16]byte
	state    []byte
}

func (m *Merger) open(runs []Run, first, count int) (*Stream, error) {
	s := &Stream{merger: m, segments: count}
	for _, run := range runs {
		source, err := run.Open()
		if err != nil {
			s.Close()
			return nil, run.Blame(err)
		}
		reader := segment.NewReader(source, first, run.Widest)
		s.runs.cursors = append(s.runs.cursors, &cursor{Reader: reader, source: source, blame: run.Blame})
	}
	return s, nil
}

// Close closes the runs.
func (s *Stream) Close() {
	for _, c := range s.runs.cursors {
		_ = c.source.Close() // they were only read
	}
}

// Next moves to the next record. It reports false once at the end of each
// segment, and then goes on to the next.
func (s *Stream) Next() (bool, error) {
	combine := s.merger.Combine
	var err error
	if !s.started {
		err = s.runs.start()
	} else if combine == abi.NoCombiner {
		err = s.runs.advance()
	}
	least := s.runs.least()
	s.started = least != nil
	if err != nil || !s.started {
		return false, err
	}
	if combine == abi.NoCombiner {
		s.Key, s.Value = least.Key, least.Value
		return true, nil
	}

	// Combining reads past the key's last record, so it needs its own copy.
	s.Key = append(s.Key[:0], least.Key...)
	if combine == abi.Aggregated {
		return true, s.mergeStates(least.Value)
	}
	for total, carry := Combined(least.Value); ; {
		if err := s.runs.advance(); err != nil {
			return false, err
		}
		least = s.runs.least()
		if least == nil || !bytes.Equal(least.Key, s.Key) {
			s.Value = binary.BigEndian.AppendUint64(s.total[:0], total)
			if carry != 0 {
				s.Value = binary.BigEndian.AppendUint64(s.Value, uint64(carry))
			}
			return true, nil
		}
		value, valueCarry := Combined(least.Value)
		result, newCarry := combine.Combine(total, value)
		total, carry = result, carry+valueCarry+newCarry
	}
}

// Combined takes apart a value of a stream that has a combiner. The value is an
// encoded number, followed by the total of its carries unless that is zero: see
// [abi.Combiner.Combine].
func Combined(value []byte) (number uint64, carry int64) {
	if len(value) > 8 {
		carry = int64(prefixOf(value, 8))
	}
	return prefixOf(value, 0), carry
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
		sinceTick += abi.HeaderSize + len(s.Key) + len(s.Value)
		if sinceTick >= abi.BatchSize {
			sinceTick = 0
			s.merger.Tick()
		}
	}
	return nil
}
