package scheduler

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// The targets that BenchmarkChurn holds the scheduler to, on one core.
const (
	targetRate   = 200_000 // allocations a second
	targetMemory = 2 * resource.GiB
	targetGrowth = 2 // cost of an allocation, over that in a cluster a tenth the size
)

// BenchmarkChurn runs a full cluster of 10,000 nodes, 1,000 queues and 10,000
// applications, and one a tenth that size. A random container ends, its
// application asks for another, and Schedule is called, every time. Now and then
// a whole application is replaced. The virtual clock runs at the target rate, so
// that reviews are paid for as they would be in life.
//
// It takes its own time; run it with -benchtime 1x.
func BenchmarkChurn(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // the collector shares the core
	for _, kind := range churnKinds {
		b.Run(cmp.Or(string(kind), "users"), func(b *testing.B) {
			var small, large time.Duration
			var memory runtime.MemStats
			for b.Loop() {
				small, large = newChurn(b, kind, 1000).cost(), newChurn(b, kind, 10_000).cost()
			}
			runtime.ReadMemStats(&memory)
			rate, growth := float64(time.Second)/float64(large), float64(large)/float64(small)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(rate, "allocations/s")
			b.ReportMetric(growth, "x-cost-of-a-tenth")
			b.ReportMetric(float64(memory.Sys>>20), "MiB")
			if rate < targetRate || growth > targetGrowth || memory.Sys > uint64(targetMemory) {
				b.Errorf("%.0f allocations a second in %d MiB, at %.2f times the cost of a tenth; "+
					"the targets are %d, %v and %d",
					rate, memory.Sys>>20, growth, targetRate, targetMemory, targetGrowth)
			}
		})
	}
}

// With no kind, the policy is "users" and preemption is on.
var churnKinds = []queues.Kind{queues.FIFO, queues.Capacity, queues.Fair, ""}

var churnSizes = []resource.Resource{
	{Memory: resource.GiB, CPU: resource.Core},
	{Memory: 2 * resource.GiB, CPU: resource.Core},
	{Memory: 8 * resource.GiB, CPU: resource.Core},
	{Memory: resource.GiB, CPU: 2 * resource.Core},
	{Memory: 4 * resource.GiB, CPU: 2 * resource.Core},
}

type churn struct {
	tb      testing.TB
	s       *Scheduler
	random  *rand.Rand
	now     time.Time
	leaves  []string
	apps    []string // a ring, oldest first
	oldest  int
	tasks   []*Allocation
	masters map[string]*Allocation
	ids     uint64
	granted int
}

func newChurn(tb testing.TB, kind queues.Kind, size int) *churn {
	c := &churn{tb: tb, random: rand.New(rand.NewPCG(1, 2)), now: time.Unix(0, 0), masters: map[string]*Allocation{}}
	config := queues.Config{Kind: kind}
	for i := range size / 250 {
		parent := queues.Queue{Name: fmt.Sprint("p", i)}
		for j := range 25 {
			q := queues.Queue{Name: fmt.Sprint("q", j)}
			if j%5 == 0 {
				q.Max.CPU = new(100 * resource.Core)
			}
			switch {
			case kind == "":
				q.Weight = new(float64(1 + j%3))
			case kind == queues.Fair:
				q.Weight, q.Policy = new(float64(1+j%3)), []queues.Policy{queues.PolicyFair, queues.PolicyDRF}[j%2]
			case kind == queues.Capacity && j%4 == 0:
				q.MinUserLimitPercent = new(25.0)
			}
			parent.Queues, c.leaves = append(parent.Queues, q), append(c.leaves, parent.Name+"."+q.Name)
		}
		config.Root.Queues = append(config.Root.Queues, parent)
	}
	var err error
	c.s, err = New(config)
	c.must(err)
	for i := range size {
		capacity := resource.Resource{Memory: 48 * resource.GiB, CPU: 16 * resource.Core}
		c.must(c.s.SetNode(Node{Name: fmt.Sprint("n", i), Rack: fmt.Sprint("r", i/40), Capacity: capacity}))
	}
	for range size {
		c.apps = append(c.apps, c.addApp())
	}
	c.schedule()
	return c
}

func (c *churn) must(err error) {
	if err != nil {
		c.tb.Fatal(err)
	}
}

func (c *churn) addApp() string {
	c.ids++
	spec := App{
		ID: fmt.Sprint("app", c.ids), User: fmt.Sprint("user", c.random.IntN(5)), Submitted: c.now,
		Queue:  c.leaves[c.random.IntN(len(c.leaves))],
		Master: resource.Resource{Memory: 256 * resource.MiB, CPU: resource.Core / 10},
		Task:   churnSizes[c.random.IntN(len(churnSizes))],
	}
	c.must(c.s.AddApp(spec))
	c.must(c.s.Ask(spec.ID, Ask{Count: 1, Master: true, Resource: spec.Master}))
	c.must(c.s.Ask(spec.ID, Ask{ID: c.ids, Count: 30, Resource: spec.Task}))
	return spec.ID
}

func (c *churn) schedule() {
	d := c.s.Schedule(c.now)
	for _, granted := range d.Granted {
		if granted.Master {
			c.masters[granted.App] = granted
		} else {
			c.tasks = append(c.tasks, granted)
		}
	}
	for _, id := range d.Shares {
		c.s.Share(id)
	}
	c.granted += len(d.Granted)
}

func (c *churn) run(allocations int) {
	for step, end := 1, c.granted+allocations; c.granted < end; step++ {
		c.now = c.now.Add(time.Second / targetRate)
		i, last := c.random.IntN(len(c.tasks)), len(c.tasks)-1
		task := c.tasks[i]
		c.tasks[i], c.tasks = c.tasks[last], c.tasks[:last]
		c.s.Release(task)
		if !task.app.removed {
			c.ids++
			c.must(c.s.Ask(task.App, Ask{ID: c.ids, Count: 1, Resource: task.Resource}))
		}
		if step%500 == 0 {
			id := c.apps[c.oldest]
			c.s.RemoveApp(id)
			c.s.Release(c.masters[id])
			delete(c.masters, id)
			c.apps[c.oldest], c.oldest = c.addApp(), (c.oldest+1)%len(c.apps)
		}
		c.schedule()
	}
}

// cost is the processor time that one allocation takes, with its ask and release.
func (c *churn) cost() time.Duration {
	const warmUp, measured = 500_000, 500_000
	c.run(warmUp)
	start := processorTime(c.tb)
	c.run(measured)
	cost := (processorTime(c.tb) - start) / measured
	c.must(c.s.Check())
	if p := c.s.partitions[0]; p.dominantShare(p.root.used.amount()) < 0.85 {
		c.tb.Fatalf("only %v of the cluster is in use", c.s.resource(p.root.used))
	}
	return cost
}

func processorTime(tb testing.TB) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		tb.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// A cluster too large to review on every call still fills, and its sums stay right.
func TestSpacedReviews(t *testing.T) {
	for _, kind := range churnKinds {
		c := newChurn(t, kind, 250)
		c.run(20_000)
		c.must(c.s.Check())
		if p := c.s.partitions[0]; p.dominantShare(p.root.used.amount()) < 0.85 {
			t.Errorf("%s: only %v of the cluster is in use", kind, c.s.resource(p.root.used))
		}
	}
}
