package master

import (
	"context"
	"log/slog"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/storage/relay"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/locality"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// nearby keeps a job's maps near the blocks that they read. The zero value is
// that of an input without blocks, and has no preferences.
type nearby struct {
	blocks locality.Blocks
	places []amsdk.Place
	homes  *locality.Map
	asked  int // splits that a worker has been asked for, in turn
	ran    [locality.OffRack + 1]int64
}

// findNearby cannot fail: a job is only slower without locality.
func findNearby(ctx context.Context, link *amsdk.Master, fsys relay.Client, files []input.File) (n nearby) {
	var err error
	n.blocks, err = locality.Find(files, fsys.Blocks)
	if len(n.blocks) > 0 {
		n.places, err = link.Places(ctx)
	}
	if err != nil {
		slog.Warn("maps will run anywhere, since the input's blocks cannot be found", "error", err)
		return nearby{}
	}
	return n
}

// placeSplits fits the splits to the blocks, before any of them has run.
func (w *work) placeSplits() {
	if n := &w.nearby; len(n.blocks) > 0 {
		n.blocks.Align(w.splits)
		n.homes = locality.NewMap(n.blocks, w.splits, n.places)
	}
}

// preferNearby has nodes start the tasks of a stage of files that are nearest to them.
func (w *work) preferNearby(stage int) {
	if homes, first := w.nearby.homes, w.stages[stage].firstSplit; homes != nil {
		w.tracker.Prefer(stage, func(index int, node string) int { return int(homes.Distance(first+index, node)) })
	}
}

// placement says where one more worker would be of most use.
func (w *work) placement() amsdk.Placement {
	if w.nearby.homes == nil {
		return amsdk.Placement{}
	}
	w.nearby.asked++
	if !w.planned() {
		return w.nearby.homes.Placement((w.nearby.asked - 1) % len(w.splits))
	}
	for i, s := range w.stages {
		if index, ok := w.tracker.Waiting(i, w.nearby.asked-1); ok && s.Source.Format.IsFiles() {
			return w.nearby.homes.Placement(s.firstSplit + index)
		}
	}
	return amsdk.Placement{}
}

func (n *nearby) started(split int, node string) { n.ran[n.homes.Distance(split, node)]++ }

// counters say how many attempts at maps ran how far from their input.
func (n *nearby) counters() (all []*bobbinv1.Counter) {
	if n.homes == nil {
		return nil
	}
	for distance, count := range n.ran {
		all = append(all, &bobbinv1.Counter{Group: "locality", Name: locality.Distance(distance).String(), Value: count})
	}
	return all
}
