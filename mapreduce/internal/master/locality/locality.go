// Package locality relates a job's splits to the nodes and racks that hold
// their blocks. It starts no task and asks for no container.
package locality

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
)

// MaxFiles is how many files are located, the largest first. Each takes a request.
const MaxFiles = 10_000

// A Distance is how far a task runs from its input.
type Distance int

// The distances, nearest first.
const (
	NodeLocal Distance = iota
	RackLocal
	OffRack
)

func (d Distance) String() string { return [...]string{"node_local", "rack_local", "off_rack"}[d] }

// Blocks holds the blocks of files, in order, by path.
type Blocks map[string][]storage.Block

// Find asks where the remote files are. For a store without blocks, locate returns none.
func Find(files []input.File, locate func(path string) ([]storage.Block, error)) (Blocks, error) {
	var remote []input.File
	for _, f := range files {
		if f.Size > 0 && storage.IsURL(f.Path) {
			remote = append(remote, f)
		}
	}
	slices.SortStableFunc(remote, func(a, b input.File) int { return cmp.Compare(b.Size, a.Size) })
	found := make([][]storage.Block, min(len(remote), MaxFiles))
	var group errgroup.Group
	var failed atomic.Bool
	group.SetLimit(16)
	for i := 0; i < len(found) && !failed.Load(); i++ {
		group.Go(func() (err error) {
			found[i], err = locate(remote[i].Path)
			if err != nil {
				failed.Store(true)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	blocks := Blocks{}
	for i, list := range found {
		if len(list) > 0 {
			blocks[remote[i].Path] = list
		}
	}
	return blocks, nil
}

// from returns a file's blocks from the one that holds an offset.
func (b Blocks) from(path string, offset int64) []storage.Block {
	all := b[path]
	return all[sort.Search(len(all), func(i int) bool { return all[i].End > offset }):]
}

// Align moves the cut that is nearest to each edge of a block onto that edge,
// so that a split no larger than a block reads only one.
func (b Blocks) Align(splits []input.Split) {
	var moved int64 // how far the cut before this one went
	for i := 1; i < len(splits); i++ {
		previous := splits[i-1]
		before, after := &previous[len(previous)-1], &splits[i][0] // the pieces on each side of the cut
		start, cut := before.Start, after.Start
		if len(previous) == 1 {
			start -= moved // to where the piece started at first
		}
		moved = 0
		blocks := b.from(after.Path, cut)
		if before.Path != after.Path || before.End != cut || len(blocks) == 0 {
			continue
		}
		edge := blocks[0].Start
		if blocks[0].End-cut <= cut-edge {
			edge = blocks[0].End
		}
		// If the edge lies more than halfway into either piece, another cut is nearer to it.
		shift := edge - cut
		if -2*shift < cut-start && 2*shift <= after.End-cut {
			before.End, after.Start, moved = edge, edge, shift
		}
	}
}

// A Map knows where each split is best run. A nil Map has no preferences.
type Map struct {
	racks     map[string]string // by node
	preferred []amsdk.Placement // by split
}

// NewMap prefers, for each split, the nodes and racks that hold half of it or more.
func NewMap(blocks Blocks, splits []input.Split, places []amsdk.Place) *Map {
	m := &Map{racks: map[string]string{}}
	cluster := newIndex(places)
	for _, place := range places {
		m.racks[place.Node] = place.Rack
	}
	for _, split := range splits {
		onNode, inRack := map[string]int64{}, map[string]int64{}
		for _, piece := range split {
			for _, block := range blocks.from(piece.Path, piece.Start) {
				if block.Start >= piece.End {
					break
				}
				nodes, racks := cluster.holders(block)
				size := min(block.End, piece.End) - max(block.Start, piece.Start)
				for node := range nodes {
					onNode[node] += size
				}
				for rack := range racks {
					inRack[rack] += size
				}
			}
		}
		total := split.Size()
		m.preferred = append(m.preferred, amsdk.Placement{Nodes: holdingHalf(onNode, total), Racks: holdingHalf(inRack, total)})
	}
	return m
}

// holdingHalf returns the places that hold at least half of the total.
func holdingHalf(held map[string]int64, total int64) []string {
	maps.DeleteFunc(held, func(_ string, size int64) bool { return 2*size < total })
	return slices.Sorted(maps.Keys(held))
}

// Placement returns what to ask for to run a split.
func (m *Map) Placement(split int) amsdk.Placement {
	if m == nil {
		return amsdk.Placement{}
	}
	return m.preferred[split]
}

// Distance says how far a node is from a split.
func (m *Map) Distance(split int, node string) Distance {
	switch preferred := m.Placement(split); {
	case slices.Contains(preferred.Nodes, node):
		return NodeLocal
	case m != nil && slices.Contains(preferred.Racks, m.racks[node]):
		return RackLocal
	}
	return OffRack
}

// An index finds the cluster's nodes and racks by what HDFS calls them.
type index struct {
	byName, byHost map[string][]amsdk.Place
	racks          map[string]string
}

func newIndex(places []amsdk.Place) index {
	x := index{map[string][]amsdk.Place{}, map[string][]amsdk.Place{}, map[string]string{}}
	for _, place := range places {
		name, host := strings.ToLower(place.Node), strings.ToLower(place.Host)
		x.byName[name] = append(x.byName[name], place)
		x.byHost[host] = append(x.byHost[host], place)
		x.racks[strings.TrimPrefix(place.Rack, "/")] = place.Rack
	}
	return x
}

// holders returns the nodes and racks that have a copy of a block. It matches a
// replica by a node's name before it tries the address, which several nodes may share.
func (x index) holders(block storage.Block) (nodes, racks map[string]bool) {
	nodes, racks = map[string]bool{}, map[string]bool{}
	for _, replica := range block.Replicas {
		host := strings.ToLower(replica.Host)
		short, _, _ := strings.Cut(host, ".")
		var here []amsdk.Place
		for _, found := range [][]amsdk.Place{x.byName[host], x.byName[short], x.byHost[host], x.byHost[replica.IP]} {
			if here == nil {
				here = found
			}
		}
		for _, place := range here {
			nodes[place.Node], racks[place.Rack] = true, true
		}
		if rack, known := x.racks[strings.TrimPrefix(replica.Rack, "/")]; known {
			racks[rack] = true
		}
	}
	delete(racks, "")
	return nodes, racks
}
