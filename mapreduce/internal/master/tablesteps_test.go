package master

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// This file has the model's joins, aggregates, side inputs and loops.

func transform[T any](in mr.Dataset[T], fn func(T) pair) dataset {
	return mr.Map(in, func(record T, emit func(int, int)) error {
		p := fn(record)
		emit(p.Key, p.Value)
		return nil
	})
}

func each(in []pair, fn func(pair) pair) (out []pair) {
	for _, p := range in {
		out = append(out, fn(p))
	}
	return out
}

func mix(values ...int) int { return checksum(values) }

const noMatch = 1000

func joinOn[K any](kind abi.JoinKind, a, b mr.Dataset[mr.Pair[K, int]], number func(K) int) dataset {
	same := func(p mr.Pair[K, int]) pair { return pair{Key: number(p.Key), Value: p.Value} }
	switch kind {
	case abi.InnerJoin:
		return transform(mr.InnerJoin(a, b), func(p mr.Pair[K, mr.Joined[int, int]]) pair {
			return pair{Key: number(p.Key), Value: mix(p.Value.Left, p.Value.Right)}
		})
	case abi.LeftJoin:
		return transform(mr.LeftJoin(a, b), func(p mr.Pair[K, mr.Joined[int, *int]]) pair {
			return pair{Key: number(p.Key), Value: mix(p.Value.Left, *cmp.Or(p.Value.Right, new(noMatch)))}
		})
	case abi.SemiJoin:
		return transform(mr.SemiJoin(a, b), same)
	}
	return transform(mr.AntiJoin(a, b), same)
}

// nullKey is the key that some joins replace with nil.
const nullKey = 1

func withNullKeys(in dataset) mr.Dataset[mr.Pair[*int, int]] {
	return mr.Map(in, func(p pair, emit func(*int, int)) error {
		if p.Key == nullKey {
			emit(nil, p.Value)
		} else {
			emit(&p.Key, p.Value)
		}
		return nil
	})
}

func hashJoin(name string, kind abi.JoinKind, nulls bool) operation {
	op := operation{name: name, usesB: true}
	if kind <= abi.LeftJoin {
		op.most = func(a, b int) int { return a * max(b, 1) }
	}
	op.build = func(a, b dataset, _ scope) dataset {
		if nulls {
			return joinOn(kind, withNullKeys(a), withNullKeys(b), func(key *int) int { return *cmp.Or(key, new(nullKey)) })
		}
		return joinOn(kind, a, b, func(key int) int { return key })
	}
	op.model = func(a, b []pair) (out []pair) {
		right := groups(b)
		if nulls {
			delete(right, nullKey)
		}
		for _, p := range a {
			switch matches := right[p.Key]; {
			case kind == abi.SemiJoin && len(matches) > 0, kind == abi.AntiJoin && len(matches) == 0:
				out = append(out, p)
			case kind == abi.LeftJoin && len(matches) == 0:
				out = append(out, pair{Key: p.Key, Value: mix(p.Value, noMatch)})
			case kind <= abi.LeftJoin:
				for _, match := range matches {
					out = append(out, pair{Key: p.Key, Value: mix(p.Value, match)})
				}
			}
		}
		return out
	}
	return op
}

var joins = []operation{
	hashJoin("inner join", abi.InnerJoin, false), hashJoin("inner join with nulls", abi.InnerJoin, true),
	hashJoin("left join", abi.LeftJoin, false), hashJoin("left join with nulls", abi.LeftJoin, true),
	hashJoin("semi join", abi.SemiJoin, false), hashJoin("semi join with nulls", abi.SemiJoin, true),
	hashJoin("anti join", abi.AntiJoin, false), hashJoin("anti join with nulls", abi.AntiJoin, true),
}

// A measure is made from one value.
type measure struct {
	Value, Digit int
	Odd          *int // nil for an even value
	Stars        string
}

func measureOf(value int) measure {
	m := measure{Value: value, Digit: value % 10, Stars: "*****"[:value%5]}
	if value%2 == 1 {
		m.Odd = &value
	}
	return m
}

// A summary names the fields of a measure in another order than they have.
type summary struct {
	Digits     int      `agg:"sum(Digit)"`
	Greatest   *int     `agg:"max(Value)"`
	LeastOdd   *int     `agg:"min(Odd)"`
	Stars      *string  `agg:"max(Stars)"`
	Count      int      `agg:"count"`
	Odds       int      `agg:"count(Odd)"`
	Mean       *float64 `agg:"mean(Value)"`
	Different  int      `agg:"distinct(Digit)"`
	UniqueOdds int      `agg:"distinct(Odd)"`
}

