package ui

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	heatLevels = 5
	// Beyond maxLabelledTiles, tiles are too small for text. Beyond maxTiles, a search must narrow the map.
	maxLabelledTiles = 48
	maxTiles         = 5000
)

type nodesPage struct {
	Racks    []rack
	Labelled bool
	Unmapped int
	Nodes    []*pb.NodeReport
	Pager    pager
}

type rack struct {
	Name  string
	Tiles []tile
}

// A tile is a node on the heat map.
type tile struct {
	Name  string
	Class string // its heat, or why it has none
	Text  string
}

func troubled(node *pb.NodeReport) bool {
	return node.State == pb.NodeState_NODE_STATE_UNHEALTHY || node.State == pb.NodeState_NODE_STATE_LOST
}

// compareNames puts node-2 before node-10.
func compareNames(a, b string) int {
	for a != "" && b != "" {
		x, y := leadingPart(a), leadingPart(b)
		if isDigit(x[0]) && isDigit(y[0]) && len(x) != len(y) {
			return cmp.Compare(len(x), len(y))
		} else if x != y {
			return cmp.Compare(x, y)
		}
		a, b = a[len(x):], b[len(y):]
	}
	return cmp.Compare(a, b)
}

// leadingPart is the number that a name starts with, or else its first byte.
func leadingPart(name string) string {
	return name[:max(1, len(name)-len(strings.TrimLeft(name, "0123456789")))]
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func newTile(node *pb.NodeReport, by measure, used bool) tile {
	switch {
	case troubled(node):
		return tile{node.Name, "troubled", word(node.State)}
	case node.State != pb.NodeState_NODE_STATE_RUNNING:
		return tile{node.Name, "absent", word(node.State)}
	}
	part, whole := by.Of(node.Allocated), by.Of(node.Capacity)
	if used {
		part = by.Of(node.Used)
	}
	return tile{node.Name, fmt.Sprint("heat-", math.Ceil(heatLevels*fraction(part, whole))), percent(part, whole)}
}

func (v *visit) nodes() error {
	listed, err := v.cluster.ListNodes(v.ctx, &pb.ListNodesRequest{})
	if err != nil {
		return err
	}
	query := v.r.URL.Query()
	terms := strings.Fields(strings.ToLower(query.Get("q")))
	nodes := slices.DeleteFunc(listed.Nodes, func(n *pb.NodeReport) bool {
		text := strings.ToLower(strings.Join([]string{n.Name, n.Rack, n.Label, n.Isolation}, " "))
		misses := func(term string) bool { return !strings.Contains(text, term) && term != health(n) }
		return slices.ContainsFunc(terms, misses)
	})
	slices.SortFunc(nodes, func(a, b *pb.NodeReport) int { return compareNames(a.Name, b.Name) })

	page := nodesPage{Labelled: len(nodes) <= maxLabelledTiles, Unmapped: max(0, len(nodes)-maxTiles)}
	racks, by := map[string][]tile{}, v.measure(measuresOf(nil))
	var first, rest []*pb.NodeReport
	for i, node := range nodes {
		if i < maxTiles {
			racks[node.Rack] = append(racks[node.Rack], newTile(node, by, query.Get("heat") == "used"))
		}
		if troubled(node) {
			first = append(first, node)
		} else {
			rest = append(rest, node)
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(racks), compareNames) {
		page.Racks = append(page.Racks, rack{name, racks[name]})
	}
	if page.Nodes, err = paged(v, append(first, rest...), &page.Pager); err != nil {
		return err
	}
	return v.show("nodes", "Nodes", page)
}

type nodePage struct {
	Node       *pb.NodeReport
	Containers []*pb.NodeContainer
	Hidden     int // containers that the user may not view
	Pager      pager
}

func (v *visit) node() error {
	found, err := v.cluster.GetNode(v.ctx, &pb.GetNodeRequest{Name: v.path("node")})
	if err != nil {
		return err
	}
	page := nodePage{Node: found.Node, Hidden: max(0, int(found.Node.Containers)-len(found.Containers))}
	if page.Containers, err = paged(v, found.Containers, &page.Pager); err != nil {
		return err
	}
	return v.show("node", found.Node.Name, page)
}
