package main

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/test/peers"
	"github.com/bobbin-run/bobbin/test/tables/queries"
)

// With its overhead, an executor has the memory of a task. All managers get Bobbin's default of authentication.
var clusterSparkSettings = settings{
	"spark.driver.memory": "1g", "spark.driver.host": "127.0.0.1",
	"spark.executor.instances": fmt.Sprint(cores), "spark.executor.cores": "1", "spark.executor.memory": fmt.Sprint(taskMiB-384, "m"),
	"spark.executor.extraJavaOptions":  "-XX:+UseParallelGC -Djava.net.preferIPv4Stack=true",
	"spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1", "spark.authenticate": "true",
}

const standaloneAddress, standaloneSecret = "127.0.0.1:7077", "bench"

// A sparkManager starts its cluster if need be, and returns the command that submits to it.
type sparkManager struct {
	system, name string
	submit       func(home string, env []string) (*exec.Cmd, settings, error)
}

func (b *bench) sparkManagers() []sparkManager {
	stock := func(home string, env ...string) *exec.Cmd {
		cmd := exec.Command("bash", filepath.Join(home, "bin", "spark-submit"))
		cmd.Env = env
		return cmd
	}
	if !b.has(sparkSystem) {
		return nil
	}
	return []sparkManager{
		{bobbinSystem, bobbinName, func(_ string, env []string) (*exec.Cmd, settings, error) {
			if err := b.needBobbin(); err != nil {
				return nil, nil, err
			}
			cmd := b.bobbin.command("spark", "submit")
			cmd.Env = append(env, cmd.Env...)
			return cmd, nil, nil
		}},
		{sparkSystem, standaloneName, func(home string, env []string) (*exec.Cmd, settings, error) {
			own := settings{"spark.master": "spark://" + standaloneAddress, "spark.authenticate.secret": standaloneSecret}
			return stock(home, env...), own, b.needStandalone(home, env)
		}},
		{hadoopSystem, sparkOnYARNName, func(home string, env []string) (*exec.Cmd, settings, error) {
			if err := b.needYARN(); err != nil {
				return nil, nil, err
			}
			return stock(home, append(env, "HADOOP_CONF_DIR="+b.yarn.Conf)...), settings{
				"spark.master": "yarn", "spark.yarn.jars": "local:" + home + "/jars/*", "spark.yarn.populateHadoopClasspath": "false",
				"spark.yarn.am.memory": "256m", "spark.yarn.am.memoryOverhead": fmt.Sprint(masterMiB-256, "m"),
			}, b.yarn.awaitIdle()
		}},
	}
}

func (b *bench) needStandalone(home string, env []string) (err error) {
	if b.standalone.manager != nil {
		return nil
	}
	start := func(class string, args ...string) (*peers.Process, error) {
		cmd := exec.Command("bash", append([]string{home + "/bin/spark-class", "org.apache.spark.deploy." + class}, args...)...)
		cmd.Env = append(env, "SPARK_DAEMON_JAVA_OPTS=-Dspark.authenticate=true -Dspark.master.rest.enabled=false "+
			"-Dspark.authenticate.secret="+standaloneSecret)
		return peers.Start(cmd, b.path(class+".log"))
	}
	if b.standalone.manager, err = start("master.Master", "--host", "127.0.0.1"); err != nil {
		return err
	}
	err = b.standalone.manager.Await(context.Background(), func(context.Context) error {
		connection, err := net.Dial("tcp", standaloneAddress)
		if err == nil {
			connection.Close()
		}
		return err
	})
	if err == nil {
		b.standalone.node, err = start("worker.Worker", "--cores", fmt.Sprint(cores), "--memory", fmt.Sprint(totalMiB, "m"),
			"--work-dir", b.path("spark-work"), "spark://"+standaloneAddress)
	}
	return err
}

// openOn returns a session whose executors are ready, and the seconds that this took.
func (b *bench) openOn(m sparkManager) (s *session, seconds float64, err error) {
	home, err := peers.InstallSpark(context.Background())
	if err != nil {
		return nil, 0, err
	}
	dir, err := os.MkdirTemp(b.dir, "spark-")
	if err != nil {
		return nil, 0, err
	}
	env, err := javaEnv(dir)
	if err != nil {
		return nil, 0, err
	}
	cmd, own, err := m.submit(home, slices.Clip(append(env, "SPARK_HOME="+home, "SPARK_LOCAL_IP=127.0.0.1")))
	if err != nil {
		return nil, 0, err
	}
	all := sparkSettings.with(clusterSparkSettings)
	maps.DeleteFunc(all, func(name, _ string) bool { return strings.HasSuffix(name, ".master") })
	for _, setting := range all.with(own).list() {
		cmd.Args = append(cmd.Args, "--conf", setting)
	}
	cmd.Dir, cmd.Args = dir, append(cmd.Args, "--class", "bench.spark.Jobs", b.path("spark.jar"))
	seconds, err = timed(func() (err error) {
		if s, err = openSession(cmd); err != nil {
			return err
		}
		return s.do("executors", fmt.Sprint(cores))
	})
	return s, seconds, err
}

func (b *bench) sparkStarts() (all []entrant, _ error) {
	for _, m := range b.sparkManagers() {
		all = append(all, entrant{system: m.system, name: m.name, run: func() (float64, error) {
			s, seconds, err := b.openOn(m)
			if err == nil {
				s.finish()
			}
			return seconds, err
		}})
	}
	return all, nil
}

// sparkQueries keeps a session open on each manager.
func (b *bench) sparkQueries() (all []entrant, _ error) {
	dir, err := b.tpchData(1, "parquet")
	if err != nil {
		return nil, err
	}
	tpch := queries.TPCH(dir, "parquet")
	q := tpch[slices.IndexFunc(tpch, func(q queries.Query) bool { return q.Name == "Q5" })]
	j, err := b.queryJob(q)
	for _, m := range b.sparkManagers() {
		open := b.lazySession(func() (*session, error) {
			s, _, err := b.openOn(m)
			return s, err
		})
		all = append(all, j.entrant(m.system, m.name, selectInSpark(open, q)))
	}
	return all, err
}
