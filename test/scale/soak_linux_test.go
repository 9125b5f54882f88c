package scale

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-run/bobbin/test/e2e"
)

var jobs = flag.Int("jobs", 10_000, "how many jobs BenchmarkSoak runs")

const clients = 4

// A soak is a cluster of one node, whose limits on what it keeps are low enough
// to be reached early. The defaults would keep everything of 10,000 jobs.
type soak struct {
	*operator
	sh      *e2e.Shell
	cluster *e2e.Cluster
	bundle  string
	done    int // jobs
}

func newSoak(t testing.TB, kept int) *soak {
	cluster := e2e.NewShell(t).InitCluster(1)
	cluster.Manager.Append(fmt.Sprintf("limits: {ended_applications: %d, audit_log: 128KiB}\nhistory: {max_size: 4MiB}", kept))
	cluster.Nodes[0].Append("retention: {log_size: 1MiB}")
	cluster.Start()
	sh := cluster.Admin
	sh.Write("text", e2e.Text(1, 20_000))
	return &soak{operator: newOperator(t, sh), sh: sh, cluster: cluster, bundle: e2e.Bundle(t, e2e.WordCount)}
}

// job runs one from the command line. Of every five, one is a word count, one
// is a program that fails, and three are programs that succeed.
func (s *soak) job(number int) error {
	word, output := fmt.Sprint("job-", number), s.sh.Path(fmt.Sprint("out-", number))
	var result e2e.Result
	var ok bool
	switch number % 5 {
	case 0:
		result = s.sh.Run("run", s.bundle, "--input", "text", "--output", output)
		_, err := os.Stat(filepath.Join(output, "_SUCCESS"))
		ok = result.Status == 0 && err == nil
	case 1:
		result = s.sh.Run("exec", "sh", "-c", "echo "+word+"; exit 3")
		ok = result.Status != 0 && strings.Contains(result.Stdout, word)
	default:
		result = s.sh.Run("exec", "echo", word)
		ok = result.Status == 0 && strings.Contains(result.Stdout, word)
	}
	if !ok {
		return fmt.Errorf("%s: %+v", word, result)
	}
	return os.RemoveAll(output)
}

// round runs more jobs, and reads the gauges once the node has cleaned up after them.
func (s *soak) round(jobs int) []reading {
	group, ctx := errgroup.WithContext(s.t.Context())
	group.SetLimit(clients)
	for number := s.done; number < s.done+jobs && ctx.Err() == nil; number++ {
		group.Go(func() error { return s.job(number) })
	}
	check(s.t, group.Wait())
	s.done += jobs
	e2e.Eventually(s.t, "the node holds no application, has no child process, and has handed over its logs", func() bool {
		held, err := os.ReadDir(s.sh.Path("cluster/data/node-1/applications"))
		check(s.t, err)
		return len(held) == 0 && s.children(s.cluster.Nodes[0].PID()) == 0 &&
			s.scrape("/metrics/nodes/node-1")("bobbin_node_logs_waiting") == 0
	})
	return slices.Concat(
		s.read("RM", "/metrics", "/debug/pprof", "cluster/data/resourcemanager"),
		s.read("NM", "/metrics/nodes/node-1", "/debug/nodes/node-1/pprof", "cluster/data/node-1"),
	)
}

// A reading is the value of a gauge, which counts as flat while it rises by no more than slack.
type reading struct {
	gauge        string
	value, slack float64
}

func (s *soak) read(name, metrics, profiles, dataDir string) []reading {
	resident := s.scrape(metrics)("process_resident_memory_bytes")
	for range 2 { // the second collection takes what pools held
		s.get(profiles + "/heap?gc=1")
	}
	now := s.scrape(metrics)
	return []reading{
		{name + " resident MiB", resident / mib, 8},
		{name + " live heap MiB", now("go_gc_heap_live_bytes") / mib, 1},
		{name + " descriptors", now("process_open_fds"), 4},
		{name + " goroutines", now("go_goroutines"), 8},
		{name + " disk MiB", float64(s.diskUse(dataDir)) / mib, 2},
	}
}

// children counts a process's children, and those that it has yet to reap.
func (s *soak) children(pid int) (count int) {
	statuses, err := filepath.Glob("/proc/[0-9]*/status")
	check(s.t, err)
	for _, file := range statuses {
		status, _ := os.ReadFile(file) // the process may have gone
		count += strings.Count(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid))
	}
	return count
}

// diskUse counts blocks, so that empty folders and small files weigh what they cost.
func (s *soak) diskUse(dir string) (bytes int64) {
	check(s.t, filepath.WalkDir(s.sh.Path(dir), func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) == nil { // it may have just expired
			bytes += 512 * stat.Blocks
		}
		return nil
	}))
	if bytes == 0 {
		s.t.Fatalf("there is nothing in %s", dir)
	}
	return bytes
}

// run fails if a gauge is higher in all of the last rounds than in any of the
// first. One round of each would not do: some gauges rise and fall with periodic clean-ups.
func (s *soak) run(rounds, jobsEach int) (table string) {
	var text strings.Builder
	var readings [][]reading
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(columns, "after jobs\t")
	for range rounds {
		readings = append(readings, s.round(jobsEach))
		fmt.Fprint(columns, s.done, "\t")
	}
	span := max(1, rounds*3/10)
	for i, first := range readings[0] {
		var values []float64
		fmt.Fprint(columns, "\n", first.gauge, "\t")
		for _, round := range readings {
			values = append(values, round[i].value)
			fmt.Fprintf(columns, "%.3g\t", round[i].value)
		}
		if early, late := slices.Max(values[:span]), slices.Min(values[rounds-span:]); late > early+first.slack {
			s.t.Errorf("%s grew from %.1f to %.1f", first.gauge, early, late)
		}
	}
	fmt.Fprintln(columns)
	check(s.t, columns.Flush())
	return text.String()
}

func BenchmarkSoak(b *testing.B) {
	const rounds = 10
	s := newSoak(b, 200)
	for b.Loop() {
		fmt.Print(s.run(rounds, *jobs/rounds)) // a benchmark's log is cut after ten lines
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(s.done)/b.Elapsed().Seconds(), "jobs/s")
}
