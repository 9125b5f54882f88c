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
	blocks    locality.Blocks
	places    []amsdk.Place
	preferred *locality.Map
	asked     int                         // workers asked for so far; each is placed near the next split in turn
	ran       [locality.OffRack + 1]int64 // attempts, by their distance
}

// findNearby only logs an error, since a job without locality is slower but still right.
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

// placeSplits fits the splits from the given one on to the blocks, before any of them has run.
func (w *work) placeSplits(first int) {
	if n := &w.nearby; len(n.blocks) > 0 {
		n.blocks.Align(w.splits[first:])
		n.preferred = locality.NewMap(n.blocks, w.splits, n.places)
	}
}

// preferNearby has nodes start the tasks of a stage of files that are nearest to them.
func (w *work) preferNearby(stage int) {
	preferred, first := w.nearby.preferred, w.stages[stage].firstSplit
	if preferred != nil {
		w.tracker.Prefer(stage, func(index int, node string) int { return int(preferred.Distance(first+index, node)) })
	}
}

// placement says where one more worker would be of most use.
func (w *work) placement() amsdk.Placement {
	if w.nearby.preferred == nil {
		return amsdk.Placement{}
	}
	w.nearby.asked++
	if !w.planned() {
		return w.nearby.preferred.Placement((w.nearby.asked - 1) % len(w.splits))
	}
	for i, s := range w.stages {
		if index, ok := w.tracker.Waiting(i, w.nearby.asked-1); ok && s.Source.Format.IsFiles() {
			return w.nearby.preferred.Placement(s.firstSplit + index)
		}
	}
	return amsdk.Placement{}
}

func (n *nearby) started(split int, node string) { n.ran[n.preferred.Distance(split, node)]++ }

// counters say how many attempts at maps ran how far from their input.
func (n *nearby) counters() (all []*bobbinv1.Counter) {
	if n.preferred == nil {
		return nil
	}
	for distance, count := range n.ran {
		all = append(all, &bobbinv1.Counter{Group: "locality", Name: locality.Distance(distance).String(), Value: count})
	}
	return all
}
