package main

import (
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/test/e2e"
)

// A row is one kind of work, and what Bobbin has to achieve at it.
type row struct {
	name, title string
	unit        unit
	runs        int
	warmUp      bool
	cold        []string // entrants that go without the warm-up
	entrants    func(*bench) ([]entrant, error)
	// parts take the place of entrants in a row of several pieces of work. The targets are for their geometric mean.
	parts   func(*bench) ([]part, error)
	targets []target
	most    float64  // unless it is zero, the figure that Bobbin must stay below
	jobs    []string // the folders of Bobbin's jobs
	// onTables says that DuckDB checks the row's outputs, even where it is not timed.
	onTables bool
	// onRequest says that the row takes so long that it runs only if -rows names it, or in a smoke test.
	onRequest bool
}

func (r row) partsOn(b *bench) ([]part, error) {
	if r.parts != nil {
		return r.parts(b)
	}
	entrants, err := r.entrants(b)
	return []part{{entrants: entrants}}, err
}

type unit string

const (
	seconds    unit = "s"
	cpuSeconds unit = "s of CPU"
	perSecond  unit = "a second"
	mebibytes  unit = "MiB"
)

// A target says how many times better than a rival Bobbin must be. A negative one says how many it may be at most.
type target struct {
	rival string
	times float64
}

// The entrants, as the tables name them.
const (
	bobbinName      = "Bobbin"
	firstRunName    = "Bobbin's first run of the bundle, with upload and compilation"
	hadoopName      = "Hadoop on YARN"
	coldSparkName   = "Spark with its start-up"
	warmSparkName   = "Spark in a running session"
	countName       = "Plain Go on one thread"
	sortName        = "sort"
	shellName       = "YARN's distributed shell"
	capacityName    = "Hadoop's CapacityScheduler"
	xargsName       = "xargs"
	duckDBName      = "DuckDB"
	queryAloneName  = "DuckDB's query alone"
	plainName       = "The same code as a plain program on one thread"
	pySparkName     = "PySpark in a running session"
	wasmName        = "Bobbin, with a wasm module"
	fewPairsName    = "Bobbin with 30 maps and 30 reducers"
	unshapedName    = "Bobbin on links without limits"
	standaloneName  = "Spark's standalone cluster"
	sparkOnYARNName = "Spark on YARN"
	keepingName     = "With --incremental, the first time"
	unchangedName   = "Again, with nothing changed"
	addedName       = "Again, with one file added"
	scaleOneName    = "Bobbin at scale 1"
)

var wordCountJobs, tpchJobs = []string{"examples/wordcount"}, []string{"examples/tpch"}

// freshJVMs do a long job in processes that end with it, so a warm-up would only add minutes.
var freshJVMs = []string{hadoopName, coldSparkName}

