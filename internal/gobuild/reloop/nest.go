package reloop

import "slices"

// A node is a segment, a loop or the whole function. The children of the latter
// two are in such an order that every jump goes forward, or to the head of a
// loop that it is in.
type node struct {
	segment  int     // itself, or its head
	children []*node // a loop's first is its head
	parent   *node
	index    int // among its parent's children
	// entries are the segments that may be reached from outside, other than by way of its head.
	entries []int
	// labelled means that a branch leads to it from within its parent.
	labelled bool
}

// A nesting finds a function's loops: they are the strongly connected components
// of its jumps, and the loops in one are the components that remain without its
// head. Tarjan's algorithm finds them, and their order.
type nesting struct {
	segments []segment
	leaves   []*node // of each segment, or nil if nothing reaches it
	visit    []int   // the order in which segments were reached; zero before, placed after
	visits   int
	stack    []int
}

const placed = 1 << 30

// nest returns the whole function, and the node of each segment.
func (f *function) nest() (root *node, leaves []*node) {
	n := nesting{segments: f.segments, leaves: make([]*node, len(f.segments)), visit: make([]int, len(f.segments))}
	var roots []int
	for i := range f.segments {
		if f.resumes(i) {
			roots = append(roots, i)
		}
	}
	root = &node{}
	n.fill(root, roots)
	for _, i := range roots {
		enter(n.leaves[i], nil)
	}
	return root, n.leaves
}

// fill adds to parent all that roots lead to and that has no place yet.
func (n *nesting) fill(parent *node, roots []int) {
	var found []*node
	for _, root := range roots {
		if n.visit[root] == 0 {
			n.search(root, &found)
		}
	}
	slices.Reverse(found)
	parent.children = append(parent.children, found...)
	for i, child := range parent.children {
		child.parent, child.index = parent, i
	}
}

// search returns the earliest visit that i leads back to. A segment that i
// falls into is searched last, so it comes right after i.
func (n *nesting) search(i int, found *[]*node) int {
	n.visits++
	n.visit[i] = n.visits
	bottom, earliest := len(n.stack), placed
	n.stack = append(n.stack, i)
	for _, next := range n.segments[i].jumps {
		if n.visit[next] == 0 {
			earliest = min(earliest, n.search(next, found))
		} else {
			earliest = min(earliest, n.visit[next])
		}
	}
	if earliest < n.visit[i] {
		return earliest
	}
	isLoop := earliest == n.visit[i]
	for _, member := range n.stack[bottom:] {
		n.visit[member] = 0
	}
	n.stack, n.visit[i] = n.stack[:bottom], placed
	component := &node{segment: i}
	n.leaves[i] = component
	if isLoop {
		component = &node{segment: i, children: []*node{component}}
		n.fill(component, n.segments[i].jumps)
	}
	*found = append(*found, component)
	return placed
}

// enter makes a segment an entry of each node that encloses it and lies inside within.
// It returns the child of within that holds the segment, which may be the segment itself.
func enter(leaf, within *node) *node {
	at := leaf
	for ; at.parent != within; at = at.parent {
		outer := at.parent
		isLoopHead := at == leaf && at.index == 0 && outer.parent != nil // A loop is entered there anyway.
		if !isLoopHead && !slices.Contains(outer.entries, leaf.segment) {
			outer.entries, at.labelled = append(outer.entries, leaf.segment), true
		}
	}
	return at
}

// around returns the innermost node that holds both of two segments.
func around(a, b *node) *node {
	for outer := a.parent; ; outer = outer.parent {
		if childOf(outer, b) != nil {
			return outer
		}
	}
}

// childOf returns the child of outer that leaf is, or is in, or else nil.
func childOf(outer, leaf *node) *node {
	for leaf != nil && leaf.parent != outer {
		leaf = leaf.parent
	}
	return leaf
}
