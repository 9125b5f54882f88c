package input

import (
	"testing"
)

func TestNumbersAreDividedWithoutGaps(t *testing.T) {
	for _, n := range []int64{0, 1, 6, 7, 1<<63 - 1} {
		var next int64
		for _, split := range Numbers(n, 3) {
			if split[0].Start != next || split.Size() > n/3+1 {
				t.Errorf("%d: got %v after %d", n, split, next)
			}
			next = split[0].End
		}
		if next != n {
			t.Errorf("%d: ends at %d", n, next)
		}
	}
}
