package master

import (
	"math"
	"slices"
	"testing"

	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func (s *scene) succeedCounting(n int64) {
	counters := &mapreducev1.Counters{Named: []*mapreducev1.Counter{{Group: "job", Name: "n", Value: n}}}
	s.call("a", &mapreducev1.Result{Attempt: s.tasks["a"].Attempt, Counters: counters})
}

func TestOnlyACountersFinalTotalMustFit(t *testing.T) {
	s := planned(t, 1, 2, 1, "a")
	s.succeedCounting(math.MinInt64)
	s.succeedCounting(-5)
	s.failWith("a", mapreducev1.FailureKind_FAILURE_KIND_BAD_MAP_OUTPUT)
	s.succeedCounting(math.MinInt64) // in place of the first
	s.succeedCounting(7)
	exact := func(c *bobbinv1.Counter) bool { return c.Name == "n" && c.Value == math.MinInt64+2 }
	s.expect(s.work.finished() && s.work.err == nil && slices.ContainsFunc(s.work.progress().Counters, exact), "the exact total")

	s = planned(t, 1, 2, 1, "a")
	s.succeedCounting(math.MaxInt64)
	s.succeedCounting(1)
	s.succeed("a")
	s.expectError(`the counter "n" does not fit`)
}
