package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/nodeagent"
)

// A Cluster is the daemons of "bobbin cluster init", each a process.
type Cluster struct {
	// Admin runs commands as the first administrator.
	Admin   *Shell
	Manager *Daemon
	// Standbys are the other ResourceManagers. Any of them may be the active one.
	Standbys []*Daemon
	Nodes    []*Daemon
}

// A Daemon can be stopped, through its Process, and started again.
type Daemon struct {
	*Process
	// Config is its file, relative to the shell's folder.
	Config string

	sh      *Shell
	command string
}

// StartCluster is [Shell.InitCluster] and [Cluster.Start].
func (sh *Shell) StartCluster(nodes int) *Cluster {
	sh.t.Helper()
	c := sh.InitCluster(nodes)
	c.Start()
	return c
}

// InitCluster writes a cluster's files into the folder "cluster", and starts nothing.
func (sh *Shell) InitCluster(nodes int, flags ...string) *Cluster {
	sh.t.Helper()
	sh.Must(append([]string{"cluster", "init", "cluster", "--nodes", strconv.Itoa(nodes)}, flags...)...)
	c := &Cluster{
		Admin:   sh.With("BOBBIN_CLUSTER=" + sh.Path("cluster/"+cluster.AdminFile)),
		Manager: &Daemon{Config: "cluster/" + cluster.ManagerFile, sh: sh, command: "resourcemanager"},
	}
	standbys, _ := filepath.Glob(sh.Path("cluster/resourcemanager-*.yaml"))
	for _, file := range standbys {
		c.Standbys = append(c.Standbys, &Daemon{Config: "cluster/" + filepath.Base(file), sh: sh, command: "resourcemanager"})
	}
	for number := 1; number <= nodes; number++ {
		c.AddNode("cluster/" + cluster.NodeName(number) + ".yaml")
	}
	return c
}

// AddNode prepares a NodeManager with the given config, and does not start it.
func (c *Cluster) AddNode(config string) *Daemon {
	sh := c.Admin
	sh.t.Helper()
	d := &Daemon{Config: config, sh: sh, command: "nodemanager"}
	d.Append(fmt.Sprintf("cache_dir: %q", filepath.Join(suite.dir, "cache", "bobbin")))
	node, err := cluster.LoadNode(sh.Path(config))
	if err != nil {
		sh.t.Fatal(err)
	}
	// Containers outlive their agent, which is gone by the time that this runs.
	sh.t.Cleanup(func() {
		if err := nodeagent.Purge(node.DataDir); err != nil {
			sh.t.Error(err)
		}
	})
	c.Nodes = append(c.Nodes, d)
	return d
}

// Start starts the daemons, and waits until every node has registered.
func (c *Cluster) Start() {
	c.Admin.t.Helper()
	c.Manager.Start()
	for _, d := range slices.Concat(c.Standbys, c.Nodes) {
		d.Start()
	}
	c.AwaitNodes(len(c.Nodes))
}

// AwaitNodes waits until exactly n nodes are RUNNING.
func (c *Cluster) AwaitNodes(n int) {
	c.Admin.t.Helper()
	Eventually(c.Admin.t, fmt.Sprint(n, " nodes run"), func() bool {
		if c.Manager.hasEnded() {
			c.Admin.t.Fatal("the ResourceManager has ended")
		}
		result := c.Admin.Run("node", "list", "--json")
		return result.Status == 0 && strings.Count(result.Stdout, `"RUNNING"`) == n
	})
}

// AddUser adds a user, with the flags of "admin user add", and returns their shell. Unless the
// flags name another account, the user has the test's own, and so can use its files with or without root.
func (c *Cluster) AddUser(name string, flags ...string) *Shell {
	c.Admin.t.Helper()
	file := c.Admin.Must(slices.Concat([]string{"admin", "user", "add", name, "--account", OwnAccount()}, flags)...)
	return c.Admin.With("BOBBIN_CLUSTER=" + c.Admin.Write(name+".yaml", file))
}

// OwnAccount is the Unix account that runs the test.
func OwnAccount() string { return fmt.Sprint(os.Geteuid(), ":", os.Getegid()) }

// Start starts the daemon, and does not wait for it. If the test fails, it gets the daemon's log.
func (d *Daemon) Start() {
	d.sh.t.Helper()
	p := d.sh.Start(d.command, "--config", d.Config)
	d.Process = p
	d.sh.t.Cleanup(func() {
		if d.sh.t.Failed() {
			d.sh.t.Logf("%s:\n%s", d.Config, p.Output())
		}
	})
}

// Restart ends the daemon with a signal and starts it again.
func (d *Daemon) Restart(signal syscall.Signal) {
	d.sh.t.Helper()
	d.Stop(signal)
	d.Start()
}

// Upgrade stops the daemon, and starts it again as today's build.
func (d *Daemon) Upgrade() {
	d.sh.t.Helper()
	d.sh = d.sh.Using(Binary(d.sh.t))
	d.Restart(syscall.SIGTERM)
}

// Append adds lines to the daemon's config.
func (d *Daemon) Append(lines string) {
	d.sh.t.Helper()
	d.sh.Write(d.Config, d.sh.Read(d.Config)+lines+"\n")
}

// Replace changes the first occurrence of text in the daemon's config.
func (d *Daemon) Replace(text, with string) {
	d.sh.t.Helper()
	before, after, found := strings.Cut(d.sh.Read(d.Config), text)
	if !found {
		d.sh.t.Fatalf("%s does not hold %q", d.Config, text)
	}
	d.sh.Write(d.Config, before+with+after)
}
