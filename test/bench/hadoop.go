package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/test/peers"
)

type yarnCluster struct {
	daemons
	peers.Hadoop
	dir string
	env []string
}

// newYARN makes a folder in which Hadoop's programs can run, with no settings yet.
func (b *bench) newYARN() (_ *yarnCluster, err error) {
	c := &yarnCluster{}
	if c.dir, err = os.MkdirTemp(b.dir, "yarn-"); err != nil {
		return nil, err
	}
	if c.Hadoop, err = peers.InstallHadoop(context.Background(), filepath.Join(c.dir, "conf")); err != nil {
		return nil, err
	}
	c.env, err = javaEnv(c.dir)
	return c, err
}

// startYARN leaves the ports at their defaults, which are free in a network of one's own.
func (b *bench) startYARN() (*yarnCluster, error) {
	c, err := b.newYARN()
	if err != nil {
		return nil, err
	}
	_, shell, err := peers.InstallShell(context.Background())
	if err != nil {
		return nil, err
	}
	for file, s := range map[string]settings{
		"core-site.xml": {"hadoop.tmp.dir": c.dir},
		"yarn-site.xml": yarnSettings.with(settings{
			"yarn.resourcemanager.hostname":  "localhost",
			"yarn.nodemanager.hostname":      "localhost",
			"yarn.nodemanager.log-dirs":      filepath.Join(c.dir, "logs"),
			"yarn.nodemanager.env-whitelist": "PATH,JAVA_HOME,JAVA_TOOL_OPTIONS",
			"yarn.application.classpath":     c.Conf + "," + c.Jars + "," + shell,
		}),
		"capacity-scheduler.xml": queueSettings,
		"mapred-site.xml": mapReduceSettings.with(settings{
			"mapreduce.application.classpath":   c.Conf + "," + c.Jars,
			"yarn.app.mapreduce.am.staging-dir": filepath.Join(c.dir, "staging"),
			"mapreduce.jobhistory.address":      "localhost:10020", // Never called: the master itself reports the end.
		}),
	} {
		if err := c.Configure(file, s); err != nil {
			return nil, err
		}
	}
	start := func(daemon, class string) (*peers.Process, error) {
		cmd := c.java(daemonJVM, "org.apache.hadoop.yarn.server."+daemon+"."+class)
		return peers.Start(cmd, filepath.Join(c.dir, daemon+".log"))
	}
	if c.manager, err = start("resourcemanager", "ResourceManager"); err != nil {
		return nil, err
	}
	if c.node, err = start("nodemanager", "NodeManager"); err != nil {
		return nil, err
	}
	if err := c.manager.Await(context.Background(), func(context.Context) error { _, err := freeMiB(); return err }); err != nil {
		return nil, err
	}
	return c, c.awaitIdle()
}

// javaEnv has every JVM keep its files in dir, and find this host on loopback.
func javaEnv(dir string) ([]string, error) {
	java, err := exec.LookPath("java")
	if err == nil {
		java, err = filepath.EvalSymlinks(java)
	}
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	hosts := filepath.Join(dir, "hosts")
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "JAVA_HOME=" + filepath.Dir(filepath.Dir(java)),
		"JAVA_TOOL_OPTIONS=-XX:-UsePerfData -Djava.net.preferIPv4Stack=true" +
			" -Duser.home=" + dir + " -Djava.io.tmpdir=" + dir + " -Djdk.net.hosts.file=" + hosts,
	}, os.WriteFile(hosts, []byte("127.0.0.1 localhost "+host+"\n"), 0o644)
}

func (c *yarnCluster) java(options string, args ...string) *exec.Cmd {
	cmd := c.Java(append(strings.Fields(options), args...)...)
	cmd.Dir, cmd.Env = c.dir, c.env
	return cmd
}

func (c *yarnCluster) stop() {
	if c != nil {
		c.daemons.stop()
	}
}

// awaitIdle returns once the whole node is free. A master lingers for seconds after its client has returned.
func (c *yarnCluster) awaitIdle() error {
	return c.node.Await(context.Background(), func(context.Context) error {
		free, err := freeMiB()
		if err == nil && free != totalMiB {
			err = fmt.Errorf("%d of %d MiB are free", free, totalMiB)
		}
		return err
	})
}

func freeMiB() (int, error) {
	response, err := http.Get("http://127.0.0.1:8088/ws/v1/cluster/metrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var reply struct{ ClusterMetrics struct{ AvailableMB int } }
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply.ClusterMetrics.AvailableMB, err
}

func (b *bench) needYARN() (err error) {
	if b.yarn == nil {
		b.yarn, err = b.startYARN()
	}
	return err
}

// timeClient times a run of a Java class, and then waits until the cluster is idle.
func (b *bench) timeClient(classPath string, args ...string) (_ float64, err error) {
	if err := b.needYARN(); err != nil {
		return 0, err
	}
	client := *b.yarn
	client.Jars += string(filepath.ListSeparator) + classPath
	seconds, err := timeCommand(client.java(briefJVM, args...))
	if err != nil {
		return 0, err
	}
	return seconds, b.yarn.awaitIdle()
}

func (b *bench) runOnHadoop(j job, output string) (float64, error) {
	tuning := settings{"mapreduce.input.fileinputformat.split.minsize": fmt.Sprint(j.bytes/cores + 1)}
	if j.bytes <= uberBytes {
		tuning = uberSettings
	}
	args := []string{"bench.hadoop.Jobs"}
	for _, setting := range tuning.list() {
		args = append(args, "-D", setting)
	}
	return b.timeClient(b.path("hadoop.jar"), append(args, j.name, j.input, output)...)
}

// noOpsOnYARN relies on the shell's client, which fails unless all n containers have succeeded.
func (b *bench) noOpsOnYARN(n int) (float64, error) {
	jar, classPath, err := peers.InstallShell(context.Background())
	if err != nil {
		return 0, err
	}
	client := []string{"org.apache.hadoop.yarn.applications.distributedshell.Client", "-jar", jar, "-num_containers", strconv.Itoa(n)}
	return b.timeClient(classPath, append(client, shellFlags...)...)
}

// settings are a peer's, by name.
type settings map[string]string

func (s settings) with(more settings) settings {
	all := maps.Clone(s)
	maps.Copy(all, more)
	return all
}

// list returns them as NAME=VALUE, sorted.
func (s settings) list() (list []string) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		list = append(list, name+"="+s[name])
	}
	return list
}
