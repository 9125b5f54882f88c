package reloop

import (
	"slices"

	"github.com/bobbin-run/bobbin/internal/wasmfile"
)

// An assembler writes a function out again. Each loop, and the function as a
// whole, has a block for each child that is branched to:
//
//	loop
//	  block block block  dispatch
//	  end child  end child  end child
//	end
//
// The dispatch serves code that enters the loop somewhere other than at its head, as
// a goroutine does that resumes. Such code sets pc to the entry that it wants. All
// other code sets pc to zero, and goes on to the first child.
type assembler struct {
	*function
	leaves []*node
	code   []byte
	// labels are those that are open, the outermost first.
	labels []label
}

// A label is a branch target: the start of a node or, with again, the next round of
// a loop. The zero label leaves the function, so that its goroutine can be switched out.
type label struct {
	node  *node
	again bool
}

func (f *function) assemble() []byte {
	root, leaves := f.nest()
	a := assembler{function: f, leaves: leaves, code: slices.Clone(f.prologue)}
	for i, leaf := range leaves {
		if leaf != nil {
			a.planJumps(i)
		}
	}
	a.open(opBlock, label{})
	a.children(root)
	a.emit(opUnreachable)
	a.close()
	return append(a.code, opI32Const, 1, opEnd)
}

// planJumps marks the labels and entries that a segment's jumps need.
func (a *assembler) planJumps(from int) {
	s := &a.segments[from]
	if s.fallsThrough && !a.adjacent(from, from+1) {
		last := &s.pieces[len(s.pieces)-1]
		last.branch, last.target = opBr, from+1
	}
	for _, p := range s.pieces {
		if p.branch != 0 && p.target != unwind {
			to := a.leaves[p.target]
			child := enter(to, around(a.leaves[from], to))
			if child.index > 0 {
				child.labelled = true
			}
		}
	}
}

func (a *assembler) adjacent(from, to int) bool {
	return a.leaves[from].parent == a.leaves[to].parent && a.leaves[from].index+1 == a.leaves[to].index
}

func (a *assembler) children(outer *node) {
	outer.children[0].labelled = len(outer.entries) > 0
	for _, child := range slices.Backward(outer.children) {
		if child.labelled {
			a.open(opBlock, label{node: child})
		}
	}
	if len(outer.entries) > 0 {
		a.dispatch(outer)
	}
	for _, child := range outer.children {
		if child.labelled {
			a.close()
		}
		if child.children == nil {
			a.segment(child.segment)
			continue
		}
		a.open(opLoop, label{child, true})
		a.children(child)
		a.close()
	}
}

func (a *assembler) dispatch(outer *node) {
	a.emit(opLocalGet, pcLocal, opI32Eqz)
	a.branch(opBrIf, label{node: childOf(outer, a.leaves[outer.segment])}, 0)
	for _, entry := range outer.entries {
		s := &a.segments[entry]
		a.emit(opLocalGet, pcLocal)
		a.constant(s.firstPC)
		a.emit(opI32Sub)
		a.constant(s.lastPC - s.firstPC)
		a.emit(opI32LeU)
		a.branch(opBrIf, label{node: childOf(outer, a.leaves[entry])}, 0)
	}
	if outer.parent == nil {
		a.emit(opUnreachable)
	}
}

func (a *assembler) segment(i int) {
	s := &a.segments[i]
	for _, p := range s.pieces {
		a.emit(p.code...)
		if p.branch != 0 && p.target == unwind {
			a.branch(p.branch, label{}, p.depth)
		} else if p.branch != 0 {
			a.jump(a.leaves[i], p)
		}
	}
	if i == len(a.segments)-1 {
		a.emit(opUnreachable)
	}
}

func (a *assembler) jump(from *node, p piece) {
	to := a.leaves[p.target]
	outer := around(from, to)
	target, pc := label{node: childOf(outer, to)}, 0
	if target.node.index == 0 {
		target = label{outer, true}
	} else if target.node.segment != p.target {
		pc = a.segments[p.target].firstPC
	}
	if len(target.node.entries) > 0 {
		a.constant(pc)
		a.emit(opLocalSet, pcLocal)
	}
	a.branch(p.branch, target, p.depth)
}

func (a *assembler) emit(code ...byte) { a.code = append(a.code, code...) }

func (a *assembler) open(op byte, l label) {
	a.emit(op, noResult)
	a.labels = append(a.labels, l)
}

func (a *assembler) close() {
	a.emit(opEnd)
	a.labels = a.labels[:len(a.labels)-1]
}

// branch emits a branch to a label, from within depth blocks of the segment's own.
func (a *assembler) branch(op byte, to label, depth int) {
	labelsBetween := len(a.labels) - 1 - slices.Index(a.labels, to)
	a.code = wasmfile.AppendNumber(append(a.code, op), depth+labelsBetween)
}

func (a *assembler) constant(n int) { a.code = wasmfile.AppendConstant(append(a.code, opI32Const), n) }
