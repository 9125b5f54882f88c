// Package amtest gives a framework's tests a real cluster, and faults to put it
// through. The cluster is a "bobbin dev" process: the binary that the variable
// BOBBIN_BINARY names, or else the one on PATH.
//
//	cluster := amtest.Start(t, 2)
//	app := cluster.Submit(client.Framework{Master: "."})
//	app.AwaitTask()
//	app.RestartMaster()
//	report := app.Wait()
//
// Every method fails the test if it cannot do its job.
package amtest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/client"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// patience bounds every wait. A first wasm master takes a while to compile.
const patience = 5 * time.Minute

// A Cluster lasts until its test ends.
type Cluster struct {
	// Client is the administrator's, and File is the client file that it was made from.
	Client *client.Client
	File   string

	t testing.TB
	// orders and answers are the standard input and output of the cluster's process.
	orders  io.Writer
	answers *json.Decoder
}

// Start starts a cluster whose nodes are called node-1, node-2 and so on.
func Start(t testing.TB, nodes int) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("BOBBIN_BINARY"), "bobbin"),
		"dev", "--json", "--faults", "--nodes", fmt.Sprint(nodes))
	cmd.Env, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), "BOBBIN_CLUSTER="), &log, time.Minute
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	stdout, err := cmd.StdoutPipe()
	c.check("start a cluster", err)
	c.answers = json.NewDecoder(stdout)
	c.orders, err = cmd.StdinPipe()
	c.check("start a cluster", err)
	c.check("start a cluster (put bobbin on PATH, or name it in BOBBIN_BINARY)", cmd.Start())
	t.Cleanup(func() {
		if err := cmd.Wait(); t.Failed() {
			t.Logf("the cluster ended (%v), and its log is:\n%s", err, &log)
		}
	})
	var started struct{ Cluster string }
	c.check("start a cluster", c.answers.Decode(&started))
	config, err := client.Load(started.Cluster)
	c.check("read the client file", err)
	c.File = started.Cluster
	c.Client, err = client.New(config)
	c.check("connect", err)
	t.Cleanup(c.Client.Close)
	return c
}

func (c *Cluster) check(doing string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("amtest: %s: %v", doing, err)
	}
}

// KillNode crashes a node: its processes die, and it tells nobody. Calls to it fail from now on. The
// ResourceManager finds it lost after 15 seconds of silence, and only then do masters hear of it.
func (c *Cluster) KillNode(name string) {
	c.t.Helper()
	_, err := fmt.Fprintln(c.orders, name)
	c.check("kill "+name, err)
	var failure string
	c.check("kill "+name, c.answers.Decode(&failure))
	if failure != "" {
		c.t.Fatalf("amtest: kill %s: %s", name, failure)
	}
}

// Preempt has a container that still lives end as preempted, without a warning.
func (c *Cluster) Preempt(container string) {
	c.t.Helper()
	_, err := c.Client.Admin.PreemptContainer(c.t.Context(), &pb.PreemptContainerRequest{ContainerId: container})
	c.check("preempt "+container, err)
}

// An App is an application on a [Cluster].
type App struct {
	ID string

	cluster *Cluster
}

// Submit builds a framework and starts it.
func (c *Cluster) Submit(f client.Framework) *App {
	c.t.Helper()
	submission, err := c.Client.Prepare(c.t.Context(), f)
	c.check("prepare "+f.Master, err)
	report, err := c.Client.Submit(c.t.Context(), submission)
	c.check("submit "+f.Master, err)
	return c.App(report.GetId())
}

// App returns an application that was submitted in another way.
func (c *Cluster) App(id string) *App { return &App{id, c} }

// Await returns the first report, containers included, that satisfies ok. The
// application must not end before that.
func (a *App) Await(what string, ok func(*pb.ApplicationReport) bool) *pb.ApplicationReport {
	c := a.cluster
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	for {
		report, err := c.Client.Report(ctx, a.ID)
		c.check("wait until "+what, err)
		if ok(report) {
			return report
		}
		if client.Ended(report) {
			c.t.Fatalf("amtest: %s ended as %v before %s: %s", a.ID, report.GetFinalStatus(), what, report.GetDiagnostics())
		}
		_, err = c.Client.Service.WatchApplication(ctx, &pb.WatchApplicationRequest{ApplicationId: a.ID, Version: report.GetVersion()})
		c.check("wait until "+what, err)
	}
}

// Wait returns the final report, whatever the verdict.
func (a *App) Wait() *pb.ApplicationReport {
	a.cluster.t.Helper()
	return a.Await("it has ended", client.Ended)
}

// AwaitTask returns the latest task that runs, once there is one.
func (a *App) AwaitTask() *pb.ContainerStatus {
	a.cluster.t.Helper()
	return a.awaitRunning("a task runs", pb.ContainerRole_CONTAINER_ROLE_TASK)
}

func (a *App) awaitRunning(what string, role pb.ContainerRole) (found *pb.ContainerStatus) {
	a.cluster.t.Helper()
	a.Await(what, func(report *pb.ApplicationReport) bool {
		for _, status := range report.GetContainers() {
			if status.GetRole() == role && status.GetState() == pb.ContainerState_CONTAINER_STATE_RUNNING {
				found = status
			}
		}
		return found != nil
	})
	return found
}

// RestartMaster stops the master once it runs, and returns when the next attempt has begun.
func (a *App) RestartMaster() {
	a.cluster.t.Helper()
	master := a.awaitRunning("its master runs", pb.ContainerRole_CONTAINER_ROLE_MASTER)
	attempt := a.Await("it has a report", func(*pb.ApplicationReport) bool { return true }).GetAttempt()
	a.cluster.Preempt(master.GetId())
	a.Await("its next attempt begins", func(report *pb.ApplicationReport) bool { return report.GetAttempt() > attempt })
}
