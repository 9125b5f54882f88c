//go:build slow

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/amtest"
	"github.com/bobbin-run/bobbin/amsdk/client"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const sweepAnswer = "the lowest cost is 0.6922, at 0.367"

// devCluster starts amtest's cluster with the suite's binary and compiled code.
func devCluster(t *testing.T, nodes int) (*amtest.Cluster, *Shell) {
	sh := NewShell(t)
	for _, entry := range sh.env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	cluster := amtest.Start(t, nodes)
	return cluster, sh.With("BOBBIN_CLUSTER=" + cluster.File)
}

func checkAnswer(t *testing.T, report *pb.ApplicationReport, want string) {
	t.Helper()
	if got := report.GetProgress().GetStatus(); report.GetFinalStatus() != pb.FinalStatus_FINAL_STATUS_SUCCEEDED || got != want {
		t.Errorf("%v with %q, want %q: %s", report.GetFinalStatus(), got, want, report.GetDiagnostics())
	}
}

func TestSweepOutlastsItsMaster(t *testing.T) {
	if lines := strings.Count(string(must(os.ReadFile(Repo("examples/sweep/main.go")))), "\n"); lines >= 100 {
		t.Errorf("the sweep has %d lines", lines)
	}
	for _, kind := range []string{"native", "wasm"} {
		t.Run(kind, func(t *testing.T) {
			cluster, sh := devCluster(t, 2)
			if kind == "wasm" {
				const config = "resourcemanager.yaml"
				path := strings.TrimSuffix(cluster.File, "admin.yaml") + config
				text := strings.Replace(string(must(os.ReadFile(path))), "payloads: any", "payloads: wasm", 1)
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
				sh.Must("admin", "queue", "reload")
				if result := sh.Run("submit", Repo("examples/sweep")); !strings.Contains(result.Stderr, "payloads: wasm") {
					t.Errorf("a native master was not refused: %+v", result)
				}
			}
			app := cluster.Submit(client.Framework{Master: Repo("examples/sweep"), Wasm: kind == "wasm"})
			app.Await("a trial is done", func(r *pb.ApplicationReport) bool { return len(r.GetProgress().GetCounters()) > 0 })
			app.RestartMaster()
			report := app.Wait()
			checkAnswer(t, report, sweepAnswer)
			if report.GetAttempt() < 2 || report.GetProgress().GetCounters()[0].GetValue() != 13 {
				t.Errorf("attempt %d counted %v", report.GetAttempt(), report.GetProgress().GetCounters())
			}
		})
	}
}

func TestKMeans(t *testing.T) {
	got := NewShell(t).Must("submit", Repo("examples/kmeans"), "--file", Repo("examples/kmeans/points"), "--", "2")
	if want := "after 3 rounds the centres are [{1.00 1.00} {11.00 11.00}]\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStarterMasterRunsOutsideTheRepository(t *testing.T) {
	cluster, sh := devCluster(t, 1)
	sh.Must("new", "--master", "mine")
	goTool := func(args ...string) {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = sh.Path("mine"), append(sh.env, "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, out)
		}
	}
	goTool("build", "-trimpath", "github.com/bobbin-run/bobbin/amsdk/amtest")
	goTool("build", "-trimpath", "-buildvcs=false", "-o", "../master", ".")
	if got := sh.Must("submit", "mine"); got != sweepAnswer+"\n" {
		t.Errorf("it printed %q", got)
	}

	id := strings.TrimSpace(sh.Must("submit", "--unmanaged", "--detach", "./master"))
	master := exec.CommandContext(t.Context(), sh.Path("master"))
	master.Env = append(sh.env, "BOBBIN_ATTACH="+id)
	if out, err := master.CombinedOutput(); err != nil {
		t.Fatalf("the unmanaged master: %v\n%s", err, out)
	}
	checkAnswer(t, cluster.App(id).Wait(), sweepAnswer)
}

// attach submits an unmanaged application as a shell's user, and registers its master in this process.
func attach(t *testing.T, clientFile string) (*client.Client, *amsdk.Master) {
	c := must(client.New(must(client.Load(clientFile))))
	t.Cleanup(c.Close)
	id := must(c.Submit(t.Context(), &pb.Submission{Name: "by hand", Unmanaged: true, ViewAcl: []string{"viewer"}})).GetId()
	m := must(amsdk.Register(t.Context(), amsdk.Options{Transport: c.Attach(id)}))
	t.Cleanup(m.Close)
	return c, m
}

