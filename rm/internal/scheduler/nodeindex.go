package scheduler

import "iter"

// A nodeIndex finds nodes with room for a class without visiting the others.
// Each branch of its tree holds the classes that fit on some node below it.
type nodeIndex struct {
	nodes []*node
	tree  []classSet // the root is at 1, and node i is at len(tree)/2 + i
	scope scope
	// Searches start after the last node chosen, which spreads containers.
	cursor int
}

// scope says which of its two indexes a node's slot is for.
type scope uint8

const (
	inPartition scope = iota
	inRack
)

// at returns the classes that fit on the node in slot.
func (x *nodeIndex) at(slot int) classSet { return x.tree[len(x.tree)/2+slot] }

// fits returns the classes that fit on some node.
func (x *nodeIndex) fits() classSet {
	if len(x.tree) == 0 {
		return 0
	}
	return x.tree[1]
}

func (x *nodeIndex) add(n *node) {
	if width := len(x.tree) / 2; len(x.nodes) == width {
		x.tree = make([]classSet, max(2, 4*width))
		for i, other := range x.nodes {
			x.set(i, other.fits)
		}
	}
	n.slot[x.scope] = len(x.nodes)
	x.nodes = append(x.nodes, n)
	x.set(n.slot[x.scope], n.fits)
}

func (x *nodeIndex) remove(n *node) {
	slot, end := n.slot[x.scope], len(x.nodes)-1
	last := x.nodes[end]
	x.nodes[slot], last.slot[x.scope] = last, slot
	x.set(slot, last.fits)
	x.set(end, 0)
	x.nodes[end], x.nodes = nil, x.nodes[:end]
}

func (x *nodeIndex) set(slot int, fits classSet) {
	for i := len(x.tree)/2 + slot; i > 0 && x.tree[i] != fits; i /= 2 {
		x.tree[i] = fits
		fits |= x.tree[i^1] // its sibling's
	}
}

// next returns the first slot at or after from that has room for class, or -1.
func (x *nodeIndex) next(class classSet, from int) int {
	if from >= len(x.nodes) {
		return -1
	}
	width := len(x.tree) / 2
	i := width + from
	// Move right, climbing out of each subtree that is used up, to the first one with room.
	for x.tree[i]&class == 0 {
		for i%2 == 1 {
			i /= 2
		}
		if i == 0 {
			return -1
		}
		i++
	}
	// Descend to its leftmost node with room.
	for i < width {
		i *= 2
		if x.tree[i]&class == 0 {
			i++
		}
	}
	return i - width
}

// withRoom yields each node that has room for class, starting at the cursor and wrapping around.
func (x *nodeIndex) withRoom(class classSet) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		start := x.cursor
		for i := x.next(class, start); i >= 0; i = x.next(class, i+1) {
			if !yield(x.nodes[i]) {
				return
			}
		}
		for i := x.next(class, 0); i >= 0 && i < start; i = x.next(class, i+1) {
			if !yield(x.nodes[i]) {
				return
			}
		}
	}
}
