package master

import (
	"slices"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/locality"
)

func TestMapsPreferTheirNodeThenTheirRack(t *testing.T) {
	s := newScene(t, 4, 1)
	var blocks []storage.Block
	for i, host := range []string{"far", "b", "b", "a"} {
		blocks = append(blocks, storage.Block{Start: int64(100 * i), End: int64(100*i + 100), Replicas: []storage.Replica{{Host: host}}})
	}
	s.work.nearby = nearby{
		blocks: locality.Blocks{"/in": blocks},
		places: []amsdk.Place{{Node: "a", Rack: "one"}, {Node: "b", Rack: "one"}, {Node: "far", Rack: "two"}},
	}
	s.work.placeSplits(0)
	for _, node := range []string{"far", "b", "b", "a"} {
		s.expect(slices.Equal(s.work.placement().Nodes, []string{node}), "an ask for each split's node")
	}

	s.join("a")
	for _, split := range []int32{3, 1, 2, 0} {
		s.succeed("a")
		s.expect(s.tasks["a"].Index == split, "the nearest split that waits")
	}
	s.expect(s.work.nearby.ran == [...]int64{1, 2, 1}, "one map on its node, two in their rack and one elsewhere")
	s.expect(s.work.placement().Nodes == nil, "no preference for reducers")
}
