package opscmd

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/rm/simulate"
)

func newSimulateCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:   "simulate SCENARIO",
		Short: "Try a queue configuration on a virtual cluster",
		Long: `Run the real scheduler on a virtual clock, and show each queue's share over time and each
application's wait. A scenario is a YAML file:

  scheduler:            # the block of the same name in the ResourceManager's configuration
    queues: [{name: etl, weight: 2}, {name: research}]
  nodes:
    - {count: 10, memory: 16GiB, cpu: 8}
  apps:
    - {name: a, queue: research, at: 0s, tasks: 100, memory: 1GiB, cpu: 1, duration: 2m}
  until: 10m`,
		Example: "  bobbin simulate scenario.yaml",
		Args:    command.Arity(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			scenario, err := simulate.Load(args[0])
			if err != nil {
				return err
			}
			result, err := simulate.Run(cmd.Context(), scenario)
			if err != nil {
				return err
			}
			for _, app := range result.Apps {
				if app.State == simulate.StateRefused {
					inv.Console.Note("%s", render.OneLine(app.Name+" was refused: "+app.Why[0]))
				}
			}
			return inv.Result(result, func() error { return printSimulation(inv.Stdout, result) })
		},
	}
}

func printSimulation(w io.Writer, result *simulate.Result) error {
	fmt.Fprintln(w, "Percent of the cluster that each queue holds, with its share in brackets where that differs:")
	if err := printTimeline(w, result.Timeline); err != nil {
		return err
	}
	fmt.Fprintf(w, "\nAfter %s and %s:\n", virtualTime(result.Until), human.Count(result.Allocations, "allocation"))
	t := render.NewTable(w, "APPLICATION", "QUEUE", "STATE", "WAIT", "RUNNING", "PENDING", "FINISHED", "PREEMPTED", "ENDED AT")
	for _, app := range result.Apps {
		ended := ""
		if app.FinishedAt != nil {
			ended = virtualTime(*app.FinishedAt)
		}
		t.Row(app.Name, app.Queue, app.State, virtualTime(app.Wait), app.Running, app.Pending, app.Finished, app.Preempted, ended)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	for _, app := range result.Apps {
		if app.Pending > 0 && len(app.Why) > 0 {
			fmt.Fprintf(w, "\n%s:\n", render.OneLine(app.Name))
			for _, sentence := range app.Why {
				fmt.Fprintln(w, " ", render.OneLine(sentence))
			}
		}
	}
	return nil
}

func printTimeline(w io.Writer, timeline []simulate.Sample) error {
	headings, rows := []any{"QUEUE"}, map[string][]any{}
	for i, sample := range timeline {
		headings = append(headings, virtualTime(sample.At))
		for _, q := range sample.Queues {
			if rows[q.Queue] == nil { // a created queue is not there all the time
				rows[q.Queue] = append([]any{q.Queue}, slices.Repeat([]any{""}, len(timeline))...)
			}
			held, share := fmt.Sprintf("%.0f", 100*q.Allocated), fmt.Sprintf("%.0f", 100*q.Share)
			if held != share {
				held += " (" + share + ")"
			}
			rows[q.Queue][1+i] = held
		}
	}
	t := render.NewTable(w, headings...)
	for _, path := range slices.Sorted(maps.Keys(rows)) {
		t.Row(rows[path]...)
	}
	return t.Flush()
}

// virtualTime writes 120 seconds as 2m, and 3600 as 1h.
func virtualTime(seconds float64) string {
	text := human.Rounded(time.Duration(seconds * float64(time.Second))).String()
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(text)
}
