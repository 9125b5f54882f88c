package locality

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
)

const path = "hdfs://warehouse/file"

func split(start, end int64) input.Split {
	return input.Split{{File: input.File{Path: path}, Start: start, End: end}}
}

func TestDistances(t *testing.T) {
	places := []amsdk.Place{
		{Node: "a", Rack: "r1", Host: "192.0.2.1"}, {Node: "b", Rack: "r1", Host: "192.0.2.1"},
		{Node: "c", Rack: "/r2", Host: "192.0.2.3"}, {Node: "d", Host: "D.dc.invalid"},
	}
	for want, replica := range map[[4]Distance]storage.Replica{
		{NodeLocal, RackLocal, OffRack, OffRack}: {Host: "A.dc.invalid", IP: "192.0.2.1"},
		{NodeLocal, NodeLocal, OffRack, OffRack}: {Host: "shared", IP: "192.0.2.1"},
		{OffRack, OffRack, OffRack, NodeLocal}:   {Host: "d.dc.invalid"},
		{RackLocal, RackLocal, OffRack, OffRack}: {Host: "no-node", Rack: "/r1"},
		{OffRack, OffRack, RackLocal, OffRack}:   {Host: "no-node", Rack: "/r2"},
		{OffRack, OffRack, OffRack, OffRack}:     {Host: "no-node", Rack: "/r3"},
	} {
		// The lesser part of the split is on c, which is too little to prefer c.
		blocks := Blocks{path: {
			{Start: 0, End: 100, Replicas: []storage.Replica{{Host: "c"}}},
			{Start: 100, End: 200, Replicas: []storage.Replica{replica}},
		}}
		m := NewMap(blocks, []input.Split{split(90, 200)}, places)
		for i, place := range places {
			if got := m.Distance(0, place.Node); got != want[i] {
				t.Errorf("%+v from node %s: got %v, want %v", replica, place.Node, got, want[i])
			}
		}
	}
}

func TestAlignedSplitsCoverTheFileAndKeepToBlocks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(1, 5000).Draw(t, "size")
		block := rapid.Int64Range(1, 500).Draw(t, "block")
		step := rapid.Int64Range(1, 600).Draw(t, "split")
		blocks := Blocks{}
		for at := int64(0); at < size; at += block {
			blocks[path] = append(blocks[path], storage.Block{Start: at, End: min(at+block, size)})
		}
		var splits []input.Split
		for at := int64(0); at < size; at += step {
			splits = append(splits, split(at, min(at+step, size)))
		}
		blocks.Align(splits)
		var at int64
		for i, s := range splits {
			p := s[0]
			if p.Start != at || p.End <= p.Start || p.End-p.Start > 2*step {
				t.Fatalf("after byte %d comes %+v", at, p)
			}
			at = p.End
			if step <= block && i < len(splits)-2 && p.Start/block != (p.End-1)/block {
				t.Fatalf("%+v reads two blocks", p)
			}
		}
		if at != size {
			t.Fatalf("the splits end at %d", at)
		}
	})
}

func TestFindAsksOnlyAboutRemoteData(t *testing.T) {
	var asked []string
	files := []input.File{{Path: "/local", Size: 1}, {Path: path + "-empty"}, {Path: path, Size: 1}}
	blocks, err := Find(files, func(p string) ([]storage.Block, error) {
		asked = append(asked, p)
		return []storage.Block{{End: 1}}, nil
	})
	if err != nil || len(blocks[path]) != 1 || !slices.Equal(asked, []string{path}) {
		t.Errorf("asked about %v, and got %v, %v", asked, blocks, err)
	}
}
