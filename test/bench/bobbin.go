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
	"strconv"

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
	binary, runner, dir string
	ran                 map[string]bool // the jobs whose bundles it has seen
	firstRuns           []series
}

const bobbinPrefix = "bobbin-cluster-"

func (b *bench) startBobbin() (_ *bobbinCluster, err error) {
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
	if err := peers.Run(c.command("cluster", "init", ".")); err != nil {
		return nil, err
	}
	if err := setResources(nodeFile(c.dir)); err != nil {
		return nil, err
	}
	start := func(daemon, config string) (*peers.Process, error) {
		return peers.Start(c.command(daemon, "--config", config), filepath.Join(c.dir, daemon+".log"))
	}
	if c.manager, err = start("resourcemanager", cluster.ManagerFile); err != nil {
		return nil, err
	}
	if c.node, err = start("nodemanager", nodeFile(c.dir)); err != nil {
		return nil, err
	}
	return c, c.node.Await(context.Background(), func(context.Context) error {
		nodes, err := c.command("node", "list", "--json").Output()
		if err == nil && !bytes.Contains(nodes, []byte(`"RUNNING"`)) {
			err = errors.New("the node has not registered")
		}
		return err
	})
}

func nodeFile(dir string) string { return filepath.Join(dir, cluster.NodeName(1)+".yaml") }

func setResources(file string) error {
	config, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	block := regexp.MustCompile(`(?m)^resources:\n(  .*\n)+`)
	if !block.Match(config) {
		return fmt.Errorf("%s has no resources to replace", file)
	}
	return os.WriteFile(file, block.ReplaceAll(config, []byte("resources: "+nodeResources+"\n")), 0o600)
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
		c.daemons.stop()
	}
}

// purgeNodes ends the containers, and undoes what the nodes have set up for them.
func (b *bench) purgeNodes() (err error) {
	files, _ := filepath.Glob(nodeFile(b.path(bobbinPrefix + "*")))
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
	c := b.bobbin
	flags := j.flags
	if flags == nil {
		flags = []string{"--input", j.input}
	}
	report, seconds, err := c.timeReport(slices.Concat([]string{"run", b.path(j.name + ".bobbin"), "--output", output}, runFlags, flags))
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

func (b *bench) noOpsOnBobbin(n int) (float64, error) {
	if err := b.needBobbin(); err != nil {
		return 0, err
	}
	report, seconds, err := b.bobbin.timeReport(slices.Concat([]string{"exec", "-n", strconv.Itoa(n)}, execFlags, []string{"--", noOp}))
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
