package hashjoin

import (
	"encoding/binary"
	"errors"
	"iter"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A Batch is some records of one side.
type Batch struct {
	Records []byte
	// Borrowed says that they are from another task's partition. That task has a record of the other
	// side for each of their keys that has any, and so it is the one to say which have no match.
	Borrowed bool
}

// A Side yields the same batches each time. A batch is valid until the next.
type Side iter.Seq2[Batch, error]

// A Join pairs the records of two sides. It holds one side in a table, and passes
// the other by it. If the table fills up, it does that again with each further tableful.
type Join struct {
	Kind        abi.JoinKind
	Left, Right Side
	HoldLeft    bool
	HasNull     func(key []byte) bool // see [NullTest]
	Zero        []byte                // the right value for a left record without a match
	Memory      []byte                // for the table

	emit  func(batch []byte) error
	batch []byte
	found []uint32
	// seen has a bit for each left record that has had a match, if those are the ones that pass by more than one table.
	seen []uint64
}

// The marks of an entry.
const (
	borrowed = 1 << iota
	matched
)

// ErrTooLarge is the error for a record that does not fit in an empty table.
var ErrTooLarge = errors.New("a record of the join does not fit in a worker's memory for tables: raise --memory")

// Run calls emit with batches of results, each with the left value and then the right one. It stops at emit's first error.
func (j *Join) Run(emit func(batch []byte) error) error {
	j.emit = emit
	held := j.Right
	if j.HoldLeft {
		held = j.Left
	}
	table, isFirst := NewTable(j.Memory), true
	for b, err := range held {
		if err != nil {
			return err
		}
		var marks byte
		if b.Borrowed {
			marks = borrowed
		}
		for rest := b.Records; len(rest) > 0; {
			key, value, after, _ := abi.CutRecord(rest)
			switch {
			case j.HasNull(key) && !j.HoldLeft, table.add(key, value, marks):
				rest = after
			case table.count == 0:
				return ErrTooLarge
			default:
				if err := j.pass(table, isFirst, false); err != nil {
					return err
				}
				table, isFirst = NewTable(j.Memory), false
			}
		}
	}
	if err := j.pass(table, isFirst, true); err != nil || len(j.batch) == 0 {
		return err
	}
	return emit(j.batch)
}

// pass joins all of one side with a tableful of the other.
func (j *Join) pass(table *Table, isFirst, isLast bool) error {
	table.Index()
	if j.HoldLeft {
		return j.passRight(table)
	}
	position := -1
	return j.stream(j.Left, table, func(key, left []byte, entry uint32, isBorrowed bool) error {
		position++
		hadMatch := (!isFirst || !isLast) && j.note(position, entry != 0)
		switch {
		case j.Kind <= abi.LeftJoin && entry != 0:
			for ; entry != 0; entry = table.next(entry) {
				_, right := table.record(entry)
				if err := j.add(key, left, right); err != nil {
					return err
				}
			}
		case hadMatch:
		case entry != 0 && j.Kind == abi.SemiJoin, entry == 0 && isLast && !isBorrowed && yields(j.Kind, false):
			return j.add(key, left, j.Zero)
		}
		return nil
	})
}

// note records whether a left record has a match in this pass, and reports whether it had one before.
func (j *Join) note(position int, hasMatch bool) (hadMatch bool) {
	if j.Kind == abi.InnerJoin {
		return false
	}
	if position/64 == len(j.seen) {
		j.seen = append(j.seen, 0)
	}
	word, bit := &j.seen[position/64], uint64(1)<<(position%64)
	hadMatch = *word&bit != 0
	if hasMatch {
		*word |= bit
	}
	return hadMatch
}

func (j *Join) passRight(lefts *Table) error {
	err := j.stream(j.Right, lefts, func(key, right []byte, entry uint32, _ bool) error {
		onlyMarks := j.Kind >= abi.SemiJoin
		if entry == 0 || onlyMarks && lefts.memory[entry+marksAt]&matched != 0 || j.HasNull(key) {
			return nil
		}
		for ; entry != 0; entry = lefts.next(entry) {
			lefts.memory[entry+marksAt] |= matched
			if _, left := lefts.record(entry); !onlyMarks {
				if err := j.add(key, left, right); err != nil {
					return err
				}
			}
		}
		return nil
	})
	for entry := uint32(firstEntry); err == nil && j.Kind != abi.InnerJoin && int(entry) < lefts.used; entry = lefts.after(entry) {
		marks := lefts.memory[entry+marksAt]
		if marks == matched && j.Kind == abi.SemiJoin || marks == 0 && yields(j.Kind, false) {
			key, left := lefts.record(entry)
			err = j.add(key, left, j.Zero)
		}
	}
	return err
}

// stream calls each for every record of a side, with the first entry that has its key, or zero.
func (j *Join) stream(side Side, table *Table, each func(key, value []byte, entry uint32, isBorrowed bool) error) error {
	for b, err := range side {
		if err != nil {
			return err
		}
		j.found, _ = table.findAll(j.found[:0], b.Records)
		rest := b.Records
		for _, entry := range j.found {
			var key, value []byte
			key, value, rest, _ = abi.CutRecord(rest)
			if err := each(key, value, entry, b.Borrowed); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *Join) add(key, left, right []byte) (err error) {
	j.batch = binary.LittleEndian.AppendUint64(j.batch, uint64(len(key))|uint64(len(left)+len(right))<<32)
	j.batch = append(append(append(j.batch, key...), left...), right...)
	if len(j.batch) >= abi.BatchSize {
		err = j.emit(j.batch)
		j.batch = j.batch[:0]
	}
	return err
}
