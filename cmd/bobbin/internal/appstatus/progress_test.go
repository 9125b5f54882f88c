package appstatus

import (
	"math"
	"testing"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestBarKeepsItsWidth(t *testing.T) {
	for stage, want := range map[*pb.StageProgress]string{
		{Total: 8, Done: 4, Running: 2}: "##> ",
		{}:                              "    ",
		{Total: 1, Done: math.MaxInt64, Running: 9}: "####",
		{Total: -1, Done: -5, Running: -5}:          "    ",
	} {
		if got := bar(stage, 4); got != want {
			t.Errorf("%v: %q, want %q", stage, got, want)
		}
	}
}
