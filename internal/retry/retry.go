// Package retry paces the tries of something that may work later. It does not know
// which errors deserve another try, or when to give up: the body of the loop does.
package retry

import (
	"context"
	"iter"
	"math/rand/v2"
	"time"
)

// A Backoff is a series of pauses that double from First until they reach Longest.
// Each is shortened at random by up to a half, so that callers who failed together
// do not come back together.
type Backoff struct{ First, Longest time.Duration }

// Tries counts from 1: at once, and then after each pause. It stops when ctx ends,
// but never before the first try.
func (b Backoff) Tries(ctx context.Context) iter.Seq[int] {
	return func(yield func(int) bool) {
		pause := b.First
		for try := 1; yield(try); try++ {
			select {
			case <-time.After(pause - rand.N(pause/2+1)):
			case <-ctx.Done():
				return
			}
			pause = min(2*pause, b.Longest)
		}
	}
}
