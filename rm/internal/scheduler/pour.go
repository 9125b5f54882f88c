package scheduler

import (
	"cmp"
	"slices"

	"github.com/bobbin-run/bobbin/rm/queues"
)

// A jar is one account's demand, being filled as a common level rises.
type jar struct {
	demand     *amount
	filled     float64 // the part of the demand that is met
	limit      float64 // the most that this pouring may meet
	from, rate float64 // it fills at rate while the level is above from
	open, shut bool
}

// A mark is a level at which a jar starts to fill, or is full.
type mark struct {
	level float64
	jar   int32
	full  bool
}

// divideByWeight sets the shares of a's children out of a's room, and returns
// what is left of it. Minimums are met first, and children of no weight last.
func (s *Scheduler) divideByWeight(a *account) amount {
	p, children, left := a.partition, a.children.accounts, a.room
	var bases, extras amount
	jars := s.scratch.jars[:0]
	for _, child := range children {
		bases.add(&child.base, 1)
		extras.add(&child.extra, 1)
		jars = append(jars, jar{demand: &child.extra})
	}
	s.scratch.jars = jars
	baseMet := left.fraction(&bases)
	left.add(&bases, -baseMet)

	// stage pours up to the limits that set gives the jars.
	stage := func(set func(*account, *jar)) {
		for i, child := range children {
			jars[i].limit = 0
			set(child, &jars[i])
		}
		s.pour(jars, &left)
	}
	byWeight := func(child *account, j *jar, weight float64) {
		d := memory
		if a.order == byDominant || child.extra[memory] == 0 {
			d = p.scarcest(&child.extra)
		}
		if size := child.extra[d] * p.unit[d]; size > 0 {
			j.limit, j.rate = 1, weight/size
			j.from = (child.base[d]*p.unit[d] + j.filled*size) / weight
		}
	}
	if left.fraction(&extras) == 1 {
		left.add(&extras, -1)
		for i := range jars {
			jars[i].filled = 1
		}
	} else {
		stage(func(child *account, j *jar) {
			if child.hasMin {
				j.limit = child.partToMeetMin()
				j.from, j.rate = 0, j.limit
			}
		})
		stage(func(child *account, j *jar) {
			if child.weight > 0 {
				byWeight(child, j, child.weight)
			}
		})
		stage(func(child *account, j *jar) {
			if child.weight == 0 {
				byWeight(child, j, 1)
			}
		})
	}
	for i, child := range children {
		child.share = child.base.times(baseMet)
		child.share.add(&child.extra, jars[i].filled)
		child.clipped = child.clipped || jars[i].filled < 1 && child.extra != amount{}
	}
	return left
}

// partToMeetMin is how much of the queue's extra demand its minimum covers.
func (a *account) partToMeetMin() float64 {
	part := 1.0
	for d, least := range a.queue.min {
		if least > 0 && a.extra[d] > 0 {
			part = min(part, (float64(least)-a.base[d])/a.extra[d])
		}
	}
	return max(part, 0)
}

// pour raises the level until every jar is at its limit, or needs something of
// which none is left.
func (s *Scheduler) pour(jars []jar, left *amount) {
	marks := s.scratch.marks[:0]
	for i := range jars {
		j := &jars[i]
		j.open, j.shut = false, j.filled >= j.limit
		if !j.shut {
			marks = append(marks, mark{j.from, int32(i), false}, mark{j.from + (j.limit-j.filled)/j.rate, int32(i), true})
		}
	}
	s.scratch.marks = marks
	slices.SortFunc(marks, func(a, b mark) int { return cmp.Compare(a.level, b.level) })

	var flow amount // how fast the open jars drain left
	level := 0.0
	for _, m := range marks {
		for level < m.level {
			rise, dry := m.level-level, -1
			for d := range flow {
				if flow[d] > 0 && left[d] < flow[d]*rise {
					rise, dry = max(left[d], 0)/flow[d], d
				}
			}
			left.add(&flow, -rise)
			if dry < 0 {
				level = m.level
				break
			}
			level += rise
			left[dry], flow = 0, shutDry(jars, dry, level)
		}
		switch j := &jars[m.jar]; {
		case j.shut:
		case m.full:
			if j.open {
				flow.add(j.demand, -j.rate)
			}
			j.filled, j.shut = j.limit, true
		default:
			j.open = true
			flow.add(j.demand, j.rate)
		}
	}
}

// shutDry stops the jars that need resource dry, and returns the flow of the rest.
func shutDry(jars []jar, dry int, level float64) (flow amount) {
	for i := range jars {
		switch j := &jars[i]; {
		case j.shut:
		case j.demand[dry] > 0:
			j.shut = true
			if j.open {
				j.filled = min(j.limit, j.filled+(level-j.from)*j.rate)
			}
		case j.open:
			flow.add(j.demand, j.rate)
		}
	}
	return flow
}

// apportion divides whole among queues that each want everything, one resource
// at a time: each gets its weight times a common factor, clamped to its minimum
// and maximum. Under FIFO, whoever is first may have it all.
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
		deal := func(factor float64) (sum float64) {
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
			deal(high)
			continue
		}
		if weights > 0 {
			if off := deal(whole/weights) - whole; max(off, -off) <= whole*epsilon {
				continue
			}
		}
		for range 64 {
			if middle := (low + high) / 2; deal(middle) < whole {
				low = middle
			} else {
				high = middle
			}
		}
		if sum := deal(high); sum > whole*(1+epsilon) { // the minimums alone are too much
			for i := range parts {
				parts[i][d] *= whole / sum
			}
		}
	}
	return parts
}