func (s summary) digest() int {
	or := func(n *int) int { return *cmp.Or(n, new(noMatch)) }
	stars, mean := len(*cmp.Or(s.Stars, new("no value"))), int(100**cmp.Or(s.Mean, new(0.5)))
	return mix(s.Digits, or(s.Greatest), or(s.LeastOdd), stars, s.Count, s.Odds, mean, s.Different, s.UniqueOdds)
}

// summarize takes values in ascending order.
func summarize(values []int) int {
	s, digits, odds := summary{Count: len(values)}, map[int]bool{}, map[int]bool{}
	for _, v := range values {
		m := measureOf(v)
		s.Digits, s.Greatest, s.LeastOdd = s.Digits+m.Digit, &v, cmp.Or(s.LeastOdd, m.Odd)
		s.Stars, s.Mean = new(max(*cmp.Or(s.Stars, new("")), m.Stars)), new(float64(sum(values))/float64(len(values)))
		digits[m.Digit] = true
		if m.Odd != nil {
			s.Odds++
			odds[v] = true
		}
	}
	s.Different, s.UniqueOdds = len(digits), len(odds)
	return s.digest()
}

func measures(a dataset) mr.Dataset[mr.Pair[int, measure]] {
	return mr.Map(a, func(p pair, emit func(int, measure)) error {
		emit(p.Key, measureOf(p.Value))
		return nil
	})
}

func digests(in mr.Dataset[mr.Pair[int, summary]]) dataset {
	return transform(in, func(p mr.Pair[int, summary]) pair { return pair{Key: p.Key, Value: p.Value.digest()} })
}

func unary(name string, build func(dataset) dataset, model func([]pair) []pair) operation {
	return operation{
		name:  name,
		build: func(a, _ dataset, _ scope) dataset { return build(a) },
		model: func(a, _ []pair) []pair { return model(a) },
	}
}

const topCount = 12

var top = unary("top", func(a dataset) dataset { return mr.TopK(a, topCount) },
	func(a []pair) []pair { return sorted(a)[:min(len(a), topCount)] })

var aggregates = []operation{
	top,
	byKey("aggregate", func(a dataset) dataset { return digests(mr.Aggregate[summary](measures(a))) }, summarize),
	// No code of the job's comes between these two shuffles.
	byKey("aggregate of a sort", func(a dataset) dataset {
		type swapped struct {
			Digits   int     `agg:"sum(Digit)"`
			Greatest int     `agg:"max(Value)"`
			Odds     int     `agg:"count(Odd)"`
			Stars    *string `agg:"min(Stars)"`
		}
		return transform(mr.Aggregate[swapped](mr.Sort(measures(a))), func(p mr.Pair[int, swapped]) pair {
			return pair{Key: p.Key, Value: p.Value.Greatest}
		})
	}, slices.Max[[]int]),
	unary("total", func(a dataset) dataset {
		return transform(mr.Total[summary](mr.Values(measures(a))), func(s summary) pair { return pair{Value: s.digest()} })
	}, func(a []pair) []pair { return []pair{{Value: summarize(valuesOf(a))}} }),
	unary("distinct", mr.Distinct[pair], func(a []pair) []pair { return slices.Compact(sorted(a)) }),
	unary("top of descending keys", func(a dataset) dataset {
		keyed := mr.KeyBy(a, func(p pair) mr.Desc[int] { return mr.Desc[int]{Value: p.Value} })
		return mr.Values(mr.TopK(keyed, 3))
	}, func(a []pair) []pair {
		a = sorted(a)
		slices.SortStableFunc(a, func(x, y pair) int { return y.Value - x.Value })
		return a[:min(len(a), 3)]
	}),
	unary("top for each key", func(a dataset) dataset { return mr.TopKPerKey(a, 2) }, func(a []pair) (out []pair) {
		for key, values := range groups(a) {
			for _, v := range values[:min(len(values), 2)] {
				out = append(out, pair{Key: key, Value: v})
			}
		}
		return out
	}),
}

// using mixes into each value of a what a side input, which is made from b, has for its key.
func using(name string, side func(b dataset) (mr.SideInput, func(key int) int), model func(b []pair, key int) int) operation {
	return operation{
		name: name, usesB: true, sides: 1, ticks: eachOfA,
		build: func(a, b dataset, in scope) dataset {
			input, get := side(b)
			return transform(mr.Using(a, input), func(p pair) pair {
				in.tick()
				return pair{Key: p.Key, Value: mix(p.Value, get(p.Key))}
			})
		},
		model: func(a, b []pair) []pair {
			byKey := map[int]int{}
			for key := range groups(a) {
				byKey[key] = model(b, key)
			}
			return each(a, func(p pair) pair { return pair{Key: p.Key, Value: mix(p.Value, byKey[p.Key])} })
		},
	}
}

