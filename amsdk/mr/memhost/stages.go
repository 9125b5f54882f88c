package memhost

import (
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/planner"
)

func (r *run) all() (err error) {
	planning := &task{run: r, number: abi.NoStage}
	if err := planning.serve(); err != nil {
		return err
	}
	sizes := planner.Sizes{"": r.Input.size()}
	for name, files := range r.NamedInputs {
		sizes[name] = files.size()
	}
	if r.plan, err = planner.Plan(r.encoded, sizes); err != nil {
		return err
	}
	r.sinks = r.plan.Outputs()
	r.exchanges = make([][]record, len(r.sinks))
	next := 0
	for _, loop := range r.plan.Loops {
		if err := r.stages(next, loop.First, nil); err != nil {
			return err
		}
		if err := r.loop(loop); err != nil {
			return err
		}
		next = loop.End
	}
	return r.stages(next, len(r.plan.Stages), nil)
}

func (f Files) size() (total int64) {
	for _, contents := range f {
		total += int64(len(contents))
	}
	return total
}

func (r *run) loop(loop abi.Loop) error {
	defer func() { r.round = 0 }()
	for r.round = 1; r.round <= loop.Rounds; r.round++ {
		if err := r.stages(loop.First, loop.End, slices.Clone(r.exchanges)); err != nil {
			return err
		}
		if len(loop.Until) > 0 && len(gather(r.exchanges, loop.Until)) == 0 {
			return nil
		}
	}
	if len(loop.Until) > 0 {
		return loop.Unmet()
	}
	return nil
}

// stages runs some of the plan's stages. In a loop, previous has the exchanges as the round before left them.
func (r *run) stages(first, end int, previous [][]record) error {
	for i := first; i < end; i++ {
		stage := r.plan.Stages[i]
		// One partition needs no ranges, and every table is held.
		if stage.Sink.Format == abi.Sample || stage.Standby {
			continue
		}
		if err := r.stage(i, previous); err != nil {
			return fmt.Errorf("stage %s failed: %w", stage.Name, err)
		}
	}
	return nil
}

func (r *run) stage(number int, previous [][]record) (err error) {
	stage, t := r.plan.Stages[number], &task{run: r, number: number}
	if t.source, err = r.openSource(stage, previous); err != nil {
		return err
	}
	firstOutput := len(abi.Plan{Stages: r.plan.Stages[:number]}.Outputs())
	for i, o := range stage.Outputs() {
		to, err := r.openSink(firstOutput+i, o, stage.Source.From)
		if err != nil {
			return err
		}
		t.sinks = append(t.sinks, to)
	}
	for _, planned := range stage.Tables {
		t.tables = append(t.tables, r.newTable(planned))
	}
	run := t.serve
	if stage.Copies {
		run = t.copyAll
	}
	if err := run(); err != nil {
		return err
	}
	for _, to := range t.sinks {
		if err := to.Flush(); err != nil {
			return err
		}
	}
	return nil
}
