package scale

import (
	"flag"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/rm"
	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/test/etcdtest"
)

var (
	nodes  = flag.Int("nodes", 5000, "how many nodes the benchmarks simulate")
	apps   = flag.Int("apps", 1000, "how many applications run on them")
	period = flag.Int("seconds", 30, "how long BenchmarkManager rests, and how long it paces asks")
	asks   = flag.Int("asks", 50, "how many asks a second BenchmarkManager times")
)

const (
	heldPerApp  = 10 // tasks that run throughout
	burstPerApp = 25 // tasks that run at saturation
)

// A trial is a ResourceManager with its default settings, and a simulator.
type trial struct {
	*operator
	*Simulator
	*e2e.Cluster
	nodes, apps int
}

// newTrial passes the flags to "bobbin cluster init".
func newTrial(t testing.TB, nodes, apps int, flags ...string) *trial {
	sh := e2e.NewShell(t)
	cluster := sh.InitCluster(1, flags...)
	manager := cluster.Manager
	queues := make([]string, 10)
	for i := range queues {
		queues[i] = fmt.Sprint("team-", i)
		for _, d := range append(cluster.Standbys, manager) {
			d.Replace("- name: default", "- name: "+queues[i]+"\n    - name: default")
		}
	}
	if nodes > 5000 { // As docs/scale.md advises.
		for _, d := range append(cluster.Standbys, manager) {
			d.Append(fmt.Sprintf("timeouts: {node: %dms, master: 5m}", 3*nodes))
		}
	}
	manager.Start()
	config, err := rm.Load(sh.Path(manager.Config))
	check(t, err)
	secret, err := os.ReadFile(config.Authority)
	check(t, err)
	authority, err := auth.ParseAuthority(secret)
	check(t, err)

	r := &trial{operator: newOperator(t, sh), Cluster: cluster, nodes: nodes, apps: apps}
	r.Simulator, err = NewSimulator(t.Context(), r.config.Addresses, authority, nodes)
	check(t, err)
	t.Cleanup(r.Close)
	check(t, r.Submit(v1.NewClientServiceClient(r.manager, rpc.ManagerURL, rpc.ClientOptions()), r.apps, queues))
	check(t, r.Hold(heldPerApp))
	for _, standby := range cluster.Standbys {
		standby.Start()
	}
	return r
}

// A cost is what one load took of the ResourceManager.
type cost struct {
	seconds float64 // of the load
	// The rest is measured until the history has stored the logs.
	whole, cpuSeconds, loopSeconds, routineBeats, resident float64
}

// measure runs a load of so many tasks. The ResourceManager must count each as
// granted and completed, and still have every node.
func (r *trial) measure(tasks int, load func() error) cost {
	r.t.Helper()
	before, beats, start := r.scrape("/metrics"), r.RoutineBeats(), time.Now()
	check(r.t, load())
	seconds := time.Since(start).Seconds()
	check(r.t, r.AwaitLogs()) // Storing them is part of the cost.
	whole, beats, after := time.Since(start).Seconds(), r.RoutineBeats()-beats, r.scrape("/metrics")
	growth := func(series string) float64 { return after(series) - before(series) }
	granted, completed := growth("bobbin_containers_granted_total"), growth(`bobbin_containers_ended_total{reason="completed"}`)
	if int(granted) != tasks || int(completed) != tasks {
		r.t.Errorf("of %d tasks, %.0f were granted and %.0f completed", tasks, granted, completed)
	}
	if running := after(`bobbin_nodes{state="running"}`); int(running) != r.nodes {
		r.t.Errorf("%.0f of %d nodes run, and %.0f are lost", running, r.nodes, after(`bobbin_nodes{state="lost"}`))
	}
	return cost{
		seconds: seconds, whole: whole, routineBeats: float64(beats), resident: after("process_resident_memory_bytes"),
		cpuSeconds: growth("process_cpu_seconds_total"), loopSeconds: growth("bobbin_loop_turn_seconds_sum"),
	}
}

func BenchmarkManager(b *testing.B) {
	// The simulator shares the ResourceManager's cores, so it spends memory to spare them.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	r, period := newTrial(b, *nodes, *apps), *period
	for b.Loop() {
		rest := r.measure(0, func() error { return r.Idle(time.Duration(period) * time.Second) })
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
		meet(b, "allocations/s", float64(tasks)/full.seconds, 2500, math.Inf(1))
		meet(b, "CPU-ms/allocation", 1e3*perTask(full, tasks), 0, 0.25)
		meet(b, "p99-ms", percentile(99), 0, 50)
		meet(b, "KiB/node", max(rest.resident, paced.resident)/1024/float64(r.nodes), 0, 60)
	}
}

// meet reports a figure, and fails the benchmark if it lies outside its target.
func meet(b *testing.B, unit string, figure, least, most float64) {
	b.ReportMetric(figure, unit)
	if figure < least || figure > most {
		b.Errorf("missed: %.4g %s, and the target is %g to %g", figure, unit, least, most)
	}
}

// BenchmarkFailover saturates a ResourceManager that has a standby, which must not take over. It
// then kills it, so that all nodes and masters register with the standby at once.
func BenchmarkFailover(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	r := newTrial(b, *nodes, *apps, "--managers", "2", "--etcd", etcdtest.Start(b))
	for b.Loop() {
		tasks := r.apps * burstPerApp
		full := r.measure(tasks, func() error { return r.Saturate(tasks) }) // A successor would have counted fewer.
		b.Logf("at saturation: %.0f allocations a second; %s", float64(tasks)/full.seconds, full)

		r.Manager.Stop(syscall.SIGKILL)
		killed := time.Now()
		check(b, r.AwaitRegistrations())
		b.Logf("all nodes had registered again after %v", time.Since(killed))
		check(b, r.Saturate(r.apps))
		b.Logf("all masters had run a new task after %v", time.Since(killed))
		b.Log("at rest: ", r.measure(0, func() error { return r.Idle(time.Second) }))
	}
}

func (c cost) String() string {
	return fmt.Sprintf("%.2f cores in all, the loop busy %.0f%% of the time, %.0f MiB resident",
		c.cpuSeconds/c.whole, 100*c.loopSeconds/c.whole, c.resident/mib)
}
