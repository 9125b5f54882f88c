package scheduler

import (
	"cmp"
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/rm/queues"
)

// Siblings' shares are weighted max-min fair, and are computed by water-filling. A common level, which
// stands for use over weight, rises from zero. As it rises, each sibling is given more of its demand,
// in proportion to its weight. A sibling stops once its demand is met, or a resource that it needs has
// run out; the others go on. For example, if 12 cores are divided among three equal queues that want
// 2, 8 and 8, the first stops at level 2, and the cores run out at level 5: the shares are 2, 5 and 5.

// A claim is one account's demand during water-filling.
type claim struct {
	demand *amount
	filled float64 // the fraction of the demand that is met
	limit  float64 // the largest fraction that this pass may meet
	// filled grows by rate for each unit that the level rises above from.
	from, rate float64
	filling    bool // the level has reached from
	frozen     bool // it gets no more in this pass
}

// A breakpoint is a level at which a claim starts to fill, or reaches its limit.
type breakpoint struct {
	level float64
	claim int32
	full  bool
}

// divideByWeight sets the shares of a's children out of a's room, and returns what is left of it.
// Masters come first. If the rest of the demand does not fit, three passes of water-filling
// follow: up to the children's minimums, then by weight, and last among the children of weight
// zero.
func (s *Scheduler) divideByWeight(a *account) amount {
	p, children, left := a.partition, a.children.accounts, a.room
	var bases, extras amount
	claims := s.scratch.claims[:0]
	for _, child := range children {
		bases.add(&child.baseDemand, 1)
		extras.add(&child.extraDemand, 1)
		claims = append(claims, claim{demand: &child.extraDemand})
	}
	s.scratch.claims = claims
	baseMet := left.fraction(&bases)
	left.add(&bases, -baseMet)

	// pass fills the claims, each up to the limit and at the rate that set gives it.
	pass := func(set func(*account, *claim)) {
		for i, child := range children {
			claims[i].limit = 0
			set(child, &claims[i])
		}
		s.waterFill(claims, &left)
	}
	// byWeight makes a claim's use over weight follow the level. Use is memory, or the dominant share.
	byWeight := func(child *account, c *claim, weight float64) {
		d := memory
		if a.order == byDominant || child.extraDemand[memory] == 0 {
			d = p.dominantResource(&child.extraDemand)
		}
		if size := child.extraDemand[d] * p.unit[d]; size > 0 {
			c.limit, c.rate = 1, weight/size
			c.from = (child.baseDemand[d]*p.unit[d] + c.filled*size) / weight
		}
	}
	if left.fraction(&extras) == 1 {
		left.add(&extras, -1)
		for i := range claims {
			claims[i].filled = 1
		}
	} else {
		pass(func(child *account, c *claim) {
			if child.hasMin {
				c.limit = child.partToMeetMin()
				c.from, c.rate = 0, c.limit
			}
		})
		pass(func(child *account, c *claim) {
			if child.weight > 0 {
				byWeight(child, c, child.weight)
			}
		})
		pass(func(child *account, c *claim) {
			if child.weight == 0 {
				byWeight(child, c, 1)
			}
		})
	}
	for i, child := range children {
		child.share = child.baseDemand.times(baseMet)
		child.share.add(&child.extraDemand, claims[i].filled)
		if claims[i].filled < 1 && child.extraDemand != (amount{}) {
			child.unsatisfied = true
		}
	}
	return left
}

// partToMeetMin is how much of the queue's extra demand its minimum covers.
func (a *account) partToMeetMin() float64 {
	part := 1.0
	for d, least := range a.queue.min {
		if least > 0 && a.extraDemand[d] > 0 {
			part = min(part, (float64(least)-a.baseDemand[d])/a.extraDemand[d])
		}
	}
	return max(part, 0)
}

