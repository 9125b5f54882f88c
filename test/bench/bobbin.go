package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/nodeagent"
	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/test/peers"
	"github.com/bobbin-run/bobbin/tools/release/binary"
)

// All else is as "bobbin cluster init" and the commands' defaults have it.
var (
	nodeResources = fmt.Sprintf("{cpu: %d.5, memory: %dMiB}", cores, totalMiB)
	runFlags      = []string{"--memory", fmt.Sprint(taskMiB, "MiB")}
	execFlags     = []string{"--memory", fmt.Sprint(noOpMiB, "MiB"), "--cpu", "1"}
)

// daemons are a ResourceManager and a NodeManager, Bobbin's or Hadoop's.
type daemons struct{ manager, node *peers.Process }

func (d daemons) stop() {
	d.node.Stop()
	d.manager.Stop()
}

type bobbinCluster struct {
	daemons
	nodes               []*peers.Process
	binary, runner, dir string
	ran                 map[string]bool // the jobs whose bundles it has seen
	firstRuns           []series
}

const bobbinPrefix = "bobbin-cluster-"

// initBobbin passes the flags to "bobbin cluster init".
func (b *bench) initBobbin(flags ...string) (_ *bobbinCluster, err error) {
	c := &bobbinCluster{binary: b.path("bobbin"), ran: map[string]bool{}, runner: "off"}
	if b.engine != "wazero" {
		c.runner = b.path(binary.RunnerName)
	}
	if c.dir, err = os.MkdirTemp(b.dir, bobbinPrefix); err != nil {
		return nil, err
	}
	if err := os.Chmod(c.dir, 0o755); err != nil {
		return nil, err
	}
	return c, peers.Run(c.command(append([]string{"cluster", "init", "."}, flags...)...))
}

// resourcesBlock matches that part of a node's config.
const resourcesBlock = `(?m)^resources:\n(  .*\n)+`

func (b *bench) startBobbin() (*bobbinCluster, error) {
	c, err := b.initBobbin()
	if err == nil {
		err = errors.Join(edit(nodeFile(c.dir, 1), resourcesBlock, "resources: "+nodeResources+"\n"),
			edit(filepath.Join(c.dir, cluster.ManagerFile), "host_network: false", "host_network: true")) // for Spark
	}
	if err != nil {
		return nil, err
	}
	return c, c.start(1, func(_ int, start func() error) error { return start() })
}

// start starts the daemons, each node through on, and waits until all have registered.
func (c *bobbinCluster) start(nodes int, on func(node int, start func() error) error) (err error) {
	start := func(daemon, config string) (*peers.Process, error) {
		return peers.Start(c.command(daemon, "--config", config), config+".log")
	}
	c.manager, err = start("resourcemanager", filepath.Join(c.dir, cluster.ManagerFile))
	for number := 1; number <= nodes && err == nil; number++ {
		err = on(number, func() (err error) {
			c.node, err = start("nodemanager", nodeFile(c.dir, number))
			c.nodes = append(c.nodes, c.node)
			return err
		})
	}
	if err != nil {
		return err
	}
	return c.node.Await(context.Background(), func(context.Context) error {
		listed, err := c.command("node", "list", "--json").Output()
		if err == nil && bytes.Count(listed, []byte(`"RUNNING"`)) < nodes {
			err = errors.New("a node has not registered")
		}
		return err
	})
}

func nodeFile(dir string, number int) string {
	return filepath.Join(dir, cluster.NodeName(number)+".yaml")
}

// edit replaces patterns in a file. They come in pairs, each with its replacement.
func edit(file string, pairs ...string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	for pair := range slices.Chunk(pairs, 2) {
		pattern := regexp.MustCompile(pair[0])
		if !pattern.Match(text) {
			return fmt.Errorf("%s has nothing like %s", file, pattern)
		}
		text = pattern.ReplaceAll(text, []byte(pair[1]))
	}
	return os.WriteFile(file, text, 0o600)
}

// command has a home of its own, so that nothing is cached from before.
func (c *bobbinCluster) command(args ...string) *exec.Cmd {
	cmd := exec.Command(c.binary, args...)
	cmd.Dir = c.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + c.dir, "TMPDIR=" + c.dir, "BOBBIN_WASMTIME=" + c.runner,
		"BOBBIN_CLUSTER=" + filepath.Join(c.dir, cluster.AdminFile),
	}
	return cmd
}

func (c *bobbinCluster) stop() {
	if c != nil {
		for _, node := range c.nodes {
			node.Stop()
		}
		c.manager.Stop()
	}
}

// purgeNodes ends the containers, and undoes what the nodes have set up for them.
func (b *bench) purgeNodes() (err error) {
	files, _ := filepath.Glob(b.path(bobbinPrefix+"*", "node-*.yaml"))
	for _, file := range files {
		node, failure := cluster.LoadNode(file)
		if failure == nil {
			failure = nodeagent.Purge(node.DataDir)
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (b *bench) needBobbin() (err error) {
	if b.bobbin == nil {
		b.bobbin, err = b.startBobbin()
	}
	return err
}

func (b *bench) runOnBobbin(j job, output string) (float64, error) {
	if err := b.needBobbin(); err != nil {
		return 0, err
	}
	return b.bobbin.run(b.path(j.name+".bobbin"), j, output)
}

func (c *bobbinCluster) run(bundle string, j job, output string) (float64, error) {
	flags := j.flags
	if flags == nil {
		flags = []string{"--input", j.input}
	}
	report, seconds, err := c.timeReport(slices.Concat([]string{"run", bundle, "--output", output}, runFlags, flags))
	if err == nil && j.checkReport != nil {
		err = j.checkReport(report)
	}
	if !c.ran[j.name] {
		c.ran[j.name] = true
		c.firstRuns = append(c.firstRuns, series{firstRunName, []float64{seconds}})
	}
	return seconds, err
}

// timeReport times a command that ends with an application's report.
func (c *bobbinCluster) timeReport(args []string) (report e2e.Report, seconds float64, err error) {
	var stdout, stderr bytes.Buffer
	cmd := c.command(append([]string{"--json"}, args...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if seconds, err = timed(cmd.Run); err != nil {
		return report, 0, fmt.Errorf("%w\n%s", err, &stderr)
	}
	err = json.Unmarshal(stdout.Bytes(), &report)
	return report, seconds, err
}

// takeFirstRuns returns the times of bundles' first runs since it was last called.
func (c *bobbinCluster) takeFirstRuns() (runs []series) {
	if c != nil {
		runs, c.firstRuns = c.firstRuns, nil
	}
	return runs
}
