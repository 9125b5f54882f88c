// Bench measures Bobbin beside Hadoop on YARN, Spark, DuckDB and plain programs, and
// holds it to its targets. Run it from the root of a checkout, on an idle Linux machine:
//
//	go run ./test/bench
//	go run ./test/bench -rows wordcount,terasort -systems bobbin,plain -runs 5
//
// It prints Markdown, and its progress on standard error. It fails if an output is
// wrong or a target is missed. The peers are installed and the tables generated once, in
// the cache of package peers. All else, up to 5 GB, is in TMPDIR and goes when the command ends.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/bobbin-run/bobbin/test/e2e"
)

// The systems that -systems chooses from.
const (
	bobbinSystem = "bobbin"
	hadoopSystem = "hadoop"
	sparkSystem  = "spark"
	duckDBSystem = "duckdb"
	plainSystem  = "plain"
	// schedulersSystem is Ray, Dask, HyperQueue and Nomad.
	schedulersSystem = "schedulers"
)

var allSystems = []string{bobbinSystem, hadoopSystem, sparkSystem, duckDBSystem, schedulersSystem, plainSystem}

type options struct {
	rows, systems []string
	runs          int // zero leaves it to each row
	smoke         bool
	engine        string
}

// dirVariable tells the second stage where the first has left its work.
const dirVariable = "BOBBIN_BENCH_DIR"

// The command has two stages. The first installs and builds, which takes the
// network, and clears up after the second, however that ends. The second measures,
// in a network of its own that has only loopback: MapReduce's servers listen on every
// interface, and no setting stops them.
func main() {
	log.SetFlags(log.Ltime)
	o := parseFlags()
	var err error
	if dir := os.Getenv(dirVariable); dir != "" {
		err = measureIn(dir, o)
	} else {
		err = supervise(o)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() options {
	o := options{systems: allSystems}
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	subsetFlag("rows", &o.rows, names)
	subsetFlag("systems", &o.systems, allSystems)
	flag.IntVar(&o.runs, "runs", 0, "timed runs of each system in each row (default: 3 or more, by the row)")
	flag.StringVar(&o.engine, "engine", "wasmtime", "the fastest engine that Bobbin's node has: wasmtime, as in a release, or wazero")
	flag.BoolVar(&o.smoke, "smoke", false, "run everything once, small and cold, to check the outputs; judge no target")
	flag.Parse()
	if flag.NArg() > 0 || o.runs < 0 || o.engine != "wasmtime" && o.engine != "wazero" {
		flag.Usage()
		os.Exit(2)
	}
	return o
}

// chosenRows returns the rows to measure, in their order.
func (o options) chosenRows() []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool {
		if o.rows == nil {
			return r.onRequest && !o.smoke
		}
		return !slices.Contains(o.rows, r.name)
	})
}

func (o options) hasRow(name string) bool {
	return slices.ContainsFunc(o.chosenRows(), func(r row) bool { return r.name == name })
}

// needsDuckDB reports whether DuckDB is timed or checks outputs.
func (o options) needsDuckDB() bool {
	return o.has(duckDBSystem) && o.hasRow("wordcount") || slices.ContainsFunc(o.chosenRows(), func(r row) bool { return r.onTables })
}

// subsetFlag defines a flag that sets a list to some of all.
func subsetFlag(name string, list *[]string, all []string) {
	flag.Func(name, "a `list` of some of "+strings.Join(all, ","), func(value string) error {
		*list = strings.Split(value, ",")
		for _, item := range *list {
			if !slices.Contains(all, item) {
				return fmt.Errorf("%q is not one of %s", item, strings.Join(all, ", "))
			}
		}
		return nil
	})
}

func (o options) has(system string) bool { return slices.Contains(o.systems, system) }

func supervise(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := checkTools(o); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "bobbin-bench-")
	if err != nil {
		return err
	}
	b := &bench{options: o, dir: dir}
	defer func() { err = errors.Join(err, b.purgeNodes(), e2e.Demolish(dir)) }()
	if err := os.Chmod(dir, 0o755); err != nil { // Containers have user ids of their own.
		return err
	}
	if err := b.build(ctx); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	second := exec.CommandContext(ctx, self, os.Args[1:]...)
	second.Dir, second.Env = dir, append(os.Environ(), dirVariable+"="+dir)
	second.Stdout, second.Stderr = os.Stdout, os.Stderr
	if err := startConfined(second); err != nil {
		return err
	}
	if err := second.Wait(); err != nil {
		return fmt.Errorf("the benchmark failed: %w", errors.Join(context.Cause(ctx), err))
	}
	return nil
}

func measureIn(dir string, o options) error {
	if err := raiseLoopback(); err != nil {
		return err
	}
	b := &bench{options: o, dir: dir}
	defer b.stop()
	var results []result
	for _, r := range o.chosenRows() {
		measured, err := b.measure(r)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		results = append(results, measured...)
	}
	missed := printResults(os.Stdout, results, !o.smoke)
	for _, note := range b.notes {
		fmt.Printf("\n%s.\n", note)
	}
	if err := b.printSetup(os.Stdout); err != nil {
		return err
	}
	if missed > 0 {
		return fmt.Errorf("targets missed: %d", missed)
	}
	return nil
}
