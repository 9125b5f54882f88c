package scale

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/rm"
	"github.com/bobbin-run/bobbin/test/e2e"
)

var (
	nodes = flag.Int("nodes", 5000, "how many nodes BenchmarkManager simulates, with an application for each five")
	asks  = flag.Int("asks", 50, "how many asks a second BenchmarkManager times")
)

const (
	nodesPerApp = 5
	heldPerApp  = 10 // tasks that run throughout
	burstPerApp = 15 // tasks that run at saturation
)

// A trial is a ResourceManager with its default settings, and a simulator.
type trial struct {
	*operator
	*Simulator
	admin       *e2e.Shell
	nodes, apps int
}

func newTrial(t testing.TB, nodes int) *trial {
	sh := e2e.NewShell(t)
	cluster := sh.InitCluster(1)
	manager := cluster.Manager
	queues := make([]string, 10)
	for i := range queues {
		queues[i] = fmt.Sprint("team-", i)
		manager.Replace("- name: default", "- name: "+queues[i]+"\n    - name: default")
	}
	manager.Start()
	config, err := rm.Load(sh.Path(manager.Config))
	check(t, err)
	secret, err := os.ReadFile(config.Authority)
	check(t, err)
	authority, err := auth.ParseAuthority(secret)
	check(t, err)

	r := &trial{operator: newOperator(t, sh), admin: cluster.Admin, nodes: nodes, apps: nodes / nodesPerApp}
	r.Simulator, err = NewSimulator(t.Context(), r.config.Addresses, authority, nodes)
	check(t, err)
	t.Cleanup(r.Close)
	check(t, r.Submit(v1.NewClientServiceClient(r.manager, rpc.ManagerURL, rpc.ClientOptions()), r.apps, queues))
	check(t, r.Hold(heldPerApp))
	return r
}

// A cost is what one load took of the ResourceManager.
type cost struct {
	seconds, cpuSeconds, loopSeconds, routineBeats, resident float64
}

// measure runs a load of so many tasks. The ResourceManager must count each as
// granted and completed, and still have every node.
func (r *trial) measure(tasks int, load func() error) cost {
	r.t.Helper()
	before, beats, start := r.scrape("/metrics"), r.RoutineBeats(), time.Now()
	check(r.t, load())
	seconds, beats, after := time.Since(start).Seconds(), r.RoutineBeats()-beats, r.scrape("/metrics")
	growth := func(series string) float64 { return after(series) - before(series) }
	granted, completed := growth("bobbin_containers_granted_total"), growth(`bobbin_containers_ended_total{reason="completed"}`)
	if int(granted) != tasks || int(completed) != tasks {
		r.t.Errorf("of %d tasks, %.0f were granted and %.0f completed", tasks, granted, completed)
	}
	if running := after(`bobbin_nodes{state="running"}`); int(running) != r.nodes {
		r.t.Errorf("%.0f of %d nodes run, and %.0f are lost", running, r.nodes, after(`bobbin_nodes{state="lost"}`))
	}
	return cost{
		seconds: seconds, routineBeats: float64(beats), resident: after("process_resident_memory_bytes"),
		cpuSeconds: growth("process_cpu_seconds_total"), loopSeconds: growth("bobbin_loop_turn_seconds_sum"),
	}
}

func BenchmarkManager(b *testing.B) {
	// The simulator shares the ResourceManager's cores, so it spends memory to spare them.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	const period = 30 // seconds: twice the silence after which a node is lost
	r := newTrial(b, *nodes)
	for b.Loop() {
		rest := r.measure(0, func() error { return r.Idle(period * time.Second) })
		perBeat := rest.cpuSeconds / rest.routineBeats
		perTask := func(c cost, tasks int) float64 { return (c.cpuSeconds - c.routineBeats*perBeat) / float64(tasks) }
		b.Logf("at rest: %.0f heartbeats a second, each %.0f µs of CPU; %s", rest.routineBeats/rest.seconds, 1e6*perBeat, rest)

		var waits []time.Duration
		rate := *asks
		paced := r.measure(rate*period, func() (err error) {
			waits, err = r.Pace(rate*period, rate, time.Second)
			return err
		})
		percentile := func(p int) float64 { return 1e3 * waits[(len(waits)-1)*p/100].Seconds() }
		b.Logf("at %d asks a second: ask to grant %.1f ms (median), %.1f ms (99%%), %.1f ms (longest); each %.0f µs of CPU; %s",
			rate, percentile(50), percentile(99), percentile(100), 1e6*perTask(paced, len(waits)), paced)

		tasks := r.apps * burstPerApp
		full := r.measure(tasks, func() error { return r.Saturate(tasks) })
		b.Logf("at saturation: %.0f allocations a second, each %.0f µs of CPU; %s",
			float64(tasks)/full.seconds, 1e6*perTask(full, tasks), full)

		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(tasks)/full.seconds, "allocations/s")
		b.ReportMetric(percentile(99), "p99-ms")
		b.ReportMetric(max(rest.resident, paced.resident, full.resident)/mib, "resident-MiB")
	}
}

func (c cost) String() string {
	return fmt.Sprintf("%.2f cores in all, the loop busy %.0f%% of the time, %.0f MiB resident",
		c.cpuSeconds/c.seconds, 100*c.loopSeconds/c.seconds, c.resident/mib)
}
