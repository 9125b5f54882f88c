//go:build engines && linux

// Package engines tests other people's engines on Bobbin: a stock Spark, and Dask with the Python client.
// It needs a JDK, python3 with venv, and namespaces.
package engines

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/test/peers"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func installed(t *testing.T, install func(context.Context) (string, error)) string {
	programs, err := install(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return programs
}

// startCluster starts nodes of the given cores, with the queues default, a, b and c, which all allow the host's network.
// Its shells have Spark, and a python3 with Bobbin's package.
func startCluster(t *testing.T, nodes int, cores float64) *e2e.Cluster {
	sparks, _ := filepath.Glob(installed(t, peers.InstallPython) + "/../lib/*/site-packages/pyspark")
	sh := e2e.NewShell(t).With(
		"SPARK_HOME="+sparks[0], "PYTHONPATH="+e2e.Repo("amsdk/python"), "PYTHONDONTWRITEBYTECODE=1", "TESTDATA="+testdata(""),
		"PATH="+strings.Join([]string{filepath.Dir(e2e.Binary(t)), installed(t, peers.InstallClient), os.Getenv("PATH")}, ":"))
	cluster := sh.InitCluster(nodes)
	cluster.Manager.Replace("host_network: false", "host_network: true")
	cluster.Manager.Replace(
		"# - name: etl",
		"- {name: a, host_network: true}\n    - {name: b, host_network: true}\n    - {name: c}\n    #",
	)
	for _, node := range cluster.Nodes {
		node.Replace("  cpu: ", fmt.Sprintf("  cpu: %g # was ", cores))
	}
	cluster.Start()
	return cluster
}

func testdata(name string) string { return e2e.Repo("test/engines/testdata/" + name) }

// latest returns the id of the user's newest application in a queue, once there is one.
func latest(t *testing.T, sh *e2e.Shell, queue string) string {
	var listed []e2e.Report
	e2e.Eventually(t, "an application is in "+queue, func() bool {
		sh.JSON(&listed, "app", "list", "--queue", queue)
		return len(listed) > 0
	})
	return listed[0].ID
}

func awaitTasks(t *testing.T, sh *e2e.Shell, id string, want int) {
	t.Helper()
	e2e.Eventually(t, fmt.Sprint(id, " runs ", want, " tasks"), func() bool { return sh.Report(id).Running() == want })
}

func TestThePythonClientAndDask(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, 1, 4)
	cluster.AddUser("ana").With("BUNDLE=" + e2e.Bundle(t, e2e.WordCount)).
		Script(`pytest -q -x -p no:cacheprovider --basetemp tmp "$TESTDATA/test_client.py" "$TESTDATA/test_dask.py" >&2`)
}

// Each engine wants all six cores, and comes to hold two.
func TestThreeEnginesShareACluster(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, 1, 6.5)
	ana, bo, cy := cluster.AddUser("ana"), cluster.AddUser("bo"), cluster.AddUser("cy")
	gate := ana.Write("gate/.keep", "")
	gate = filepath.Dir(gate)
	for _, user := range []string{"ana", "bo"} {
		cluster.Admin.Must("admin", "data", "grant", "--user", user, "--read", gate)
	}
	spark := ana.Start("spark", "submit", "--queue", "a", "--num-executors", "4", "--executor-memory", "512m", testdata("gated.py"), gate)
	sparkID := latest(t, ana, "a")
	awaitTasks(t, ana, sparkID, 4)

	dask := make(chan string, 1)
	go func() {
		defer close(dask)
		dask <- bo.Script(`python3 "$TESTDATA/gated_dask.py" gate`)
	}()
	daskID := latest(t, bo, "b")
	text := cy.Write("text", e2e.Text(1, 400_000))
	wasm := cy.Start("run", e2e.Bundle(t, "test/engines/testdata/slowcount"), "--queue", "c", "--upload", "--input", text,
		"--output", "counts", "--split-size", "1k")
	wasmID := latest(t, cy, "c")
	e2e.Eventually(t, "each holds two cores", func() bool {
		return ana.Report(sparkID).Running() == 2 && bo.Report(daskID).Running() == 2 && cy.Report(wasmID).Running() == 2
	})

	ana.Write("gate/open", "")
	if result := spark.Wait(); result.Status != 0 || !strings.Contains(result.Stdout, "sum 4950") {
		t.Errorf("Spark: %+v", result)
	}
	if got := <-dask; got != "sum 4950\n" {
		t.Errorf("Dask printed %q", got)
	}
	if result := wasm.Wait(); result.Status != 0 {
		t.Fatalf("the wasm job: %+v", result)
	}
	e2e.CheckWordCount(t, text, cy.Path("counts"))
}
