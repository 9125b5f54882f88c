package master

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

const hostFault = mapreducev1.FailureKind_FAILURE_KIND_UNSPECIFIED

// planned returns a scene on a cluster of some nodes, in which each worker has a map.
func planned(t *testing.T, nodes, maps, reducers int, workers ...string) *scene {
	s := newScene(t, maps, reducers)
	s.work.tracker.SetNodes(nodes)
	s.share = len(workers) + 10
	s.join(workers...)
	s.succeed(workers[0])
	return s
}

func (s *scene) runs(id string, stage, index int32) bool {
	return s.tasks[id] != nil && s.tasks[id].Stage == stage && s.tasks[id].Index == index
}

func (s *scene) succeedWith(digest uint64) {
	s.call("a", &mapreducev1.Result{Attempt: s.tasks["a"].Attempt, Digest: digest})
}

func TestARetryWaitsAWhileForAnotherNode(t *testing.T) {
	s := planned(t, 3, 1, 1, "a")
	s.failWith("a", hostFault)
	s.expect(s.tasks["a"] == nil && s.wanted == 1 && slices.Equal(s.avoided, []string{"a"}), "an ask for another node")
	s.join("b")
	s.expect(s.runs("b", 0, 0) && s.avoided == nil, "the retry on b")

	s.failWith("b", hostFault)
	s.pass(linger)
	s.expect(slices.Equal(s.avoided, []string{"a", "b"}) && len(s.workers) == 0, "both nodes to be avoided")
	s.pass(s.wake.Sub(s.now))
	s.granted("a2", "a")
	s.call("a2", nil)
	s.expect(s.runs("a2", 0, 0), "the retry to settle for a")
}

func TestABadNodeIsBlacklistedUnlessItIsAThirdOfTheCluster(t *testing.T) {
	for nodes, blacklisted := range map[int]bool{3: false, 4: true} {
		s := planned(t, nodes, 9, 1, "bad", "good")
		for range 3 {
			s.failWith("bad", hostFault)
			s.succeed("good")
		}
		left, avoided := slices.Contains(s.exited, "bad"), slices.Contains(s.avoided, "bad")
		s.expect(left == blacklisted && avoided == blacklisted, fmt.Sprint("blacklisting to be ", blacklisted))
	}
}

func TestABlacklistThatStopsAllWorkIsDropped(t *testing.T) {
	s := planned(t, 10, 9, 1, "only")
	for range 3 {
		s.failWith("only", hostFault)
	}
	s.pass(30 * time.Second)
	s.expect(slices.Equal(s.avoided, []string{"only"}), "a blacklist")
	s.pass(s.wake.Sub(s.now))
	s.expect(len(s.avoided) == 0 && s.now.Unix() == 60, "an empty blacklist after a minute")
}

func TestAStragglerGetsOneCopyAndOneOfThemCommits(t *testing.T) {
	for winner, loser := range map[string]string{"slow": "copy", "copy": "slow"} {
		s := planned(t, 3, 2, 2, "quick", "slow")
		s.succeed("quick", "slow")
		s.succeed("quick")
		for s.wanted == 0 {
			s.pass(s.wake.Sub(s.now))
		}
		s.expect(s.now.Unix() == 5 && slices.Equal(s.avoided, []string{"slow"}), "an ask for another node, after five seconds")
		s.join("copy")
		s.pass(time.Minute)
		s.expect(s.runs("copy", 1, s.tasks["slow"].Index) && s.wanted == 0, "one copy")
		kept, dropped := s.tasks[winner].Destination, s.tasks[loser].Destination
		s.succeed(winner, loser)
		names := s.work.winners()
		s.expect(len(names) == 2 && slices.Contains(names, kept) && !slices.Contains(names, dropped), "the first to finish to count")
		s.expect(s.work.finished() && slices.Equal(s.released, []string{loser}), "the other to be stopped")
		s.expect(s.work.progress().Stages[1].Failed == 0, "nobody to be blamed")
	}
}

func TestOnlyATenthOfTasksAndNoneThatIsNearlyDoneAreCopied(t *testing.T) {
	var workers []string
	for i := range 31 {
		workers = append(workers, fmt.Sprint(i))
	}
	s := planned(t, 40, 31, 1, workers...)
	s.pass(10 * time.Second)
	s.succeed("0")
	s.pass(linger)
	s.pass(15 * time.Second)
	s.expect(s.wanted == 3, "three copies of thirty")
	for _, id := range workers[2:] {
		s.advanced(id, &mapreducev1.ReportProgressRequest{Attempt: s.tasks[id].Attempt, Fraction: 0.9})
	}
	s.pass(0)
	s.expect(s.wanted == 1, "a copy of the one that is far from done")
}

func TestAReducerThatIsStuckOnALostNodeYieldsToItsMaps(t *testing.T) {
	s := planned(t, 1, 4, 3, "lost", "stuck", "busy")
	s.succeed("lost", "stuck", "busy", "lost")
	s.work.tracker.LoseNode("lost")
	s.ended("lost", tracker.Interrupted, "")
	for range 3 {
		s.advanced("busy", &mapreducev1.ReportProgressRequest{Attempt: s.tasks["busy"].Attempt})
		s.pass(time.Second)
	}
	s.expect(slices.Equal(s.released, []string{"stuck"}) && s.wanted == 2, "room for both maps, from the reducer that stands still")
	s.join("new")
	s.succeed("new", "new", "new", "new", "busy")
	progress := s.work.progress()
	s.expect(s.work.finished() && progress.Stages[0].Failed+progress.Stages[1].Failed == 0, "a finished job, with nobody blamed")
}

func TestReadersStartOverOnlyIfAMapComesOutDifferently(t *testing.T) {
	for digest, done := range map[uint64]int64{1: 1, 2: 0} {
		s := planned(t, 1, 1, 2, "a")
		s.succeedWith(1)
		s.succeed("a")
		s.failWith("a", mapreducev1.FailureKind_FAILURE_KIND_UNREACHABLE_NODE)
		s.succeedWith(digest)
		s.expect(s.work.progress().Stages[1].Done == done, fmt.Sprint(done, " reducers to stay done"))
	}
}

func TestANodeThatNeverServesItsOutputsEndsTheJob(t *testing.T) {
	s := planned(t, 1, 1, 1, "a")
	for range 10 {
		s.succeed("a")
		s.failWith("a", mapreducev1.FailureKind_FAILURE_KIND_UNREACHABLE_NODE)
	}
	s.expectError("failed 10 times: it broke")
}

func TestAnAttemptThatWritesAndDiesBeforeItReportsDoesNotCount(t *testing.T) {
	s := planned(t, 1, 1, 1, "a")
	s.succeed("a")
	s.ended("a", tracker.Failed, "killed")
	s.join("b")
	retry := s.tasks["b"].Destination
	s.succeed("b")
	s.expect(slices.Equal(s.work.winners(), []string{retry}) && retry != s.tasks["a"].Destination, "only the retry's files")
}
