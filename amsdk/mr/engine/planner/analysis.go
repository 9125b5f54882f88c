package planner

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// analyse finds the nodes that lead to an output, and for each its loop, its sides and its size.
func (p *planner) analyse(sizes Sizes) error {
	var writes []*node
	for i := range p.nodes {
		if p.nodes[i].Op == abi.Write {
			writes = append(writes, &p.nodes[i])
		}
	}
	if len(writes) == 0 {
		return errors.New("the job writes nothing: end it with mr.WriteTSV(results, job.Output())")
	}
	for i, live := range p.ancestors(writes...) {
		n := &p.nodes[i]
		n.live = live
		if !live {
			continue
		}
		if err := p.findLoop(n); err != nil {
			return fmt.Errorf("%s %w", n.Name, err)
		}
		p.findSides(n)
		if len(n.sides) > maxSides {
			return fmt.Errorf("%s comes after more than %d side inputs: put some into one", n.Name, maxSides)
		}
		n.size = p.guessSize(n, sizes)
	}
	return nil
}

const maxSides = 256

// uses returns the nodes that n is made from.
func (p *planner) uses(n *node) (all []*node) {
	for i := range n.Inputs {
		all = append(all, p.input(n, i))
	}
	for _, side := range n.Sides {
		all = append(all, &p.nodes[side])
	}
	if n.Op == abi.LoopEnd {
		all = append(all, &p.nodes[n.Start])
	}
	return all
}

// ancestors marks the given nodes, and all that they are made from.
func (p *planner) ancestors(of ...*node) []bool {
	marked := make([]bool, len(p.nodes))
	for _, n := range of {
		marked[n.number] = true
	}
	for i := range slices.Backward(p.nodes) {
		if marked[i] {
			for _, used := range p.uses(&p.nodes[i]) {
				marked[used.number] = true
			}
		}
	}
	return marked
}

// findLoop puts a node in a loop only if it depends on the loop's dataset. Any other runs once, before the loop.
func (p *planner) findLoop(n *node) error {
	changing := 0
	for _, used := range p.uses(n) {
		switch {
		case used.loop == nil:
			continue
		case used.loop.end != nil:
			return errors.New("uses a dataset from inside a loop that has ended: use the loop's result")
		case n.loop != nil && n.loop != used.loop, n.Op == abi.LoopStart:
			return errors.New("puts one loop inside another, which a job cannot do")
		}
		n.loop = used.loop
		changing++
	}
	switch {
	case n.Op == abi.Write && n.loop != nil:
		return errors.New("writes a dataset from inside a loop: write the loop's result")
	case n.Op == abi.LoopEnd && changing < 2: // its start is one
		return errors.New("does the same in every round, since it does not use the dataset that the round is given")
	case n.Op == abi.LoopEnd:
		n.loop.end, n.loop = n, nil
	case n.Op == abi.LoopStart:
		n.loop = n
	}
	return nil
}

// findSides lets a node use the sides of all the nodes before it. Those made in a loop end with it.
func (p *planner) findSides(n *node) {
	add := func(side *node) {
		if !slices.Contains(n.sides, side) && (side.loop == nil || side.loop == n.loop) && len(n.sides) <= maxSides {
			n.sides = append(n.sides, side)
		}
	}
	for _, side := range n.Sides {
		add(&p.nodes[side])
	}
	for i := range n.Inputs {
		for _, side := range p.input(n, i).sides {
			add(side)
		}
	}
}

// These are guesses at what becomes of a dataset's bytes. They only choose the side of a join to hold.
const (
	parquetExpansion = 3
	keptByCondition  = 0.3
	keptByFilter     = 0.5
	keptByCombiner   = 0.1
)

func (p *planner) guessSize(n *node, sizes Sizes) (size float64) {
	for i := range n.Inputs {
		size += p.input(n, i).size
	}
	switch source := n.Source; {
	case n.Op == abi.Read && source.Format == abi.Range:
		return 8 * float64(source.Size)
	case n.Op == abi.Read && source.Format == abi.Parquet:
		size = parquetExpansion * float64(sizes[source.Input])
	case n.Op == abi.Read:
		size = float64(sizes[source.Input])
	case n.Op == abi.Join:
		return p.input(n, 1-p.heldSide(n)).size
	case n.Op == abi.LoopEnd:
		return p.nodes[n.Start].size
	case n.Sink.Single:
		return 0
	case n.Sink.Combine != abi.NoCombiner:
		return size * keptByCombiner
	case n.Drops:
		return size * keptByFilter
	}
	return size * math.Pow(keptByCondition, float64(len(n.Source.Where)))
}
