package master

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/hashjoin"
	"github.com/bobbin-run/bobbin/internal/resource"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// cheapTable is a size that is worth sending to every worker, however few records it is joined with.
const cheapTable = int64(16 * resource.MiB)

func tableSize(outputs []*output) int64 {
	total := totalOf(outputs)
	return hashjoin.Size(total.records, total.bytes)
}

// describeTables chooses the sides of joins that an attempt holds whole, and divides its memory for tables.
//
// Side inputs come first, since a stage cannot run without them. The sides of joins follow from the smallest
// up, for as long as they fit and are cheaper to send to every worker than the stage's own records are to shuffle.
func (w *work) describeTables(a *assignment) {
	s, t := &w.stages[a.Stage], a.task
	order, sizes := make([]int, len(s.tables)), make([]int64, len(s.tables))
	for i := range s.tables {
		order[i], sizes[i] = i, tableSize(s.tables[i])
		t.Tables = append(t.Tables, &mapreducev1.TaskTable{})
	}
	slices.SortStableFunc(order, func(i, j int) int {
		return cmp.Or(compareBools(s.Tables[i].Optional, s.Tables[j].Optional), cmp.Compare(sizes[i], sizes[j]))
	})
	free, forJoin := w.tableMemory, int64(0)
	if s.Source.Format == abi.Joined {
		forJoin = free / 2
	}
	const expansion = 4 // a guess at what a stage emits for each byte that it reads, at most
	worthwhile := max(expansion*w.inputBytes(s)/int64(min(len(s.results), w.workers)), cheapTable)
	for _, i := range order {
		if s.Tables[i].Optional && sizes[i] > min(free-forJoin, worthwhile) {
			continue
		}
		free -= sizes[i]
		from := s.tables[i]
		t.Tables[i] = &mapreducev1.TaskTable{
			MapOutputs: w.addMapOutputs(a, from), Partitions: int32(from[0].partitions), Memory: sizes[i],
			Lasts: s.round > 0 && w.stages[from[0].stage].round == 0,
		}
	}
	if s.Source.Format == abi.Joined {
		w.describeJoin(a, max(free, forJoin/2))
	}
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func (w *work) inputBytes(s *stage) int64 {
	total := totalOf(slices.Concat(s.from, s.right)).bytes
	for _, split := range s.splits {
		total += split.Size()
	}
	return total
}

// describeJoin has a task that joins partitions hold the smaller side.
func (w *work) describeJoin(a *assignment, memory int64) {
	s := &w.stages[a.Stage]
	left, right := tableSize(s.from), tableSize(s.right)
	a.task.Join = &mapreducev1.TaskJoin{
		Right: w.addMapOutputs(a, s.right), HoldsLeft: left < right, Memory: min(memory, left, right),
		LeftOverloaded: w.overloadedOf(s.from), RightOverloaded: w.overloadedOf(s.right),
	}
}

func (w *work) overloadedOf(side []*output) (partitions []int32) {
	for _, o := range side {
		partitions = append(partitions, w.mapOutputsOf(o).overloaded...)
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

// checkSideInputs fails as soon as those of a stage outgrow a worker, after a task of a stage that writes one has succeeded.
func (w *work) checkSideInputs(writer *stage) error {
	if !slices.ContainsFunc(writer.outputs, func(o *output) bool { return o.Sink.Single }) {
		return nil
	}
	for i := range w.stages {
		s, size := &w.stages[i], int64(0)
		for j, t := range s.Tables {
			if !t.Optional {
				size += tableSize(s.tables[j])
			}
		}
		if size > w.tableMemory {
			return fmt.Errorf("the side inputs of stage %s take at least %v, and a worker has %v for them: raise --memory, or use a join",
				s.name, resource.Bytes(size), resource.Bytes(w.tableMemory))
		}
	}
	return nil
}
