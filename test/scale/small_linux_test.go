//go:build slow

package scale

import (
	"testing"

	"github.com/bobbin-run/bobbin/test/e2e"
)

// These tests run the two benchmarks at a small size.

func TestManagerServesSimulatedNodes(t *testing.T) {
	t.Parallel()
	r := newTrial(t, 50, 10)
	r.measure(20, func() error {
		_, err := r.Pace(20, 200, 0)
		return err
	})
	r.measure(100, func() error { return r.Saturate(100) })

	r.Admin.Must("admin", "node", "decommission", "node-7", "--grace", "0s")
	// The first to notice may be another node, which runs a task of a master that was there.
	if r.Idle(e2e.Patience) == nil {
		t.Error("the simulator did not notice that a node was given up")
	}
}

func TestJobsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	t.Log("\n" + newSoak(t, 10).run(2, 20))
}
