//go:build slow && linux

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/auth"
)

func TestTheAuthorityIsRotatedUnderARunningJob(t *testing.T) {
	t.Parallel()
	const file, lines = "cluster/authority.pem", 96
	sh := NewShell(t)
	cluster := sh.InitCluster(3)
	admin, absent := cluster.Admin, cluster.Nodes[2]
	cluster.Manager.Start()
	for _, node := range cluster.Nodes[:2] {
		node.Replace("  cpu: ", "  cpu: 1.9 # ") // one worker, and a master
		node.Start()
	}
	absent.Process = sh.Start("nodemanager", "--config", absent.Config, "--stop-containers")
	cluster.AwaitNodes(3)
	absent.Stop(syscall.SIGTERM)
	absent.Replace("  cpu: ", "  cpu: 0.5 # ") // no worker
	ana := cluster.AddUser("ana")
	sh.Write("ana.yaml", "# mine\n"+sh.Read("ana.yaml"))
	oldCA := must(client.Load(sh.Path("ana.yaml"))).CA

	var text strings.Builder
	for i := range lines {
		fmt.Fprintf(&text, "#%05d %d %d\n", i, i%7, i%11)
	}
	input := sh.Write("text", text.String())
	job := admin.Start("run", Bundle(t, "test/e2e/testdata/scatter"), "--input", input, "--output", "out",
		"--param", "pause=400ms", "--split-size", "100B", "--reducers", "4")
	var id string
	Eventually(t, "a task is done", func() bool {
		var apps []struct{ ID string }
		admin.JSON(&apps, "app", "list")
		if len(apps) > 0 {
			id = apps[0].ID
		}
		return id != "" && admin.Report(id).Counters["tasks"]["succeeded"] > 0
	})
	awaitStatus := func(text string, pendingNodes int) {
		Eventually(t, "the status says "+text, func() bool {
			status := admin.Must("admin", "authority", "status")
			return strings.Contains(status, text) && strings.Count(status, "node-") == pendingNodes
		})
	}
	repeat := func(step string) {
		admin.Must("admin", "authority", step, file)
		once := sh.Read(file)
		admin.Must("admin", "authority", step, file)
		if sh.Read(file) != once {
			t.Fatalf("a second %s changed the file", step)
		}
	}

	admin.Run("admin", "authority", "retire", file).expect(t, 1, "", "has no old authority")
	repeat("rotate")
	awaitStatus("node-3", 1)
	admin.Run("admin", "authority", "retire", file).expect(t, 1, "", "yet to move: node node-3")
	cluster.Nodes[0].Restart(syscall.SIGTERM)
	absent.Start()
	awaitStatus("Every daemon has moved", 0)
	repeat("retire")
	awaitStatus("No rotation is under way", 0)
	cluster.Nodes[1].Restart(syscall.SIGTERM)
	if job.hasEnded() {
		t.Fatalf("the job ended before the rotation did:\n%s", job.Output())
	}

	if result := job.Wait(); result.Status != 0 {
		t.Fatalf("the job failed:\n%s", job.Output())
	}
	CheckWordCount(t, input, sh.Path("out"))
	for _, container := range admin.Report(id).Containers {
		if container.Reason == "failed" || container.Reason == "node_lost" {
			t.Errorf("the rotation cost the job a container: %+v", container)
		}
	}
	ana.Run("whoami").expect(t, 0, "ana", "Updated ca in")
	newCA := must(auth.ParseKeyring([]byte(sh.Read(file)))).PEM()
	if got := must(client.Load(sh.Path("ana.yaml"))).CA; got != newCA || got == oldCA {
		t.Errorf("ana's file trusts %s", got)
	}
	if !strings.HasPrefix(sh.Read("ana.yaml"), "# mine\n") {
		t.Error("ana's file has lost her comment")
	}
}

func TestAClientFileWithoutCAGoesByTheSystemsRoots(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	cluster := sh.InitCluster(1)
	organisation := must(auth.NewAuthority())
	certify := func(host string) {
		sh.Write("cluster/public.pem", string(must(organisation.IssueManager([]string{host}, time.Hour))))
	}
	certify("127.0.0.2")
	cluster.Manager.Append("tls: {certificate: public.pem, key: public.pem}")
	cluster.Start()
	file := must(client.Load(sh.Path("cluster/admin.yaml")))
	clusterCA := file.CA
	file.CA = ""
	distrustful := sh.With("BOBBIN_CLUSTER=" + sh.Write("public.yaml", string(must(file.Marshal()))))
	user := distrustful.With("SSL_CERT_FILE=" + sh.Write("roots.pem", organisation.PEM()))

	user.Run("whoami").expect(t, 1, "", "valid for 127.0.0.2, not 127.0.0.1")
	certify("127.0.0.1")
	cluster.Manager.Signal(syscall.SIGHUP)
	Eventually(t, "the renewed certificate is shown", func() bool { return user.Run("whoami").Status == 0 })
	distrustful.Run("whoami").expect(t, 1, "", "unknown authority")
	if config := user.Must("admin", "node", "token", "late"); !strings.Contains(config, strings.Split(clusterCA, "\n")[1]) {
		t.Errorf("a new node's config lacks the cluster's authority:\n%s", config)
	}

	// An unmanaged master calls nodes, which show the cluster's certificates.
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", sh.Path("master"), Repo("examples/sweep"))
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", build, err, out)
	}
	id := strings.TrimSpace(user.Must("submit", "--unmanaged", "--detach", "./master"))
	master := exec.CommandContext(t.Context(), sh.Path("master"))
	master.Env = user.With("BOBBIN_ATTACH=" + id).env
	if out, err := master.CombinedOutput(); err != nil {
		t.Fatalf("the unmanaged master: %v\n%s", err, out)
	}
	user.Must("app", "wait", id)
}