// The rows that start clusters of their own come first, while none holds YARN's ports.
var rows = []row{
	{
		name: "idle", title: "Idle RM plus NM, proportional memory", unit: mebibytes, runs: 3, entrants: (*bench).idle,
		targets: []target{{hadoopName, 10}},
	},
	{name: "rested", title: "The same after one small job", unit: mebibytes, runs: 3, entrants: (*bench).rested, jobs: wordCountJobs},
	{
		name: "small", title: "Word count, 20 kB", unit: seconds, runs: 5, warmUp: true, entrants: (*bench).smallJob,
		jobs: wordCountJobs, targets: []target{{hadoopName, 100}}, most: 0.2,
	},
	{
		name: "wordcount", title: "Word count, 240 MB", unit: seconds, runs: 3, warmUp: true, cold: freshJVMs,
		entrants: (*bench).wordCount, jobs: wordCountJobs,
		targets: []target{{hadoopName, 6}, {coldSparkName, 5}, {countName, 1}, {duckDBName, 1}},
	},
	{
		name: "terasort", title: "Terasort, 1 GB", unit: seconds, runs: 3, warmUp: true, cold: freshJVMs, entrants: (*bench).terasort,
		jobs: []string{"examples/terasort"}, targets: []target{{hadoopName, 4}, {sortName, 1}},
	},
	{
		name: "tpch", title: "TPC-H at scale 1, Parquet", unit: seconds, runs: 3, warmUp: true, parts: tpch("parquet"),
		jobs: tpchJobs, onTables: true, targets: []target{{duckDBName, 1.0 / 4}, {warmSparkName, 2}},
	},
	{
		name: "tpch-csv", title: "TPC-H at scale 1, CSV", unit: seconds, runs: 3, warmUp: true, parts: tpch("csv"),
		jobs: tpchJobs, onTables: true, targets: []target{{duckDBName, 1 / 1.5}},
	},
	{
		name: "tpch-10", title: fmt.Sprintf("TPC-H at scale 10, Parquet, workers of %d MiB", smallWorkerMiB), unit: seconds,
		runs: 3, warmUp: true, parts: (*bench).tenfold,
		jobs: tpchJobs, onTables: true, onRequest: true, targets: []target{{scaleOneName, 1.0 / 12}},
	},
	{
		name: "combine", title: "A job's own Combine of structs, 6 million rows of Parquet", unit: seconds, runs: 3, warmUp: true,
		entrants: (*bench).combine, jobs: []string{combineJob}, onTables: true, targets: []target{{duckDBName, 1.0 / 8}},
	},
	{
		name: "pagerank", title: "PageRank, 10 rounds on 10 million edges", unit: seconds, runs: 3, warmUp: true,
		entrants: (*bench).pageRank, jobs: []string{"examples/pagerank"}, onTables: true, targets: []target{{warmSparkName, 2}},
	},
	{
		name: "native", title: "A job's own code: Go, --native", unit: seconds, runs: 3, warmUp: true,
		entrants: ownCode(nativeLogs, goLogs), jobs: []string{nativeLogs}, targets: []target{{plainName, 1 / 0.7}},
	},
	{
		name: "wasmtime", title: "A job's own code: Go, Wasmtime", unit: seconds, runs: 3, warmUp: true,
		entrants: ownCode(goLogs, goLogs, "--engine", "wasmtime"), jobs: []string{goLogs}, targets: []target{{plainName, 1.0 / 2}},
	},
	{
		name: "wazero", title: "A job's own code: Go, wazero", unit: seconds, runs: 3, warmUp: true,
		entrants: ownCode(goLogs, goLogs, "--engine", "wazero"), jobs: []string{goLogs},
	},
	{
		name: "rust", title: "A job's own code: Rust, Wasmtime", unit: seconds, runs: 3, warmUp: true,
		entrants: ownCode(rustLogs, rustLogs, "--engine", "wasmtime"), jobs: []string{rustLogs}, targets: []target{{plainName, 1}},
	},
	{
		name: "python", title: "Word count in Python, 240 MB", unit: seconds, runs: 3, warmUp: true,
		entrants: (*bench).countInPython, jobs: []string{pythonCount}, targets: []target{{pySparkName, 2}},
	},
	{
		name: "small-rust", title: "Word count in Rust, 20 kB", unit: seconds, runs: 5, warmUp: true,
		entrants: smallJobIn(rustCount), jobs: []string{rustCount}, most: 0.2,
	},
	{
		name: "small-python", title: "Word count in Python, 20 kB", unit: seconds, runs: 5, warmUp: true,
		entrants: smallJobIn(pythonCount), jobs: []string{pythonCount}, most: 0.5,
	},
	{name: "pandas", title: "A pandas script as a task", unit: cpuSeconds, runs: 5, warmUp: true, entrants: (*bench).pandasTask, most: 1},
	{
		name: "noop", title: "No-op containers", unit: perSecond, runs: 3, warmUp: true, entrants: (*bench).noOps,
		targets: []target{{wasmName, -1}, {shellName, 50}, {xargsName, 1 / 2.5}},
	},
	{
		name: "pairs", title: "Word count of 6 MB, with 300 maps and 300 reducers", unit: seconds, runs: 3, warmUp: true,
		entrants: (*bench).pairs, jobs: wordCountJobs, targets: []target{{fewPairsName, 1.0 / 8}},
	},
	{
		name: "network", title: "Four nodes on links of 1 Gbit/s and 1 ms", unit: seconds, runs: 3, warmUp: true,
		parts: (*bench).onNetwork, jobs: []string{"examples/terasort", "examples/tpch"}, onTables: true, onRequest: true,
	},
	{
		name: "rerun", title: "Word count, 100 files, 1 GB", unit: seconds, runs: 3, warmUp: true, cold: reruns,
		entrants: (*bench).countAgain, jobs: wordCountJobs, targets: rerunTargets(5),
	},
	{
		name: "rerun-q1", title: "TPC-H Q1, 100 files of Parquet, 1 GB", unit: seconds, runs: 3, warmUp: true, cold: reruns,
		entrants: (*bench).queryAgain, jobs: tpchJobs, onTables: true, targets: rerunTargets(10),
	},
	{
		name: "spark-start", title: "Spark on a cluster: until two executors are ready", unit: seconds, runs: 5, warmUp: true,
		entrants: (*bench).sparkStarts, onRequest: true, targets: []target{{standaloneName, 1}},
	},
	{
		// The JVMs get faster for the first five rounds, so the median must lie after those.
		name: "spark-q5", title: "Spark on a cluster: TPC-H Q5 at scale 1", unit: seconds, runs: 15, warmUp: true,
		entrants: (*bench).sparkQueries, onTables: true, onRequest: true, targets: []target{{standaloneName, 1 / 1.05}},
	},
	{
		name: "scheduler", title: "Scheduler core, 10,000 nodes: allocations", unit: perSecond, runs: 3, warmUp: true,
		entrants: (*bench).schedulers,
		targets:  []target{{capacityName, 10}},
	},
}

