package mr

import (
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A planner turns a job's graph into stages. It leaves out what leads to no output.
type planner struct {
	passes  map[*source]*stage // all stages but those that sample
	writers map[*sink][]*stage // one for each source of the sink's records

	plan    abi.Plan
	stages  []*stage // as in plan
	outputs int      // of those stages
}

// planStages returns the plan that writes the given sinks, and the stage behind each of its entries.
func planStages(results []*sink) (abi.Plan, []*stage) {
	p := planner{passes: map[*source]*stage{}, writers: map[*sink][]*stage{}}
	for _, to := range results {
		p.collect(to)
	}
	p.add(results...)
	return p.plan, p.stages
}

// collect finds the stages that write a sink, and those that they need.
func (p *planner) collect(to *sink) {
	if to == nil || p.writers[to] != nil {
		return
	}
	for _, from := range to.input.sources {
		s := p.passes[from]
		if to.Format == abi.Sample {
			s = &stage{source: from}
		} else if s == nil {
			s = &stage{source: from}
			p.passes[from] = s
		}
		s.sinks, p.writers[to] = append(s.sinks, to), append(p.writers[to], s)
		for _, before := range from.from {
			p.collect(before)
		}
	}
	p.collect(to.sample)
}

// add puts in the plan the stages that write the sinks, each after those that it
// needs. It returns the numbers of the outputs that go to the sinks.
func (p *planner) add(sinks ...*sink) (outputs []int) {
	for _, to := range sinks {
		for _, s := range p.writers[to] {
			if !slices.Contains(p.stages, s) {
				p.describe(s)
			}
			outputs = append(outputs, s.firstOutput+slices.Index(s.sinks, to))
		}
	}
	return outputs
}

func (p *planner) describe(s *stage) {
	entry := abi.Stage{Name: s.name(), Source: s.source.Source, Copies: s.copies(), Repeats: s.isSample()}
	entry.Source.From = p.add(s.source.from...)
	var outputs []abi.Output
	for _, to := range s.sinks {
		o := abi.Output{Sink: to.Sink, Key: to.codec.key.schema, Value: to.codec.value.schema}
		o.Sink.Samples = p.add(to.sample)
		outputs = append(outputs, o)
	}
	entry = entry.Writing(outputs[0])
	entry.More = outputs[1:]
	s.firstOutput = p.outputs
	p.outputs += len(outputs)
	p.plan.Stages, p.stages = append(p.plan.Stages, entry), append(p.stages, s)
}
