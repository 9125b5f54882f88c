package master

import (
	"context"
	"errors"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/hashjoin"
)

// A graphTaker is the host of a job that is only planned.
type graphTaker struct {
	abi.Host
	graph []byte
}

func (*graphTaker) Params() []byte { return nil }
func (*graphTaker) Done()          {}

func (g *graphTaker) Plan(graph []byte) int {
	g.graph = graph
	return abi.NoStage
}

func graphOf(op operation) []byte {
	var host graphTaker
	mr.Serve(&host, func(job *mr.Job) {
		rows := mr.ReadCSV[pair](job.Input().Where("Key", "in", 1, 2))
		mr.WriteJSONLines(op.build(rows, numbered(job, 3, nil), scope{job, "ticks"}), job.Output())
	})
	return host.graph
}

// A guest gives any graph, and sends any batch to one of its ports. It sends a sound record to the others, so that later stages run too.
func FuzzAGuestCannotCrashItsHost(f *testing.F) {
	type amounts struct {
		Price *mr.Decimal
		Ratio float64
	}
	type sums struct {
		Prices mr.Decimal `agg:"sum(Price)"`
		Ratio  float32    `agg:"mean(Ratio)"`
	}
	others := []operation{
		{build: func(a, _ dataset, in scope) dataset { return coinLoop(a, in) }},
		unary("", func(a dataset) dataset {
			return transform(mr.Total[sums](mr.Transform[pair, amounts](a, nil)), nil)
		}, nil),
	}
	for i, op := range slices.Concat(operations, joins, aggregates, sideInputs, others) {
		f.Add(graphOf(op), abi.AppendRecord(nil, []byte("\x0112345678"), []byte("12345678\x01")), uint8(i%3))
	}
	f.Fuzz(func(t *testing.T, graph, batch []byte, chosen uint8) {
		sim := newSimulation(t)
		var w *work
		w = sim.start(t, simulatedJob{input: "key,value\n1,2\n", guest: func(_ context.Context, host abi.Host, _ [32]byte) (err error) {
			defer func() {
				if value := recover(); value != nil {
					err = errors.New("stopped")
					if crash, ok := value.(runtime.Error); ok {
						t.Errorf("%v\n%s", crash, debug.Stack())
					}
				}
			}()
			if stage := host.Plan(graph); stage != abi.NoStage {
				misbehave(host, w.plan, stage, slices.Clone(batch), int(chosen))
			}
			host.Done()
			return nil
		}}, 1, 2)
		const mostTasks = 50
		for range mostTasks {
			if a := w.assign("worker", "a"); a != nil {
				w.report(a, sim.execute(a))
			}
		}
		w.progress()

		sim.spec.Explain, sim.journal = true, nil
		if w := sim.nextMaster(t); w.adopt(graph) == nil {
			_ = w.printPlan(io.Discard)
		}
	})
}

// misbehave sends the batch to the chosen one of the plan's outputs, and to every table.
func misbehave(host abi.Host, plan abi.Plan, stage int, batch []byte, chosen int) {
	const mostBatches = 100
	wiring, _ := abi.ParseWiring(host.Wiring())
	for i := 0; i < mostBatches && len(host.Read()) > 0; i++ {
	}
	first, outputs := len(abi.Plan{Stages: plan.Stages[:stage]}.Outputs()), plan.Stages[stage].Outputs()
	for port, o := range outputs {
		if first+port == chosen {
			host.Send(port, batch)
		}
		host.Send(port, abi.AppendRecord(nil, hashjoin.ZeroOf(o.Key), hashjoin.ZeroOf(o.Value)))
	}
	for _, r := range wiring.Routes {
		if r.Table != abi.None {
			wiring.Sides = append(wiring.Sides, abi.Side{Port: r.Table})
		}
	}
	for _, side := range wiring.Sides {
		host.Receive(side.Port)
		host.Send(side.Port, batch)
		host.Receive(side.Port)
	}
}