func TestUnmanagedMasterServesUsersAndOutlastsARestart(t *testing.T) {
	sh := NewShell(t)
	cluster := sh.InitCluster(1)
	cluster.Manager.Append("timeouts: {token: 3s}")
	cluster.Start()
	cluster.AddUser("viewer")
	owner, m := attach(t, sh.Path("cluster/admin.yaml"))
	id, served := m.Attempt().Application, make(chan error)
	go func() {
		served <- m.ServeClients(t.Context(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Method, " ", r.URL.RequestURI(), " by ", amsdk.User(r.Context()))
		}))
	}()
	viewer := must(client.New(must(client.Load(sh.Path("viewer.yaml")))))
	defer viewer.Close()
	for _, test := range []struct {
		who          *client.Client
		method, want string
	}{{owner, "POST", "POST /a?b=c by admin"}, {viewer, "GET", "GET /a?b=c by viewer"}, {viewer, "POST", "but not change it"}} {
		response, err := test.who.Master(id).Do(must(http.NewRequest(test.method, amsdk.MasterURL+"/a?b=c", nil)))
		got := fmt.Sprint(err)
		if err == nil {
			got = string(must(io.ReadAll(response.Body)))
			response.Body.Close()
		}
		if !strings.HasSuffix(got, test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
	if err := m.SetTrackingURL("https://example.org/run"); err != nil {
		t.Error(err)
	}

	// The task outlives the first ResourceManager, and the first token.
	runner := amsdk.NewRunner(m)
	runner.Group(amsdk.GroupConfig{
		Name: "slow", Launch: amsdk.Command("sh", "-c", "sleep 4; echo done"), Capture: true,
		Started: func(_ amsdk.Task, status *amsdk.ContainerStatus) {
			if live := must(m.Status(t.Context(), status.GetId())); live.GetName() != "slow 0" {
				t.Errorf("the node says %v", live)
			}
			cluster.Manager.Restart(syscall.SIGKILL)
		},
	}).Add(amsdk.Task{})
	runner.Group(amsdk.GroupConfig{Name: "nosy", Launch: &amsdk.Launch{
		Payload: amsdk.Command("true").GetPayload(), HostNetwork: true,
	}}).Add(amsdk.Task{})
	err := runner.Run(t.Context(), func(result amsdk.Result) error {
		want := map[string]string{"slow": "done\n1 <nil>", "nosy": "does not allow the host's network"}[result.Group.Name()]
		if got := fmt.Sprintf("%s%d %v", result.Stdout, result.Tries, result.Err); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
	if err := m.Finish(t.Context(), err); err != nil {
		t.Fatal(err)
	}
	report := must(owner.Wait(t.Context(), id))
	checkAnswer(t, report, "")
	if report.GetTrackingUrl() != "https://example.org/run" {
		t.Errorf("the tracking URL is %q", report.GetTrackingUrl())
	}
	m.Close()
	if err := <-served; err == nil {
		t.Error("ServeClients did not say why it ended")
	}
}

func TestBadMastersHarmOnlyThemselves(t *testing.T) {
	sh := NewShell(t)
	cluster := sh.InitCluster(1)
	cluster.Manager.Append("timeouts: {master: 10s}")
	cluster.Start()
	c, flooder := attach(t, sh.Path("cluster/admin.yaml"))
	silent := must(c.Submit(t.Context(), &pb.Submission{Master: shellLaunch("sleep 600"), MasterResource: stageSize, MaxAttempts: 1}))

	// It asks without end, and gives back whatever it gets. The refusal of its last
	// ask shows that the ResourceManager has had them all.
	for range 30_000 {
		flooder.Ask(amsdk.Ask{Count: 1000, Resource: amsdk.Resource{Memory: 64 * amsdk.MiB, CPU: amsdk.Core}})
	}
	flooder.Ask(amsdk.Ask{Count: 1 << 30, Resource: amsdk.Resource{Memory: 64 * amsdk.MiB, CPU: amsdk.Core}})
	refused, refuse := context.WithCancel(t.Context())
	defer refuse()
	go func() {
		for event := range flooder.Events() {
			switch event := event.(type) {
			case amsdk.Granted:
				flooder.Release(event.Container)
			case amsdk.Refused:
				refuse()
			}
		}
	}()
	Eventually(t, "an ask is refused", func() bool { return refused.Err() != nil })
	if got := cluster.Admin.Must("exec", "--", "echo", "unharmed"); got != "unharmed\n" {
		t.Errorf("another application printed %q", got)
	}
	flooder.Close()
	if report := must(c.Wait(t.Context(), silent.GetId())); !strings.Contains(report.GetDiagnostics(), "did not register within") {
		t.Errorf("the silent master ended with %q", report.GetDiagnostics())
	}
}

func TestSpecPassesOutputsOnAcrossMasters(t *testing.T) {
	cluster, sh := devCluster(t, 1)
	sh.Write("app.yaml", `groups:
  make: {command: [sh, -c, "mkdir d; echo part $BOBBIN_INDEX > d/p"], instances: 2, outputs: [d]}
  hold: {command: [sleep, "600"], after: [make], timeout: 10m}
  join: {command: [sh, -c, "cat inputs/make/*/d/p"], after: [make]}
  lazy: {command: ["true"], outputs: [missing]}
  link: {command: [ln, -s, elsewhere, out], outputs: [out]}`)
	app := cluster.App(strings.TrimSpace(sh.Must("submit", "--detach", "app.yaml")))
	app.Await("all but one task have ended", func(r *pb.ApplicationReport) bool {
		var ended, running int
		for _, c := range r.GetContainers()[min(1, len(r.GetContainers())):] {
			if c.GetEnded() != nil {
				ended++
			} else if c.GetStarted() != nil {
				running++
			}
		}
		return ended == 5 && running == 1
	})
	app.RestartMaster()
	before := app.AwaitTask()
	app.Await("the second master runs", func(r *pb.ApplicationReport) bool {
		return r.GetState() == pb.ApplicationState_APPLICATION_STATE_RUNNING
	})
	cluster.Preempt(before.GetId())
	report := app.Await("the task runs again", func(r *pb.ApplicationReport) bool {
		last := r.GetContainers()[len(r.GetContainers())-1]
		return last.GetName() == "hold 0" && last.GetId() != before.GetId()
	})
	runs := map[string]int{}
	var said strings.Builder
	for _, c := range report.GetContainers() {
		runs[c.GetName()]++
		said.WriteString(c.GetDiagnostics())
	}
	if runs["make 0"] != 1 || runs["make 1"] != 1 || runs["join 0"] != 1 || runs["hold 0"] != 2 {
		t.Errorf("the tasks ran %v times", runs)
	}
	said.WriteString(sh.Must("app", "logs", app.ID))
	for _, want := range []string{`did not write "missing"`, `"out" is a link`, "part 0", "part 1"} {
		if !strings.Contains(said.String(), want) {
			t.Errorf("%q is not in %s", want, &said)
		}
	}
}

func TestServiceIsFoundAndScaled(t *testing.T) {
	cluster, sh := devCluster(t, 1)
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", sh.Path("greeter"), "./examples/service")
	build.Dir, build.Env = Repo("."), append(sh.env, "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	sh.Write("app.yaml", string(must(os.ReadFile(Repo("examples/service/app.yaml")))))
	submit := sh.Start("submit", "app.yaml")
	submit.Await("[visit 0] hello from instance 0\n[visit 0] hello from instance 1\n")
	var report Report
	sh.JSON(&report, "app", "status")
	listening := func(n int) (ports []struct{ Task, Address string }) {
		Eventually(t, fmt.Sprint(n, " instances run"), func() bool {
			ports = nil
			sh.JSON(&ports, "app", "ports", report.ID)
			return len(ports) == n
		})
		return ports
	}
	sh.Must("app", "scale", report.ID, "web", "3")
	third := listening(3)[2]
	cluster.App(report.ID).RestartMaster()
	Eventually(t, "the next master has the same third instance", func() bool {
		response, err := cluster.Client.Master(report.ID).Get(amsdk.MasterURL + "/services")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return strings.Contains(string(must(io.ReadAll(response.Body))), third.Address)
	})
	sh.Must("app", "scale", report.ID, "web", "1")
	if left := listening(1); left[0].Task != "web 0" {
		t.Errorf("%v is left", left)
	}
	result := sh.Run("app", "scale", report.ID, "visit", "2")
	if result.Status != 1 || !strings.Contains(result.Stderr, `no service "visit"`) {
		t.Errorf("scaling a batch group: %+v", result)
	}
	submit.Stop(syscall.SIGINT)
}
