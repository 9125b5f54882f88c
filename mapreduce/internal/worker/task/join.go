package task

import (
	"errors"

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
		Left: s.side(s.sourceSpan(), right.Sink.Spreads), Right: s.side(given.Right, left.Sink.Spreads),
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

// side yields the task's partition of one side. If the other side spreads its
// frequent keys, it also borrows the partitions that those come from.
func (s *session) side(span *mapreducev1.Span, borrows bool) hashjoin.Side {
	partitions := []int32{s.task.Index}
	for _, p := range s.task.Join.Overloaded {
		if borrows && p != s.task.Index {
			partitions = append(partitions, p)
		}
	}
	return func(yield func(hashjoin.Batch, error) bool) {
		for _, p := range partitions {
			for records, err := range s.readBatches(span, int(p), 1) {
				if !yield(hashjoin.Batch{Records: records, Borrowed: p != s.task.Index}, err) {
					return
				}
			}
		}
	}
}
