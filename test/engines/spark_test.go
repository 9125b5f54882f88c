//go:build engines && linux

package engines

import (
	"net/http"
	"net/http/cookiejar"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/test/e2e"
)

func TestPySparkOutlastsFaultsAndStaysWithinItsGrants(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, 2, 1)
	ana := cluster.AddUser("ana")
	ana.Write("in/numbers.txt", "1\n2\n3\n")
	ana.Write("out/.keep", "")
	ana.Write("other/secret.txt", "7\n")
	cluster.Admin.Must("admin", "data", "grant", "--user", "ana", "--read", ana.Path("in"), "--write", ana.Path("out"))
	job := ana.Start("spark", "submit", "--executor-memory", "512m", "-c", "spark.dynamicAllocation.executorIdleTimeout=3s",
		"-c", "spark.task.maxFailures=2", testdata("trial.py"), ana.Dir)
	id := latest(t, ana, "default")
	job.Await("authenticated: true")
	awaitTasks(t, ana, id, 2) // It began with one.

	var status struct {
		Link string `json:"tracking_url"`
	}
	ana.JSON(&status, "app", "status", id)
	page, _, _ := strings.Cut(status.Link, "?")
	for link, want := range map[string]int{
		status.Link: http.StatusOK, page: http.StatusForbidden, page + "api/v1/applications": http.StatusForbidden,
	} {
		jar, _ := cookiejar.New(nil)
		response, err := (&http.Client{Jar: jar}).Get(link)
		if err != nil || response.StatusCode != want {
			t.Fatalf("%s: %v, %v", link, response, err)
		}
		response.Body.Close()
	}

	cluster.Manager.Restart(syscall.SIGKILL)
	cluster.Nodes[1].Stop(syscall.SIGKILL)
	killExecutors(t, ana.Dir)
	ana.Write("in/open", "")
	job.Await("idle")
	awaitTasks(t, ana, id, 0)
	ana.Write("in/done", "")
	result := job.Wait()
	for _, want := range []string{
		"sum 4950\n", "copied [1, 2, 3]\n", "refused read other\n", "refused write in\n", "refused write elsewhere\n",
	} {
		if !strings.Contains(result.Stdout, want) || result.Status != 3 {
			t.Fatalf("want %q and the status 3: %+v", want, result)
		}
	}
}

// executors lists the JVMs of the cluster in a folder.
func executors(dir string) (pids []int) {
	all, _ := os.ReadDir("/proc")
	for _, entry := range all {
		command, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		mounts, _ := os.ReadFile("/proc/" + entry.Name() + "/mountinfo")
		if pid, err := strconv.Atoi(entry.Name()); err == nil && strings.Contains(string(command), "org.apache.spark") &&
			strings.Contains(string(mounts), dir+"/cluster/") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func killExecutors(t *testing.T, dir string) {
	pids := executors(dir)
	if len(pids) == 0 {
		t.Fatal("no executor runs")
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended.
	}
}

func TestSparkDriversInTheClusterAndSessions(t *testing.T) {
	t.Parallel()
	ana := startCluster(t, 1, 4).AddUser("ana")
	ana.Script(`javac -proc:none -cp "$SPARK_HOME/jars/*" -d classes "$TESTDATA/Squares.java"; jar cf squares.jar -C classes .`)
	ana.Write("note.txt", "brought")
	result := ana.Run("spark", "submit", "--deploy-mode", "cluster", "--class", "Squares", "--files", "note.txt", "squares.jar", "5")
	if result.Stdout != "30 brought\n" || result.Status != 5 {
		t.Errorf("a jar in the cluster: %+v", result)
	}

	if got := ana.Script(
		`echo 'select sum(id) from range(10);' | bobbin spark sql -c spark.sql.catalogImplementation=in-memory`,
	); !strings.Contains(
		got,
		"\n45\n",
	) {
		t.Errorf("a session printed %q", got)
	}

	ana.Write("slow.sql", "select reflect('java.lang.Thread', 'sleep', bigint(600000) + id) from range(1);")
	id := strings.TrimSpace(ana.Must("spark", "submit", "--detach", "slow.sql"))
	awaitTasks(t, ana, id, 1)
	e2e.Eventually(t, "the driver and its executor run", func() bool { return len(executors(ana.Dir)) == 2 })
	ana.Must("app", "kill", id)
	e2e.Eventually(t, "no process is left", func() bool { return len(executors(ana.Dir)) == 0 })
}
