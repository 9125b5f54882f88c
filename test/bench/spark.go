package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bobbin-run/bobbin/test/peers"
	"github.com/bobbin-run/bobbin/test/tables/queries"
)

// The heap alone gets all the memory that the others have.
var sparkSettings = settings{
	"spark.master":                     fmt.Sprintf("local[%d]", cores),
	"spark.driver.memory":              fmt.Sprint(totalMiB, "m"),
	"spark.driver.extraJavaOptions":    "-XX:+UseParallelGC",
	"spark.serializer":                 "org.apache.spark.serializer.KryoSerializer",
	"spark.sql.shuffle.partitions":     fmt.Sprint(cores),
	"spark.shuffle.compress":           "false",
	"spark.shuffle.file.buffer":        "1m",
	"spark.ui.enabled":                 "false",
	"spark.log.level":                  "WARN",
	"spark.hadoop.io.file.buffer.size": "131072",

	"spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": "2",
}

func (b *bench) openSpark() (*session, error) {
	home, err := peers.InstallSpark(context.Background())
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(b.dir, "spark-")
	if err != nil {
		return nil, err
	}
	env, err := javaEnv(dir)
	if err != nil {
		return nil, err
	}
	args := []string{filepath.Join(home, "bin", "spark-submit"), "--class", "bench.spark.Jobs"}
	for _, setting := range sparkSettings.list() {
		args = append(args, "--conf", setting)
	}
	cmd := exec.Command("bash", append(args, b.path("spark.jar"))...)
	cmd.Dir, cmd.Env = dir, append(env, "SPARK_HOME="+home, "SPARK_LOCAL_IP=127.0.0.1")
	return openSession(cmd)
}

func runInSpark(s *session, j job, output string) error {
	return s.do(j.name, j.input, output)
}

// do has Spark run a job of Jobs.java, with its arguments.
func (s *session) do(request ...string) error {
	_, err := s.ask(strings.Join(request, "\t"))
	return err
}

// runOnColdSpark times spark-submit until the output is committed, and leaves out its shutdown.
func (b *bench) runOnColdSpark(j job, output string) (float64, error) {
	var s *session
	seconds, err := timed(func() (err error) {
		if s, err = b.openSpark(); err != nil {
			return err
		}
		return runInSpark(s, j, output)
	})
	if err == nil {
		s.close()
	}
	return seconds, err
}

// warmSpark runs all of a row's jobs in one session.
func (b *bench) warmSpark() func(job, string) (float64, error) {
	open := b.lazySession(b.openSpark)
	return func(j job, output string) (float64, error) {
		s, err := open()
		if err != nil {
			return 0, err
		}
		return timed(func() error { return runInSpark(s, j, output) })
	}
}

// selectInSpark times a query on tables that the session knows already, and has not cached.
func selectInSpark(open func() (*session, error), q queries.Query) func(job, string) (float64, error) {
	return func(_ job, output string) (float64, error) {
		s, err := open()
		if err != nil {
			return 0, err
		}
		for _, t := range q.Tables {
			request := []string{"parquet", t.Name, t.Path}
			if t.IsCSV() {
				request = []string{"csv", t.Name, t.Path, t.Columns()}
			}
			if err := s.do(request...); err != nil {
				return 0, err
			}
		}
		return timed(func() error { return s.do("select", strings.Join(strings.Fields(q.Select), " "), output) })
	}
}

func rankInSpark(open func() (*session, error), edges string) func(job, string) (float64, error) {
	return func(_ job, output string) (float64, error) {
		s, err := open()
		if err != nil {
			return 0, err
		}
		seconds, err := timed(func() error { return s.do("pagerank", edges, output, fmt.Sprint(pageRankRounds)) })
		if err != nil {
			return 0, err
		}
		return seconds, s.do("forget")
	}
}
