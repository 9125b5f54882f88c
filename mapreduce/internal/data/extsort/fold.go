package extsort

import (
	"bytes"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A Folder combines a key's values into a state. States take the place of the values in all that a sorter writes.
type Folder interface {
	// Start appends the state of one value.
	Start(dst, value []byte) ([]byte, error)
	// Fold adds a value to a state in place. It reports false if the value needs a state of its own.
	Fold(state, value []byte) (bool, error)
	// Merge returns the state of both. It may change the first.
	Merge(state, other []byte) ([]byte, error)
}

// fold is Add for a sorter with a folder. As in addShort, it starts the loads for a group of records first.
func (s *Sorter) fold(batch []byte) error {
	var group [lookahead]probe
	var keys, values [lookahead][]byte
	for len(batch) > 0 {
		n := 0
		for ; n < lookahead && len(batch) > 0; n++ {
			var ok bool
			if keys[n], values[n], batch, ok = abi.CutRecord(batch); !ok {
				return ErrMalformed
			}
			group[n].hash = s.table.hash(keys[n])
		}
		s.table.warm(group[:n])
		for i := range n {
			if err := s.foldOne(group[i].hash, keys[i], values[i]); err != nil {
				return err
			}
		}
		s.Records += int64(n)
	}
	return nil
}

func (s *Sorter) foldOne(hash uint32, key, value []byte) (err error) {
	if found := s.table.find(hash, key); found.hash != 0 {
		_, state := s.buffer.record(found.offset)
		if done, err := s.merger.Folder.Fold(state, value); err != nil {
			return RecordError{err}
		} else if done {
			return nil
		}
	}
	if s.state, err = s.merger.Folder.Start(s.state[:0], value); err != nil {
		return RecordError{err}
	}
	if len(key)+len(s.state) <= s.maxRecord && s.table.addHashed(hash, key, s.state) {
		return nil
	}
	return s.add(key, s.state)
}

// mergeStates makes the stream's value the state of all records with its key, the first of which is in hand.
func (s *Stream) mergeStates(first []byte) (err error) {
	s.state = append(s.state[:0], first...)
	for {
		if err := s.runs.advance(); err != nil {
			return err
		}
		next := s.runs.least()
		if next == nil || !bytes.Equal(next.Key, s.Key) {
			s.Value = s.state
			return nil
		}
		if s.state, err = s.merger.Folder.Merge(s.state, next.Value); err != nil {
			return RecordError{err}
		}
	}
}
