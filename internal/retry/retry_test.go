package retry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestPausesDoubleUpToTheLongestAndVary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		longest := []time.Duration{0, time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second}
		seen := map[time.Duration]bool{}
		last := time.Now()
		for try := range (Backoff{First: time.Second, Longest: 5 * time.Second}).Tries(t.Context()) {
			pause, most := time.Since(last), longest[min(try, len(longest))-1]
			if pause < most/2 || pause > most {
				t.Errorf("try %d came after %v, want from %v to %v", try, pause, most/2, most)
			}
			seen[pause], last = true, time.Now()
			if try == 50 {
				break
			}
		}
		if len(seen) < 40 {
			t.Errorf("50 pauses had only %d lengths", len(seen))
		}
	})
}

func TestAnEndedContextStillGetsOneTry(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	tries := 0
	for range (Backoff{First: time.Hour, Longest: time.Hour}).Tries(ctx) {
		tries++
	}
	if tries != 1 {
		t.Errorf("got %d tries", tries)
	}
}
