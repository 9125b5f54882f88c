package planner

import (
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// needs returns the stages that must be complete before s starts.
func (s *stage) needs() []*stage {
	channels := slices.Concat(s.from, s.right)
	for _, t := range s.tables {
		channels = append(channels, t.from)
	}
	for _, o := range s.outputs {
		if o.samples != nil {
			channels = append(channels, o.samples)
		}
	}
	return append(writersOf(channels), s.after...)
}

func writersOf(channels []*channel) (all []*stage) {
	for _, c := range channels {
		all = append(all, c.writers...)
	}
	return all
}

// madeFrom reports whether one of the channels can only be complete after one of the stages is.
func madeFrom(channels []*channel, stages []*stage) bool {
	seen := map[*stage]bool{}
	var reaches func(*stage) bool
	reaches = func(s *stage) bool {
		if seen[s] {
			return false
		}
		seen[s] = true
		return slices.Contains(stages, s) || slices.ContainsFunc(s.needs(), reaches)
	}
	return slices.ContainsFunc(writersOf(channels), reaches)
}

// ordered returns the stages with each after those that it needs, and those of a loop together.
func (p *planner) ordered() (order []*stage) {
	seen, begun := map[*stage]bool{}, map[*node]bool{}
	var visit func(*stage)
	visit = func(s *stage) {
		if s.loop != nil && !begun[s.loop] {
			begun[s.loop] = true
			end := s.loop.end.stages[0]
			// First all that the loop needs from outside, and then its own stages.
			for _, inside := range end.after {
				for _, needed := range append(inside.needs(), inside) {
					if needed.loop != s.loop {
						visit(needed)
					}
				}
			}
			for _, next := range writersOf(end.from) {
				if next.loop != s.loop {
					visit(next)
				}
			}
			for _, inside := range end.after {
				visit(inside)
			}
		}
		if !seen[s] {
			seen[s] = true
			for _, needed := range s.needs() {
				visit(needed)
			}
			order = append(order, s)
		}
	}
	for _, s := range p.stages {
		visit(s)
	}
	return order
}

// plan puts the stages in order, and refers to their outputs by number.
func (p *planner) plan() (plan abi.Plan) {
	order := p.ordered()
	numbers, count := map[*channel][]int{}, 0
	for _, s := range order {
		for _, c := range s.outputs {
			numbers[c] = append(numbers[c], count)
			count++
		}
	}
	numbersOf := func(channels ...*channel) (all []int) {
		for _, c := range channels {
			all = append(all, numbers[c]...)
		}
		return all
	}
	for i, s := range order {
		plan.Stages = append(plan.Stages, p.describe(s, numbersOf))
		if s.loop == nil {
			continue
		}
		if i == 0 || order[i-1].loop != s.loop {
			end := s.loop.end
			plan.Loops = append(plan.Loops, abi.Loop{Name: end.Name, First: i, Rounds: end.Rounds, Until: numbersOf(end.until)})
		}
		plan.Loops[len(plan.Loops)-1].End = i + 1
	}
	return plan
}

func (p *planner) describe(s *stage, numbersOf func(...*channel) []int) abi.Stage {
	entry := abi.Stage{Name: p.name(s), Source: s.source, Copies: p.copies(s), Repeats: s.repeats, Start: s.start, Standby: s.standby}
	entry.Source.From, entry.Source.Right, entry.Source.Later = numbersOf(s.from...), numbersOf(s.right...), numbersOf(s.later...)
	for i, c := range s.outputs {
		o := c.Output
		o.Sink.Samples = numbersOf(c.samples)
		if i == 0 {
			entry = entry.Writing(o)
		} else {
			entry.More = append(entry.More, o)
		}
	}
	for _, t := range s.tables {
		t.From = numbersOf(t.from)
		entry.Tables = append(entry.Tables, t.Table)
	}
	for _, r := range s.routes {
		if r.table != abi.None {
			r.table += len(s.outputs)
		}
		entry.Routes = append(entry.Routes, abi.Route{Inlet: r.Inlet, Output: r.output, Table: r.table})
	}
	return entry
}

// name is that of the stage's first step. A step that follows a reader says more than the reader does.
func (p *planner) name(s *stage) string {
	if p.nodes[s.start.Node].Op == abi.Read {
		for _, r := range s.routes {
			if n := &p.nodes[r.Node]; n.Op == abi.Step {
				return n.Name
			}
		}
	}
	return s.name
}

// copies reports whether each output gets just the stage's input, once and as it is encoded.
func (p *planner) copies(s *stage) bool {
	if s.delivers == nil {
		return false
	}
	passed := map[int]bool{}
	for _, r := range s.routes {
		if r.output == abi.None {
			if p.nodes[r.Node].Op != abi.Pass || passed[r.Node] {
				return false
			}
			passed[r.Node] = true
			continue
		}
		o := s.outputs[r.output]
		alike := o.Key.EncodesAs(s.delivers.Key) && o.Value.EncodesAs(s.delivers.Value)
		if r.table != abi.None || o.Sink.Partition == abi.ByGuest || !alike {
			return false
		}
		// A copy has its numbers as they were emitted, unless it was kept for this very inlet. In a key, equal ones must be encoded alike.
		if s.source.Format == abi.Kept && r.Inlet != s.start && o.Key.Has(hasSeveralEncodings) {
			return false
		}
	}
	return true
}

// hasSeveralEncodings reports whether equal values of a field can differ in their bytes, as 1.0 and 1.00 or 0 and -0 do.
func hasSeveralEncodings(f *abi.Field) bool { return f.Kind == abi.Decimal || f.Kind.IsFloat() }
