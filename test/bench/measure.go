package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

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
	bobbin *bobbinCluster
	yarn   *yarnCluster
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
}

// An entrant is one way to do a row's work.
type entrant struct {
	system, name string
	// run does the work once, checks the outcome, and returns the row's figure.
	run func() (float64, error)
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

func (b *bench) measure(r row) (result, error) {
	defer b.closeSessions()
	entrants, err := r.entrants(b)
	if err != nil {
		return result{}, err
	}
	entrants = slices.DeleteFunc(entrants, func(e entrant) bool { return !b.has(e.system) })
	warmUp, runs := r.warmUp && !b.smoke, cmp.Or(b.runs, b.size(r.runs, 1))
	all, err := takeTurns(r, entrants, warmUp, runs)
	return result{r, append(all, b.bobbin.takeFirstRuns()...)}, err
}

// takeTurns runs the entrants in rounds, every other one backwards, so that a
// drift in the machine's speed favours none of them.
func takeTurns(r row, entrants []entrant, warmUp bool, runs int) ([]series, error) {
	all, order := make([]series, len(entrants)), make([]int, len(entrants))
	for i, e := range entrants {
		all[i].name, order[i] = e.name, i
	}
	for round := range runs + 1 {
		for _, i := range order {
			if round == 0 && (!warmUp || slices.Contains(r.cold, entrants[i].name)) {
				continue
			}
			figure, err := entrants[i].run()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", entrants[i].name, err)
			}
			label := "warm-up"
			if round > 0 {
				label, all[i].figures = fmt.Sprintf("run %d of %d", round, runs), append(all[i].figures, figure)
			}
			log.Printf("%s, %s: %s: %s %s", r.name, label, entrants[i].name, number(figure), r.unit)
		}
		if round > 0 || warmUp {
			slices.Reverse(order)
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
	// check fails unless the files, in this order, hold the right result.
	check func(parts []string) error
}

// entrant returns an entrant that calls run and checks its output.
// run writes the job's result into a new folder, as part-* files.
func (j job) entrant(system, name string, run func(j job, output string) (seconds float64, err error)) entrant {
	return entrant{system, name, func() (float64, error) {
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
