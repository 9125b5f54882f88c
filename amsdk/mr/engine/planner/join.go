package planner

import "github.com/bobbin-run/bobbin/amsdk/mr/abi"

const left, right = 0, 1

// placeJoin plans a hash join in two ways at once, since the size of its sides is known only later.
//
// One side, the held one, is written to an exchange first. If it turns out small, the stages of the
// other side hold all of it as a table, join their records as those pass, and carry on with the
// steps after the join. Those records are never shuffled. If it is large, they write their
// records to a second exchange, and a standby stage joins the two partition by partition.
func (p *planner) placeJoin(n *node) {
	held := p.heldSide(n)
	streamed := 1 - held
	// A semi or an anti join does little work for a right record, so it has no need to share those out.
	sinks := [2]abi.Sink{left: {Unordered: true, Spreads: true}, right: {Unordered: true, Spreads: n.Join <= abi.LeftJoin}}

	var sides [2]*channel
	sides[held] = p.write(n, held, p.input(n, held).stages, n.written(held, sinks[held]))
	stages := p.input(n, streamed).stages
	if n.loop != p.input(n, streamed).loop {
		stages = []*stage{p.keep(n, streamed, streamed, abi.Kept)}
	}
	sides[streamed] = p.write(n, streamed, stages, n.written(streamed, sinks[streamed]))

	// A stage cannot hold a table that is made from its own output.
	canProbe := !madeFrom(sides[held:held+1], stages)
	if canProbe {
		for _, s := range stages {
			s.routes[len(s.routes)-1].table = len(s.tables)
			s.tables = append(s.tables, table{abi.Table{Node: n.number, Join: n.Join, Optional: true}, sides[held]})
			n.yieldIn(s)
		}
	}
	partitioned := p.newStage(n, abi.None, abi.Source{Format: abi.Joined, Join: n.Join})
	partitioned.from, partitioned.right, partitioned.standby = sides[:right], sides[right:], canProbe
	n.yieldIn(partitioned)
}

// heldSide is the right one, unless the left looks much smaller and the join treats both alike.
func (p *planner) heldSide(n *node) int {
	if n.Join == abi.InnerJoin && p.input(n, left).size < p.input(n, right).size/2 {
		return left
	}
	return right
}
