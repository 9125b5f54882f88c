package main

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/bobbin-run/bobbin/internal/wasm/wasmtest"
	"github.com/bobbin-run/bobbin/test/peers"
)

// noOp is the program that does nothing, and noOpMiB the size of its containers.
const (
	noOp    = "/bin/true"
	noOpMiB = 256
)

// noOpCounts has a smaller one for the systems that start a few tasks a second.
func (b *bench) noOpCounts() (usual, slow int) { return b.size(2000, 20), b.size(40, 4) }

func (b *bench) noOps() ([]entrant, error) {
	rate := func(n int, start func(n int) (float64, error)) func() (float64, error) {
		return func() (float64, error) {
			seconds, err := start(n)
			if err != nil {
				return 0, fmt.Errorf("start %d times: %w", n, err)
			}
			return float64(n) / seconds, nil
		}
	}
	usual, slow := b.noOpCounts()
	module := b.path("true.wasm")
	entrants := []entrant{
		{system: bobbinSystem, name: bobbinName, run: rate(usual, b.noOpsOnBobbin(noOp))},
		{system: bobbinSystem, name: wasmName, run: rate(usual, b.noOpsOnBobbin(module))},
		{system: plainSystem, name: xargsName, run: rate(usual, noOpsByXargs)},
		{system: hadoopSystem, name: shellName, run: rate(slow, b.noOpsOnYARN)},
		{system: schedulersSystem, name: "Nomad", run: rate(slow, b.noOpsOnNomad)},
	}
	for _, name := range []string{"Ray", "Dask", "HyperQueue"} {
		entrants = append(entrants, entrant{system: schedulersSystem, name: name, run: rate(usual, b.noOpsInPython(name))})
	}
	return entrants, os.WriteFile(module, wasmtest.Command{}.Bytes(), 0o644)
}

func (b *bench) noOpsOnBobbin(program string) func(n int) (float64, error) {
	return func(n int) (float64, error) {
		if err := b.needBobbin(); err != nil {
			return 0, err
		}
		report, seconds, err := b.bobbin.timeReport(
			slices.Concat([]string{"exec", "-n", strconv.Itoa(n)}, execFlags, []string{"--", program}),
		)
		if err != nil {
			return 0, err
		}
		succeeded := 0
		for _, c := range report.Containers {
			if c.Role == "task" && c.ExitCode == 0 {
				succeeded++
			}
		}
		if succeeded != n {
			return 0, fmt.Errorf("%d containers succeeded", succeeded)
		}
		return seconds, nil
	}
}

//go:embed start_tasks.py
var startTasksScript []byte

// noOpsInPython has the system running only for one untimed and one timed batch, since its idle processes would slow the others.
func (b *bench) noOpsInPython(system string) func(n int) (float64, error) {
	return func(n int) (float64, error) {
		programs, err := peers.InstallSchedulers(context.Background())
		if err == nil {
			err = os.WriteFile(b.path("start_tasks.py"), startTasksScript, 0o644)
		}
		if err != nil {
			return 0, err
		}
		cmd := exec.Command(filepath.Join(programs, "python"), b.path("start_tasks.py"), system, strconv.Itoa(cores), noOp)
		cmd.Env = append(os.Environ(), "RAY_USAGE_STATS_ENABLED=0", "RAY_TMPDIR="+b.dir, "TMPDIR="+b.dir, "HOME="+b.dir)
		s, err := openSession(cmd)
		if err != nil {
			return 0, err
		}
		defer s.finish()
		if _, err := s.ask(strconv.Itoa(n / 10)); err != nil {
			return 0, err
		}
		return timed(func() error {
			_, err := s.ask(strconv.Itoa(n))
			return err
		})
	}
}

// nomadJob gives each task one of the cores that the agent is told it has.
const nomadJob = `job "noop" {
  type = "batch"
  group "tasks" {
    count = %d
    task "noop" {
      driver = "raw_exec"
      config { command = %q }
      logs { disabled = true }
      resources {
        cpu    = 1000
        memory = %d
      }
    }
  }
}`

func (b *bench) noOpsOnNomad(n int) (float64, error) {
	nomad, err := peers.StartNomad(context.Background(), b.dir, cores)
	if err != nil {
		return 0, err
	}
	defer nomad.Stop()
	return timed(func() error {
		submit := nomad.Command("job", "run", "-detach", "-")
		submit.Stdin = bytes.NewReader(fmt.Appendf(nil, nomadJob, n, noOp, noOpMiB))
		if err := peers.Run(submit); err != nil {
			return err
		}
		return nomad.AwaitComplete(context.Background(), "noop", n)
	})
}

// pairs is a word count whose maps and reducers are many, beside the same with a tenth of each.
func (b *bench) pairs() ([]entrant, error) {
	text, err := b.corpus()
	if err != nil {
		return nil, err
	}
	text = text[:b.size(6_000_000, 600_000)]
	j, err := wordCountJob(b.path("pairs.txt"), text)
	in := func(name string, tasks int) entrant {
		j := j
		j.flags = []string{"--input", j.input, "--reducers", strconv.Itoa(tasks), "--split-size", fmt.Sprint(len(text)/tasks, "B")}
		return j.entrant(bobbinSystem, name, b.runOnBobbin)
	}
	return []entrant{in(bobbinName, b.size(300, 30)), in(fewPairsName, b.size(30, 3))}, err
}
