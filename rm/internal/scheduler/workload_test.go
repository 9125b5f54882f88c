package scheduler

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/queues"
)

var workloadFile = flag.String("workload", "", "the `file` of queues, nodes and asks for BenchmarkWorkload")

// BenchmarkWorkload is Bobbin's side of the scheduler row of test/bench, which
// describes the workload and gives the same file to Hadoop's CapacityScheduler.
// It times every application's ask until all are granted, and not the releases.
func BenchmarkWorkload(b *testing.B) {
	if *workloadFile == "" {
		b.Skip("go run ./test/bench runs this")
	}
	w := loadWorkload(b, *workloadFile)
	w.release(b, w.grant(b)) // Hadoop's side has a warm-up too.
	for b.Loop() {
		granted := w.grant(b)
		b.StopTimer()
		b.ReportMetric(float64(len(granted)), "allocations")
		w.release(b, granted)
		b.StartTimer()
	}
}

type workload struct {
	s    *Scheduler
	now  time.Time
	apps []App
	asks []Ask // one for each of apps
}

func loadWorkload(tb testing.TB, file string) *workload {
	text, err := os.ReadFile(file)
	check := func(err error) {
		if err != nil {
			tb.Fatalf("%s: %v", file, err)
		}
	}
	check(err)
	w, config := &workload{now: time.Unix(0, 0)}, queues.Config{Kind: queues.Capacity}
	var nodes []Node
	for line := range strings.Lines(string(text)) {
		var size resource.Resource
		scan := func(fields ...any) {
			_, err := fmt.Sscan(line, append([]any{new(string)}, fields...)...)
			check(err)
			size.Memory *= resource.MiB
			size.CPU *= resource.Core
		}
		switch kind, _, _ := strings.Cut(line, " "); kind {
		case "parent":
			var parent queues.Queue
			scan(&parent.Name)
			config.Root.Queues = append(config.Root.Queues, parent)
		case "leaf":
			leaf, parent := queues.Queue{}, &config.Root.Queues[len(config.Root.Queues)-1]
			scan(&leaf.Name)
			parent.Queues = append(parent.Queues, leaf)
		case "node":
			var name, rack string
			scan(&name, &rack, &size.Memory, &size.CPU)
			nodes = append(nodes, Node{Name: name, Rack: rack, Capacity: size})
		case "app":
			app, count := App{ID: fmt.Sprint("app", len(w.apps)), Submitted: w.now}, 0
			scan(&app.Queue, &app.User, &count, &size.Memory, &size.CPU)
			app.Task = size
			w.apps, w.asks = append(w.apps, app), append(w.asks, Ask{Count: count, Resource: size})
		default:
			check(fmt.Errorf("cannot read %q", line))
		}
	}
	w.s, err = New(config)
	check(err)
	for _, node := range nodes {
		check(w.s.SetNode(node))
	}
	for _, app := range w.apps {
		check(w.s.AddApp(app))
	}
	return w
}

// grant moves the clock far enough for a review, so that one is paid for.
func (w *workload) grant(tb testing.TB) []*Allocation {
	for i, app := range w.apps {
		if err := w.s.Ask(app.ID, w.asks[i]); err != nil {
			tb.Fatal(err)
		}
	}
	w.now = w.now.Add(time.Minute)
	return w.s.Schedule(w.now).Granted
}

func (w *workload) release(tb testing.TB, granted []*Allocation) {
	if err := w.s.Check(); err != nil {
		tb.Fatal(err)
	}
	for _, allocation := range granted {
		w.s.Release(allocation)
	}
}
