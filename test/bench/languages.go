package main

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/bobbin-run/bobbin/test/peers"
)

// The jobs of the rows on languages. What follows a folder's name is flags for "bobbin build".
const (
	goLogs, nativeLogs, rustLogs = "test/bench/testdata/logs", goLogs + " --native", goLogs + "-rust"
	rustCount, pythonCount       = "amsdk/rust/starter", "amsdk/python/starter"
)

// ownCode returns the entrants for a job that spends its time in its own JSON and regexp code.
func ownCode(source, plain string, flags ...string) func(*bench) ([]entrant, error) {
	return func(b *bench) ([]entrant, error) {
		j, err := logsJob(b.path("logs.jsonl"), b.size(1_000_000, 5000))
		j.name, j.flags = bundleName(source), append([]string{"--input", j.input}, flags...)
		plainly := func(j job, output string) (float64, error) {
			part, err := onlyPart(output)
			if err != nil {
				return 0, err
			}
			cmd := exec.Command(b.path(plainProgram(plain)), j.input, part)
			cmd.Env = []string{"GOMAXPROCS=1", "GOGC=200"} // as a guest has them
			return timeCommand(cmd)
		}
		return []entrant{j.entrant(bobbinSystem, bobbinName, b.runOnBobbin), j.entrant(plainSystem, plainName, plainly)}, err
	}
}

func plainProgram(source string) string { return filepath.Base(source) + ".plain" }

// buildPlain compiles the jobs on logs as ordinary programs.
func (b *bench) buildPlain(ctx context.Context) error {
	jobs := b.chosenJobs()
	if slices.Contains(jobs, goLogs) || slices.Contains(jobs, nativeLogs) {
		if err := peers.Run(exec.CommandContext(ctx, "go", "build", "-o", b.path(plainProgram(goLogs)), "./"+goLogs)); err != nil {
			return err
		}
	}
	if !slices.Contains(jobs, rustLogs) {
		return nil
	}
	install := exec.CommandContext(ctx, "cargo", "install", "--quiet", "--locked", "--path", rustLogs, "--root", b.dir)
	install.Env = buildEnv()
	if err := peers.Run(install); err != nil {
		return err
	}
	return os.Rename(b.path("bin", "logs"), b.path(plainProgram(rustLogs)))
}

// logsJob writes n entries of a web server's log to the file input, the same ones every time.
func logsJob(input string, n int) (job, error) {
	random, sums := rand.New(rand.NewPCG(3, 4)), map[string]int{}
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var text []byte
	for i := range n {
		level, country, size := pick("info", "warn", "error"), pick("DE", "FR", "JP", "US", "BR"), random.IntN(100_000)
		method, noun, status := pick("GET", "POST", "PUT", "HEAD"), pick("users", "orders", "items", "carts"), pick("200", "404", "500")
		text = fmt.Appendf(text, `{"time":"2026-03-01T10:%02d:%02dZ","level":%q,"message":"served %s /api/v2/%s/%d in %d ms, status=%s",`+
			`"bytes":%d,"tags":["web","eu-%d"],"client":{"country":%q,"agent":"Mozilla/5.0 (X11; Linux x86_64)"}}`+"\n",
			i/60%60, i%60, level, method, noun, random.IntN(1e6), random.IntN(900), status, size, i%3, country)
		if method != "HEAD" {
			sums[fmt.Sprint(level, " ", country, " ", method, " ", noun, " ", status)] += size
		}
	}
	var want []string
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		want = append(want, fmt.Sprintf("%s\t%d\n", key, sums[key]))
	}
	return job{input: input, bytes: int64(len(text)), check: linesCheck(want)}, os.WriteFile(input, text, 0o644)
}

// smallJobIn returns the entrants for the 20 kB job in another language.
func smallJobIn(source string) func(*bench) ([]entrant, error) {
	return func(b *bench) ([]entrant, error) {
		j, err := b.smallWordCount()
		j.name = bundleName(source)
		return []entrant{j.entrant(bobbinSystem, bobbinName, b.runOnBobbin)}, err
	}
}

// countInPython has the few bytes that are not UTF-8 taken out of the text, since PySpark would change them.
func (b *bench) countInPython() ([]entrant, error) {
	text, err := b.corpus()
	if err != nil {
		return nil, err
	}
	j, err := wordCountJob(b.path("corpus.txt"), bytes.ToValidUTF8(text, nil))
	j.name = bundleName(pythonCount)
	open := b.lazySession(b.openPySpark)
	inSpark := func(j job, output string) (float64, error) {
		s, err := open()
		if err != nil {
			return 0, err
		}
		return timed(func() error { return s.do(j.input, output) })
	}
	return []entrant{j.entrant(bobbinSystem, bobbinName, b.runOnBobbin), j.entrant(sparkSystem, pySparkName, inSpark)}, err
}

//go:embed count_in_pyspark.py
var pySparkScript string

func (b *bench) openPySpark() (*session, error) {
	programs, err := peers.InstallPython(context.Background())
	if err != nil {
		return nil, err
	}
	env, err := javaEnv(b.dir)
	if err != nil {
		return nil, err
	}
	python := filepath.Join(programs, "python")
	cmd := exec.Command(python, append([]string{"-c", pySparkScript}, sparkSettings.list()...)...)
	cmd.Dir, cmd.Env = b.dir, append(env, "PYSPARK_PYTHON="+python, "SPARK_LOCAL_IP=127.0.0.1")
	return openSession(cmd)
}

const pandasScript = "import pandas; assert pandas.DataFrame({'k': [1, 1], 'v': [2, 3]}).groupby('k').sum().v[1] == 5"

// pandasTask has the CPU time of the task's container as its figure.
func (b *bench) pandasTask() ([]entrant, error) {
	programs, err := peers.InstallPandas(context.Background())
	asTask := func() (float64, error) {
		if err := b.needBobbin(); err != nil {
			return 0, err
		}
		report, _, err := b.bobbin.timeReport(
			[]string{"exec", "--environment", filepath.Dir(programs), "--", "python", "-c", pandasScript},
		)
		if err != nil {
			return 0, err
		}
		return report.Containers[1].CPUSeconds, nil
	}
	directly := func() (float64, error) {
		cmd := exec.Command(filepath.Join(programs, "python"), "-c", pandasScript)
		if err := peers.Run(cmd); err != nil {
			return 0, err
		}
		return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), nil
	}
	return []entrant{
		{system: bobbinSystem, name: bobbinName, run: asTask},
		{system: plainSystem, name: "The script by itself", run: directly},
	}, err
}
