//go:build tables

package tables

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/test/e2e"
)

var everyEngine = []string{"pyarrow", "duckdb", "spark"}

// An exchange passes tables between Bobbin and the engines, within one test.
type exchange struct {
	engines
	t      *testing.T
	sh     *e2e.Shell
	places int
}

func (x *exchange) newPlace(sample, format string, by []string) place {
	x.places++
	return place{Sample: sample, Path: x.sh.Path(fmt.Sprint(x.places)), Format: format, By: by}
}

// writtenBy has an engine write a sample as Parquet.
func (x *exchange) writtenBy(engine, sample string, by ...string) place {
	x.t.Helper()
	to := x.newPlace(sample, "parquet", by)
	x.ask(x.t, request{place: to, Do: "write", Engine: engine})
	return to
}

// copied has Bobbin copy a table.
func (x *exchange) copied(from place, format string, by []string, flags ...string) place {
	x.t.Helper()
	to := x.newPlace(from.Sample, format, by)
	table, _, _ := strings.Cut(from.Sample, "-")
	x.sh.Must(append([]string{
		"run", e2e.Bundle(x.t, e2e.Tables), "--input", from.Path, "--output", to.Path, "--param", "table=" + table,
		"--param", "from=" + from.Format, "--param", "to=" + format, "--param", "by=" + strings.Join(by, ","),
	}, flags...)...)
	return to
}

// check has engines compare a table with its sample.
func (x *exchange) check(table place, readers ...string) {
	x.t.Helper()
	for _, engine := range readers {
		x.ask(x.t, request{place: table, Do: "read", Engine: engine})
	}
}

func (x *exchange) inspect(table place, codec string) {
	x.t.Helper()
	x.ask(x.t, request{place: table, Do: "inspect", Codec: codec})
}

func TestTablesPassBetweenEngines(t *testing.T) {
	t.Parallel()
	engines := startEngines(t)
	for _, c := range []struct {
		name string
		test func(*exchange)
	}{
		{"types from Bobbin", typesFromBobbin},
		{"types to Bobbin", typesToBobbin},
		{"many pages", manyPages},
		{"folders from Bobbin", foldersFromBobbin},
		{"folders to Bobbin", foldersToBobbin},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(&exchange{engines: engines, t: t, sh: e2e.NewShell(t)}) })
	}
}

func typesFromBobbin(x *exchange) {
	source := x.writtenBy("pyarrow", "types")
	for flag, codec := range map[string]string{"": "SNAPPY", "gzip": "GZIP", "zstd": "ZSTD", "none": "UNCOMPRESSED"} {
		var flags []string
		if flag != "" {
			flags = []string{"--compress", flag}
		}
		table := x.copied(source, "parquet", nil, flags...)
		x.inspect(table, codec)
		x.check(table, everyEngine...)
	}
	x.check(x.copied(x.writtenBy("spark", "types-none"), "parquet", nil), everyEngine...)

	// Spark refuses nanoseconds, and DuckDB drops them from a time with a zone.
	nanos := x.copied(x.writtenBy("pyarrow", "nanos"), "parquet", nil)
	x.inspect(nanos, "SNAPPY")
	x.check(nanos, "pyarrow")
}

func typesToBobbin(x *exchange) {
	for _, engine := range everyEngine {
		source := x.writtenBy(engine, "types")
		x.ask(x.t, request{place: x.copied(source, "json", nil), Do: "parse"})
		x.check(x.copied(source, "parquet", nil), "pyarrow")
	}
}

func manyPages(x *exchange) {
	table := x.copied(x.writtenBy("pyarrow", "bulk"), "parquet", nil)
	x.inspect(table, "SNAPPY")
	x.check(table, everyEngine...)
	// Small workers write small pages, dictionaries and row groups.
	table = x.copied(table, "parquet", nil, "--memory", "96MiB")
	x.inspect(table, "SNAPPY")
	x.check(table, everyEngine...)
	for _, engine := range []string{"duckdb", "spark"} {
		x.check(x.copied(x.writtenBy(engine, "bulk"), "parquet", nil), "pyarrow")
	}
}

func foldersFromBobbin(x *exchange) {
	by, source := []string{"name", "day"}, x.writtenBy("pyarrow", "keys")
	for _, format := range []string{"parquet", "csv", "json"} {
		table := x.copied(source, format, by)
		x.check(table, everyEngine...)
		x.check(x.copied(table, "parquet", nil), "pyarrow")
	}
	for sample, readers := range map[string][]string{
		"keys-empty":      {"pyarrow", "duckdb"}, // Spark has no folder for the empty string.
		"keys-null-words": {"duckdb", "spark"},   // pyarrow takes Hive's word for null even if it is escaped.
	} {
		table := x.copied(x.writtenBy("pyarrow", sample), "parquet", by)
		x.check(table, readers...)
		x.check(x.copied(table, "parquet", nil), "pyarrow")
	}
}

func foldersToBobbin(x *exchange) {
	for _, engine := range everyEngine {
		x.check(x.copied(x.writtenBy(engine, "keys", "name", "day"), "parquet", nil), "pyarrow")
	}
}

func TestAThousandFoldersAreDownloadedAndOverwritten(t *testing.T) {
	t.Parallel()
	sh := e2e.NewShell(t)
	job := []string{"run", e2e.Bundle(t, e2e.Tables), "--param", "table=keys"}
	user := sh.StartCluster(1).AddUser("ana")
	for _, c := range []struct {
		sh      *e2e.Shell
		folders int
		flag    string
	}{{user, 1000, "--upload"}, {sh, 900, "--overwrite"}} {
		const header = "id,note,name,day\n"
		var rows []string
		for i := range 20 * c.folders {
			rows = append(rows, fmt.Sprintf("%d,text,n%d,2026-03-01\n", i, i%c.folders))
		}
		c.sh.Must(append(job, c.flag, "--input", sh.Write("in.csv", header+strings.Join(rows, "")), "--output", "out",
			"--param", "from=csv", "--param", "by=day,name")...)
		if files, _ := filepath.Glob(sh.Path("out/*/*/*")); len(files) != c.folders {
			t.Errorf("%s left %d files, want %d", c.flag, len(files), c.folders)
		}
		sh.Must(append(job, "--input", "out", "--output", "back", "--overwrite", "--param", "to=csv")...)
		var back []string
		parts, _ := filepath.Glob(sh.Path("back/part-*"))
		for _, part := range parts {
			back = slices.AppendSeq(back, strings.Lines(strings.TrimPrefix(sh.Read("back/"+filepath.Base(part)), header)))
		}
		slices.Sort(rows)
		slices.Sort(back)
		if !slices.Equal(back, rows) {
			t.Errorf("after %s, %d rows are read back, and they differ from the %d that were written", c.flag, len(back), len(rows))
		}
	}
}
