package master

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// filesAndShuffle has a first stage that writes both files and a shuffle.
var filesAndShuffle = abi.Plan{Stages: []abi.Stage{
	{Name: "map", Source: abi.Source{Format: abi.Lines}, Sink: abi.Sink{Format: abi.TSV, Output: "all"}, More: []abi.Output{{}}},
	{Name: "reduce", Source: abi.Source{From: []int{1}}, Sink: abi.Sink{Format: abi.TSV}},
}}.Encode()

func mappedOnce(t *testing.T, reducers int) *scene {
	s := newScene(t, 1, reducers)
	s.join("a")
	s.call("a", &mapreducev1.Result{Attempt: s.tasks["a"].Attempt, Plan: filesAndShuffle})
	s.succeedWith(1)
	return s
}

func TestFilesOutliveAMapOutputThatNobodyNeeds(t *testing.T) {
	s := mappedOnce(t, 1)
	s.work.tracker.LoseNode("a")
	s.succeed("a") // the reducer had fetched it already
	s.expect(s.work.finished() && s.work.err == nil, "a finished job, without another map")
}

func TestAMapThatRunsAgainReplacesItsFilesAndItsReaders(t *testing.T) {
	s := mappedOnce(t, 2)
	s.succeed("a")
	s.failWith("a", mapreducev1.FailureKind_FAILURE_KIND_UNREACHABLE_NODE)
	again := s.tasks["a"].Destination
	s.succeedWith(2)
	s.expect(s.work.stages[firstStage].results[0].file == again, "the files of the second attempt")
	s.expect(s.work.progress().Stages[1].Done == 0, "both reducers to start over")
}

func TestExplainShowsEachOutput(t *testing.T) {
	var text strings.Builder
	if err := mappedOnce(t, 2).work.printPlan(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"writes  TSV to OUTPUT/all\n", "writes  a shuffle of 2", "the shuffle of stage 1 (output 2)\n"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &text)
		}
	}
}

func TestAnApplicationHasItsOwnSecretUnderAllItsMasters(t *testing.T) {
	secret := func(w *world) []byte {
		if err := w.complete(); err != nil {
			t.Fatal(err)
		}
		return slices.Clone(w.work.secret)
	}
	w := newWorld(t)
	first := secret(w)
	w.flush(100)
	w.nextMaster()
	if next, other := secret(w), secret(newWorld(t)); len(first) < 16 || !bytes.Equal(next, first) || bytes.Equal(other, first) {
		t.Errorf("the secret is %q, under the next master %q, and of another application %q", first, next, other)
	}
	s := mappedOnce(t, 1)
	s.expect(bytes.Equal(s.tasks["a"].Secret, s.work.secret), "a task to carry the secret")
}
