package queries

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/test/peers"
)

//go:embed run_duckdb.py
var runner string

// RunDuckDB runs SQL in a new process. It returns the seconds that the statements took, without the process's start.
func RunDuckDB(ctx context.Context, script string) (float64, error) {
	programs, err := peers.InstallPython(ctx)
	if err != nil {
		return 0, err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, filepath.Join(programs, "python"), "-I", "-c", runner)
	cmd.Stdin = strings.NewReader("SET enable_progress_bar = false; SET autoinstall_known_extensions = false;\n" + script)
	cmd.Stderr = &stderr
	seconds, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("run DuckDB: %w\n%s", err, &stderr)
	}
	return strconv.ParseFloat(string(bytes.TrimSpace(seconds)), 64)
}

// Quote returns text as a string of DuckDB's SQL.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// Script returns the statements with which DuckDB writes the answer to a CSV file.
func (q Query) Script(output string) string {
	var script strings.Builder
	for _, t := range q.Tables {
		from := "read_parquet(" + Quote(t.Path) + ")"
		if t.IsCSV() {
			columns := columnPattern.ReplaceAllString(t.Columns(), "$1: '$2'")
			from = fmt.Sprintf("read_csv(%s, header = true, auto_detect = false, columns = {%s})", Quote(t.Path), columns)
		}
		fmt.Fprintf(&script, "CREATE VIEW %s AS FROM %s;\n", t.Name, from)
	}
	fmt.Fprintf(&script, "%s\nCOPY (%s) TO %s (FORMAT csv, HEADER);\n", q.Before, q.Select, Quote(output))
	return script.String()
}

// columnPattern matches a name and a type among [Table.Columns].
var columnPattern = regexp.MustCompile(`(\w+) (\w+(?:\(.*?\))?)`)
