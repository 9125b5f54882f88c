//go:build tables

package tables

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/test/tables/queries"
)

// checkAgainstDuckDB runs the query's job, with more flags, and returns its report.
func checkAgainstDuckDB(t *testing.T, q queries.Query, flags ...string) (report e2e.Report) {
	t.Helper()
	sh := e2e.NewShell(t)
	_, err := queries.RunDuckDB(t.Context(), q.Script(sh.Path("answer.csv")))
	storagetest.Must(t, err)
	answer, err := q.ReadAnswer(sh.Path("answer.csv"))
	storagetest.Must(t, err)
	args := append([]string{"run", e2e.Bundle(t, q.Job), "--output", "out"}, q.Flags...)
	sh.JSON(&report, append(args, flags...)...)
	parts, _ := filepath.Glob(sh.Path("out/part-*"))
	storagetest.Must(t, answer.Check(parts))
	return report
}

// severalTasks has small data take the paths of large data.
var severalTasks = []string{"--split-size", "256KiB", "--reducers", "3"}

func TestTPCHAgreesWithDuckDB(t *testing.T) {
	t.Parallel()
	for format, flags := range map[string][]string{"parquet": nil, "csv": {"--split-size", "4MiB", "--reducers", "3"}} {
		dir, err := queries.GenerateTPCH(t.Context(), 0.05, format)
		storagetest.Must(t, err)
		for _, q := range queries.TPCH(dir, format) {
			t.Run(q.Name+" from "+format, func(t *testing.T) { checkAgainstDuckDB(t, q, flags...) })
		}
	}
}

func TestPageRankAgreesWithDuckDB(t *testing.T) {
	t.Parallel()
	const pages = 5000
	graph := func(format string) string {
		edges, err := queries.GenerateGraph(t.Context(), pages, format)
		storagetest.Must(t, err)
		return edges
	}
	report := checkAgainstDuckDB(t, queries.PageRank(graph("parquet"), 5))
	storagetest.Must(t, queries.CheckReadOnce(report, pages*queries.EdgesPerPage))

	// A change below the tolerance leaves the ranks within 0.85/0.15 times as much of their limit, which 100 rounds all but reach.
	edges := graph("csv")
	converged := queries.PageRank(edges, 100)
	converged.Flags = []string{"--input", edges, "--param", "format=csv", "--param", "tolerance=1e-7"}
	converged.Tolerances["rank"] = 1e-6
	report = checkAgainstDuckDB(t, converged, severalTasks...)
	storagetest.Must(t, queries.CheckReadOnce(report, pages*queries.EdgesPerPage))
}

func TestSessionsAgreeWithDuckDB(t *testing.T) {
	t.Parallel()
	sh := e2e.NewShell(t)
	runScript := func(name string) {
		script, err := os.ReadFile(filepath.Join("testdata", name))
		storagetest.Must(t, err)
		_, err = queries.RunDuckDB(t.Context(), fmt.Sprintf("SET VARIABLE dir = %s;\n%s", queries.Quote(sh.Dir), script))
		storagetest.Must(t, err)
	}
	runScript("events.sql")
	sh.Must(append([]string{"run", e2e.Bundle(t, "examples/sessions"), "--input", "events.jsonl", "--output", "out"}, severalTasks...)...)
	runScript("sessions.sql")
}
