package task

import (
	"slices"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

func TestOnlyAttemptsAtOneTaskShareASeed(t *testing.T) {
	seed := func(secret string, stage int, index int32, attempt uint64) [32]byte {
		return seedOf(&mapreducev1.Task{Secret: []byte(secret), Index: index, Attempt: attempt}, stage)
	}
	first := seed("secret", 1, 11, 1)
	if seed("secret", 1, 11, 2) != first {
		t.Error("a second attempt has another seed")
	}
	others := [][32]byte{seed("other", 1, 11, 1), seed("secret", 2, 11, 1), seed("secret", 1, 12, 1), seed("secret", 11, 1, 1)}
	if i := slices.Index(others, first); i >= 0 {
		t.Errorf("task %d of the others has the same seed", i)
	}
}

func TestStagesShareTheirNumbersOnlyIfOneRepeatsAnother(t *testing.T) {
	lines, named := abi.Source{Format: abi.Lines}, abi.Source{Format: abi.Lines, Input: "named"}
	plan := abi.Plan{Stages: []abi.Stage{
		{Source: lines, Sink: abi.Sink{Format: abi.Sample}, Repeats: true},
		{Source: lines},
		{Source: lines},
		{Source: named},
		{Source: named, Repeats: true},
	}}
	for stage, want := range []int{0, 1, 2, 3, 3} {
		if got := seedStage(plan, stage); got != want {
			t.Errorf("stage %d draws the numbers of stage %d, want %d", stage, got, want)
		}
	}
}