var sideInputs = []operation{
	using("single", func(b dataset) (mr.SideInput, func(int) int) {
		total := mr.Single(mr.Total[summary](mr.Values(measures(b))))
		return total, func(int) int { return total.Value().digest() }
	}, func(b []pair, _ int) int { return summarize(valuesOf(b)) }),
	using("collect", func(b dataset) (mr.SideInput, func(int) int) {
		all := mr.Collect(mr.Values(mr.Max(b)))
		return all, func(int) int { return checksum(all.Value()) }
	}, func(b []pair, _ int) int {
		var greatest []int
		for _, values := range groups(b) {
			greatest = append(greatest, slices.Max(values))
		}
		slices.Sort(greatest)
		return checksum(greatest)
	}),
	using("lookup", func(b dataset) (mr.SideInput, func(int) int) {
		sums := mr.Lookup(mr.Sum(b))
		return sums, func(key int) int {
			if total, ok := sums.Get(key); ok {
				return total
			}
			return noMatch
		}
	}, func(b []pair, key int) int {
		if values, ok := groups(b)[key]; ok {
			return sum(values)
		}
		return noMatch
	}),
}

// A link is a step in a loop's round. It takes the result of the link before, and one other dataset.
type link struct {
	operation
	other   int  // the round's own dataset, or the loop's a or b
	swapped bool // the other dataset is the operation's a
}

func operands[T any](l link, before T, others ...T) (a, b T) {
	if l.swapped {
		return others[l.other], before
	}
	return before, others[l.other]
}

// drawLoop returns a loop that starts with a, whose rounds also use a and b as they are. Those have at most so many records.
func drawLoop(t *rapid.T, mostA, mostB int) operation {
	rounds, hasCondition := rapid.IntRange(1, 3).Draw(t, "rounds"), rapid.Bool().Draw(t, "condition")
	op, most := operation{name: "loop of", usesB: true, most: func(int, int) int { return topCount }}, max(mostA, topCount)
	var links []link
	for range rapid.IntRange(1, 3).Draw(t, "links") {
		l := link{operation: drawOperation(t), other: rapid.IntRange(0, 2).Draw(t, "other")}
		l.swapped = l.usesB && rapid.Bool().Draw(t, "swapped")
		if after := l.bound(operands(l, most, max(mostA, topCount), mostA, mostB)); l.model != nil && after <= mostRecords {
			links, most, op.name, op.sides = append(links, l), after, op.name+" "+l.name+",", op.sides+l.sides
		}
	}
	links = append(links, link{operation: top})
	ends := func(p pair) bool { return p.Value%4 != 0 }

	op.build = func(a, b dataset, in scope) dataset {
		round := func(state dataset) dataset {
			next := state
			for _, l := range links {
				x, y := operands(l, next, state, a, b)
				next = l.build(x, y, in)
			}
			return next
		}
		if !hasCondition {
			return mr.Repeat(a, rounds, round)
		}
		return mr.Loop(a, rounds, func(state dataset) (dataset, mr.Condition) {
			next := round(state)
			return next, mr.Until(next, func(p pair) bool { return ends(p) || in.Round() == rounds })
		})
	}
	run := func(a, b []pair) (state []pair, ticks int) {
		state = a
		for range rounds {
			next := state
			for _, l := range links {
				x, y := operands(l, next, state, a, b)
				next = l.model(x, y)
				if l.ticks != nil {
					ticks += l.ticks(x, y)
				}
			}
			state = next
			if hasCondition && !slices.ContainsFunc(state, func(p pair) bool { return !ends(p) }) {
				break
			}
		}
		return state, ticks
	}
	op.model = func(a, b []pair) []pair {
		result, _ := run(a, b)
		return result
	}
	op.ticks = func(a, b []pair) int {
		_, ticks := run(a, b)
		return ticks
	}
	return op
}

// coinLoop adds one to every value in each round, and tosses a coin in each task to say whether that is enough.
func coinLoop(a dataset, in scope) dataset {
	const mostRounds = 4
	isEnough := rand.IntN(3) > 0
	return mr.Loop(a, mostRounds, func(state dataset) (dataset, mr.Condition) {
		next := transform(state, func(p pair) pair {
			in.tick()
			return pair{Key: p.Key, Value: p.Value + 1}
		})
		return next, mr.Until(next, func(pair) bool { return isEnough || in.Round() == mostRounds })
	})
}
