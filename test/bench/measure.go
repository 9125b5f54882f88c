package main

import (
	"cmp"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/test/peers"
)

// What every system has for a job: two tasks at once, and a master.
const (
	cores     = 2
	taskMiB   = 1024
	masterMiB = 512
	totalMiB  = cores*taskMiB + masterMiB
)

// A bench is one run of the command. Its methods take no context, because the
// first stage kills the second when it is interrupted.
type bench struct {
	options
	dir string

	// The clusters start when a row first needs them, and serve all later rows.
	bobbin     *bobbinCluster
	yarn       *yarnCluster
	network    *network
	standalone daemons // Spark's own cluster
	// notes go below the table.
	notes []string
	// sessions end with the row that opened them.
	sessions []*session
}

func (b *bench) path(names ...string) string { return filepath.Join(b.dir, filepath.Join(names...)) }

// size picks a size by the scale of the run.
func (b *bench) size(full, smoke int) int {
	if b.smoke {
		return smoke
	}
	return full
}

func (b *bench) stop() {
	b.bobbin.stop()
	b.yarn.stop()
	b.network.stop()
	b.standalone.stop()
}

// An entrant is one way to do a row's work.
type entrant struct {
	system, name string
	// run does the work once, checks the outcome, and returns the row's figure.
	run func() (float64, error)
	// aside, if there is one, gets a second figure from each run.
	aside *series
}

// A part is one of several pieces of work in a row. All its parts have entrants of the same names.
type part struct {
	name     string
	entrants []entrant
}

// A series is the figures of one entrant.
type series struct {
	name    string
	figures []float64
}

func (s series) median() float64 {
	sorted, n := slices.Sorted(slices.Values(s.figures)), len(s.figures)
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

type result struct {
	row
	series []series
}

// measure returns the result of a row or, for a row of parts, that of each and then their geometric mean.
func (b *bench) measure(r row) (results []result, err error) {
	defer b.closeSessions()
	parts, err := r.partsOn(b)
	if err != nil {
		return nil, err
	}
	for i := range parts {
		parts[i].entrants = slices.DeleteFunc(parts[i].entrants, func(e entrant) bool { return !b.has(e.system) })
	}
	warmUp, runs := r.warmUp && !b.smoke, cmp.Or(b.runs, b.size(r.runs, 1))
	all, err := takeTurns(r, parts, warmUp, runs)
	if err != nil {
		return nil, err
	}
	whole := result{r, all[0]}
	if len(parts) > 1 {
		for i, p := range parts {
			results = append(results, result{row{title: r.title + ": " + p.name, unit: r.unit}, all[i]})
		}
		whole.title, whole.series = r.title+": geometric mean", geometricMeans(all)
	}
	results = append(results, whole)
	results[0].series = append(results[0].series, b.bobbin.takeFirstRuns()...)
	return results, nil
}

// geometricMeans returns for each entrant and each round the mean over the parts.
func geometricMeans(parts [][]series) []series {
	means := slices.Clone(parts[0])
	for i, first := range parts[0] {
		means[i].figures = make([]float64, len(first.figures))
		for round := range first.figures {
			product := 1.0
			for _, p := range parts {
				product *= p[i].figures[round]
			}
			means[i].figures[round] = math.Pow(product, 1/float64(len(parts)))
		}
	}
	return means
}

// takeTurns runs the entrants of all parts in rounds, every other one backwards, so that a
// drift in the machine's speed favours none of them. It returns the series of each part.
func takeTurns(r row, parts []part, warmUp bool, runs int) ([][]series, error) {
	type turn struct {
		entrant
		part    int
		figures []float64
	}
	var turns []*turn
	for i, p := range parts {
		for _, e := range p.entrants {
			turns = append(turns, &turn{entrant: e, part: i})
		}
	}
	order := slices.Clone(turns)
	for round := range runs + 1 {
		for _, t := range order {
			if round == 0 && (!warmUp || slices.Contains(r.cold, t.name)) {
				continue
			}
			who := strings.TrimPrefix(parts[t.part].name+", "+t.name, ", ")
			figure, err := t.run()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", who, err)
			}
			label := "warm-up"
			if round > 0 {
				label, t.figures = fmt.Sprintf("run %d of %d", round, runs), append(t.figures, figure)
			}
			log.Printf("%s, %s: %s: %s %s", r.name, label, who, number(figure), r.unit)
		}
		if round > 0 || warmUp {
			slices.Reverse(order)
		}
	}
	all := make([][]series, len(parts))
	for _, t := range turns {
		all[t.part] = append(all[t.part], series{t.name, t.figures})
		if t.aside != nil {
			withoutWarmUp := t.aside.figures[len(t.aside.figures)-runs:]
			all[t.part] = append(all[t.part], series{t.aside.name, withoutWarmUp})
		}
	}
	return all, nil
}

// timed returns the seconds that work takes, once the disk has caught up with whatever came before.
func timed(work func() error) (float64, error) {
	syscall.Sync()
	began := time.Now()
	err := work()
	return time.Since(began).Seconds(), err
}

func timeCommand(cmd *exec.Cmd) (float64, error) {
	return timed(func() error { return peers.Run(cmd) })
}

// A job is work on files that several systems can do.
type job struct {
	name  string // of the example, and of the jobs in Java
	input string
	bytes int64
	// flags, if there are any, are given to "bobbin run" in place of the input, which then only names the output.
	flags []string
	// checkReport, if there is one, checks Bobbin's report.
	checkReport func(e2e.Report) error
	// check fails unless the files, in this order, hold the right result.
	check func(parts []string) error
}

// entrant returns an entrant that calls run and checks its output.
// run writes the job's result into a new folder, as part-* files.
func (j job) entrant(system, name string, run func(j job, output string) (seconds float64, err error)) entrant {
	return entrant{system: system, name: name, run: func() (float64, error) {
		output := j.input + ".out"
		seconds, err := run(j, output)
		if err != nil {
			return 0, err
		}
		parts, _ := filepath.Glob(filepath.Join(output, "part-*"))
		if err := j.check(parts); err != nil {
			return 0, fmt.Errorf("wrong output: %w", err)
		}
		return seconds, os.RemoveAll(output)
	}}
}
