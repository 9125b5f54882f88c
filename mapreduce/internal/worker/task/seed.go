package task

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// seedOf returns the seed of a task's random numbers. Nobody can predict it
// without the application's secret. It is the same in every attempt, so that a
// map that runs again usually writes the same, and its readers need not start over.
func seedOf(t *mapreducev1.Task, stage int) [32]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%x %d %d", t.Secret, stage, t.Index))
}

// seedStage returns the stage whose random numbers stage i draws. That is i
// itself, unless the plan has several stages run the same steps on one source.
// Those must agree, so they all draw the numbers of the first.
func seedStage(plan abi.Plan, i int) int {
	own := plan.Stages[i].Source
	sameSource := func(s abi.Stage) bool {
		other := s.Source
		return other.Format == own.Format && other.Input == own.Input && other.Size == own.Size && slices.Equal(other.From, own.From)
	}
	repeats := func(s abi.Stage) bool { return s.Repeats && s.Sink.Format != abi.Sample && sameSource(s) }
	if slices.ContainsFunc(plan.Stages, repeats) {
		return slices.IndexFunc(plan.Stages, sameSource)
	}
	return i
}
