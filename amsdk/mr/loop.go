package mr

import (
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Repeat applies the steps of round to start, then to their result, and so on, up to 1,000 times.
// It returns the result of the last round.
//
// The function round is called once, to connect the steps. Any dataset that they use and that
// does not depend on round's argument is computed once, and kept on the nodes. So a fixed input is read once.
func Repeat[T any](start Dataset[T], rounds int, round func(Dataset[T]) Dataset[T]) Dataset[T] {
	s := newStep(start.job, "Repeat")
	if rounds == 0 {
		return start
	}
	return loop(s, start, rounds, func(in Dataset[T]) (Dataset[T], Condition) { return round(in), Condition{} })
}

// Loop is [Repeat] until a condition holds, which round makes with [Until]. The job fails
// if it does not hold within maxRounds. To stop there instead, have the condition look at [Job.Round].
func Loop[T any](start Dataset[T], maxRounds int, round func(Dataset[T]) (next Dataset[T], end Condition)) Dataset[T] {
	s := newStep(start.job, "Loop")
	return loop(s, start, maxRounds, func(in Dataset[T]) (Dataset[T], Condition) {
		next, end := round(in)
		if end.unmet.job == nil {
			s.fail("the round of mr.Loop must return a condition from mr.Until: for a fixed count of rounds, use mr.Repeat")
		}
		return next, end
	})
}

// A Condition ends a [Loop].
type Condition struct{ unmet Dataset[struct{}] }

// Until returns the condition that holds is true of every record, which it also is if there are none.
func Until[T any](in Dataset[T], holds func(record T) bool) Condition {
	return Condition{then(newStep(in.job, "Until"), in, func(out *flow[struct{}]) func(T) {
		emit, unmet := out.emitter(), false
		return func(record T) {
			if !holds(record) && !unmet {
				unmet = true
				emit(struct{}{})
			}
		}
	})}
}

// Round returns the number of the running round, from 1. It is 0 in a step that does not depend on the dataset of a loop.
func (j *Job) Round() int { return j.task.wiring.Round }

func loop[T any](s step, start Dataset[T], rounds int, round func(Dataset[T]) (Dataset[T], Condition)) Dataset[T] {
	if rounds < 1 || rounds > abi.MaxRounds {
		s.fail("mr." + s.verb + " takes from 1 to 1,000 rounds")
	}
	c, problem := recordCodec[T](fieldRules{})
	if problem != "" {
		s.fail("mr." + s.verb + " " + problem)
	}
	kept := func(n abi.Node, in Dataset[T]) Dataset[T] {
		out := newDataset[T](s.add(n))
		writeRecords(out.flow.node, in, c)
		out.flow.start = func() { eachRecord(s.job.task, c, out.flow.emitter()) }
		return out
	}
	first := kept(abi.Node{Op: abi.LoopStart}, start)
	next, end := round(first)
	result := kept(abi.Node{Op: abi.LoopEnd, Start: first.flow.number, Rounds: rounds}, next)
	if end.unmet.job != nil {
		writeRecords(result.flow.node, end.unmet, pairCodec{})
	}
	return result
}
