package task

import (
	"errors"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/hashjoin"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// openJoin returns the results of joining one partition of two sides.
func (s *session) openJoin(left, right abi.Output) (source, error) {
	given := s.task.Join
	memory, err := extsort.NewArena(int(given.Memory))
	if err != nil {
		return nil, err
	}
	join := &hashjoin.Join{
		Kind: s.stage.Source.Join, HoldLeft: given.HoldsLeft, Memory: memory.Bytes(),
		Left:    s.side(s.sourceSpan(), given.LeftOverloaded, given.RightOverloaded, given.HoldsLeft),
		Right:   s.side(given.Right, given.RightOverloaded, given.LeftOverloaded, !given.HoldsLeft),
		HasNull: hashjoin.NullTest(left.Key), Zero: hashjoin.ZeroOf(right.Value),
	}
	results := s.newBatchSource(left.Key, func(yield func([]byte, error) bool) {
		err := join.Run(func(batch []byte) error {
			if !yield(batch, nil) {
				return errStop
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStop) {
			yield(nil, err)
		}
	})
	return joinSource{results, memory}, nil
}

type joinSource struct {
	*batchSource
	memory *extsort.Arena
}

func (j joinSource) Close() {
	j.batchSource.Close()
	_ = j.memory.Close() // fails only for what is not mapped
}

// side yields the task's records of one side. It is given the partitions that are overloaded on this side and on the other.
//
// Where the other side has spread a partition's records among all tasks, each task needs all of this side's
// records with the keys of that partition. Where both sides have, that falls to the smaller one, which is held.
func (s *session) side(span *mapreducev1.Span, overloaded, others []int32, isHeld bool) hashjoin.Side {
	own := int(s.task.Index)
	isShared, isScattered := make([]bool, s.task.Partitions), false
	for _, p := range others {
		both := slices.Contains(overloaded, p)
		isShared[p], isScattered = isHeld || !both, isScattered || isHeld && both
	}
	sharesAny := slices.Contains(isShared, true)
	return func(yield func(hashjoin.Batch, error) bool) {
		var mine, borrowed []byte
		for p := range isShared {
			if p != own && !isShared[p] && !isScattered {
				continue
			}
			for records, err := range s.readBatches(span, p, 1) {
				if sharesAny {
					mine, borrowed = pickRecords(mine[:0], borrowed[:0], records, isShared, own, p == own)
					records = mine
				}
				if !yield(hashjoin.Batch{Records: records}, err) || !yield(hashjoin.Batch{Records: borrowed, Borrowed: true}, nil) {
					return
				}
			}
		}
	}
}

// pickRecords appends the records that a task joins. Those with the keys of a shared partition are for
// every task, wherever they were written. Any other is for the task whose partition it was written to.
func pickRecords(mine, borrowed, records []byte, isShared []bool, task int, writtenToTask bool) (_, _ []byte) {
	for len(records) > 0 {
		key, value, rest, _ := abi.CutRecord(records)
		switch home := int(extsort.PartitionOf(key, len(isShared))); {
		case isShared[home] && home != task:
			borrowed = abi.AppendRecord(borrowed, key, value)
		case isShared[home] || writtenToTask:
			mine = abi.AppendRecord(mine, key, value)
		}
		records = rest
	}
	return mine, borrowed
}