// frameworks returns the entrants that every job has.
func (b *bench) frameworks(j job) []entrant {
	return []entrant{
		j.entrant(bobbinSystem, bobbinName, b.runOnBobbin),
		j.entrant(hadoopSystem, hadoopName, b.runOnHadoop),
		j.entrant(sparkSystem, coldSparkName, b.runOnColdSpark),
		j.entrant(sparkSystem, warmSparkName, b.warmSpark()),
	}
}

func (b *bench) smallWordCount() (job, error) {
	text, err := e2e.Dictionary()
	if err != nil {
		return job{}, err
	}
	return wordCountJob(b.path("small.txt"), text[:20_000])
}

func (b *bench) smallJob() ([]entrant, error) {
	j, err := b.smallWordCount()
	return b.frameworks(j), err
}

// corpus is the large text. Even the smoke test's part of it holds a byte that is not UTF-8.
func (b *bench) corpus() ([]byte, error) {
	text, err := e2e.Dictionary()
	if err != nil {
		return nil, err
	}
	return slices.Repeat(text[:b.size(len(text), 4_000_000)], b.size(6, 1)), nil
}

func (b *bench) wordCount() ([]entrant, error) {
	text, err := b.corpus()
	if err != nil {
		return nil, err
	}
	j, err := wordCountJob(b.path("corpus.txt"), text)
	if err != nil {
		return nil, err
	}
	duckDB, err := b.countInDuckDB(j, text)
	return append(b.frameworks(j), duckDB, j.entrant(plainSystem, countName, countPlainly)), err
}

func (b *bench) terasort() ([]entrant, error) {
	j, err := terasortJob(b.path("records.txt"), b.size(10_000_000, 50_000))
	return append(b.frameworks(j), j.entrant(plainSystem, sortName, b.sortPlainly)), err
}