// waterFill raises the level until every claim is at its limit, or needs a resource that has run
// out. It takes what it hands out from left. Between two breakpoints every resource drains at a
// constant rate, so the level can jump from one to the next.
func (s *Scheduler) waterFill(claims []claim, left *amount) {
	points := s.scratch.breakpoints[:0]
	for i := range claims {
		c := &claims[i]
		c.filling, c.frozen = false, c.filled >= c.limit
		if !c.frozen {
			fullAt := c.from + (c.limit-c.filled)/c.rate
			points = append(points, breakpoint{c.from, int32(i), false}, breakpoint{fullAt, int32(i), true})
		}
	}
	s.scratch.breakpoints = points
	slices.SortFunc(points, func(a, b breakpoint) int { return cmp.Compare(a.level, b.level) })

	var flow amount // what the filling claims take from left for each unit that the level rises
	level := 0.0
	for _, point := range points {
		for level < point.level {
			// Rise to the breakpoint, or only as far as the first resource lasts.
			rise, exhausted := point.level-level, -1
			for d := range flow {
				if flow[d] > 0 && left[d] < flow[d]*rise {
					rise, exhausted = max(left[d], 0)/flow[d], d
				}
			}
			left.add(&flow, -rise)
			if exhausted < 0 {
				level = point.level
				break
			}
			level += rise
			left[exhausted], flow = 0, freezeClaims(claims, exhausted, level)
		}
		switch c := &claims[point.claim]; {
		case c.frozen:
		case point.full:
			if c.filling {
				flow.add(c.demand, -c.rate)
			}
			c.filled, c.frozen = c.limit, true
		default:
			c.filling = true
			flow.add(c.demand, c.rate)
		}
	}
}

// freezeClaims stops the claims that need an exhausted resource, and returns the flow of the rest.
func freezeClaims(claims []claim, exhausted int, level float64) (flow amount) {
	for i := range claims {
		switch c := &claims[i]; {
		case c.frozen:
		case c.demand[exhausted] > 0:
			c.frozen = true
			if c.filling {
				c.filled = min(c.limit, c.filled+(level-c.from)*c.rate)
			}
		case c.filling:
			flow.add(c.demand, c.rate)
		}
	}
	return flow
}

// apportion divides whole among queues that each want everything, one resource at a time. Each gets
// its weight times a common factor, clamped to its minimum and maximum; bisection finds the factor at
// which the parts add up to the whole. Under FIFO any queue may come first, so each may have it all.
func apportion(whole *amount, among []*queue, label string, total *vec) []amount {
	parts, ceilings := make([]amount, len(among)), make([]vec, len(among))
	weights, lightest := 0.0, 1.0
	for i, q := range among {
		ceilings[i] = q.ceiling(label, total)
		weights += q.weight
		if q.weight > 0 {
			lightest = min(lightest, q.weight)
		}
	}
	for d, whole := range whole {
		if whole == 0 {
			continue
		}
		// assign sets every queue's part for one factor, and returns their sum.
		assign := func(factor float64) (sum float64) {
			for i, q := range among {
				weight := q.weight
				if weights == 0 {
					weight = 1
				}
				parts[i][d] = min(max(weight*factor, float64(q.min[d])), float64(ceilings[i][d]), whole)
				sum += parts[i][d]
			}
			return sum
		}
		low, high := 0.0, whole/lightest
		if len(among) > 0 && among[0].kind == queues.FIFO {
			assign(high)
			continue
		}
		if weights > 0 {
			sum := assign(whole / weights)
			if math.Abs(sum-whole) <= whole*epsilon { // the usual case: nothing is clamped
				continue
			}
		}
		for range 64 {
			middle := (low + high) / 2
			if assign(middle) < whole {
				low = middle
			} else {
				high = middle
			}
		}
		sum := assign(high)
		if sum > whole*(1+epsilon) { // the minimums alone are too much
			for i := range parts {
				parts[i][d] *= whole / sum
			}
		}
	}
	return parts
}
