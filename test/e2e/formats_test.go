//go:build slow || large

package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

const (
	salesJob    = "test/e2e/testdata/sales"
	terasortJob = "examples/terasort"
)

// readParts returns the parts of an output, one after another and unpacked.
func readParts(t *testing.T, dir string) string {
	t.Helper()
	var text strings.Builder
	parts, _ := filepath.Glob(filepath.Join(dir, "part-*"))
	for _, part := range parts {
		data, err := os.ReadFile(part)
		var r io.Reader = bytes.NewReader(data)
		if err == nil && strings.HasSuffix(part, ".gz") {
			r, err = gzip.NewReader(r)
		} else if err == nil && strings.HasSuffix(part, ".zst") {
			r, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
		}
		if err == nil {
			_, err = io.Copy(&text, r)
		}
		if err != nil {
			t.Fatalf("%s: %v", part, err)
		}
	}
	return text.String()
}

// writeSales writes the input of salesJob, with two malformed records.
func writeSales(sh *Shell) (args []string, ranking, largest string) {
	const customers = 300
	table := "\ufeffCustomers\r\n\r\nid;NAME\r\n"
	var plain, packed string
	for i := range customers {
		table += fmt.Sprintf("c%03d;\"line\r\n%d\"\r\n", i, i)
		plain += fmt.Sprintf("{\"customer\": \"c%03d\", \"cents\": %d}\n", i, 3*(customers-i))
		packed += fmt.Sprintf("{\"customer\": \"c%03d\", \"cents\": 1}\n", i)
		ranking = fmt.Sprintf("{\"key\":%d,\"value\":\"line\\n%d€\"}\n", 3*(customers-i)+1, i) + ranking
		largest += fmt.Sprintf("c%03d\t%d\n", i, 3*(customers-i))
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(w, packed)
	_ = w.Close()
	sh.Write("year=2026/a, b [1].jsonl", plain+"{broken\n")
	sh.Write("year=2026/may/more.jsonl.gz", zipped.String())
	sh.Write("year=2026/may/empty.jsonl.gz", "")
	sh.Write("year=2026/notes.txt", "not an order")
	sh.Write("people.csv", table+"one column\r\n")
	sh.Write("euro.txt", "€\n")
	return []string{"--input", "year=2026/**/*.jsonl*", "--input", "customers=people.csv", "--file", "euro.txt:currency"}, ranking, largest
}

func TestAJobOfManyStagesGivesOneResultOnAnyCluster(t *testing.T) {
	sh := NewShell(t)
	args, ranking, largest := writeSales(sh)
	run := append([]string{"run", Bundle(t, salesJob), "--output", "out", "--overwrite"}, args...)
	for _, settings := range []string{
		"--nodes 1",
		"--nodes 2 --reducers 2 --split-size 5000B --compress gzip",
		"--nodes 3 --reducers 5 --split-size 1777B --sort-buffer 4KiB --compress zstd",
	} {
		var report Report
		sh.JSON(&report, slices.Concat(run, strings.Fields(settings), []string{"--skip-bad-records", "2"})...)
		if got := readParts(t, sh.Path("out")); got != ranking {
			t.Errorf("%s: got\n%.300s\nwant\n%.300s", settings, got, ranking)
		}
		second := slices.Sorted(strings.Lines(readParts(t, sh.Path("out/largest"))))
		if strings.Join(second, "") != largest {
			t.Errorf("%s: the second output is %.300q", settings, second)
		}
		c := report.Counters
		got := fmt.Sprint(c["job"], c["passed over"], c["input"]["records"], c["input"]["bad records"])
		if got != "map[a, b [1].jsonl:300 more.jsonl.gz:300] map[blank rows:1 title rows:1] 900 2" {
			t.Errorf("%s: the counters are %s", settings, got)
		}
		kept, _ := filepath.Glob(sh.Path("out/_bad-records/*"))
		var bad string
		for _, file := range kept {
			bad += sh.Read("out/_bad-records/" + filepath.Base(file))
		}
		if strings.Count(bad, "\n") != 2 || !strings.Contains(bad, `"record":"{broken"`) || !strings.Contains(bad, `people.csv","byte":`) {
			t.Errorf("%s: kept as bad:\n%s", settings, bad)
		}
	}

	sh.Write("documents/thesis", "the only copy")
	for want, extra := range map[string]string{
		"--skip-bad-records N sets":                "",
		"2 or more malformed records":              "--skip-bad-records 1",
		"--input extra=PATH, and does not read it": "--input extra=euro.txt",
		"--overwrite would remove the input":       "--input out/largest",
		"--overwrite replaces only":                "--output documents",
	} {
		result := sh.Run(slices.Concat(run, strings.Fields(extra))...)
		if result.Status == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: got %+v, want %s", extra, result, want)
		}
	}
	if readParts(t, sh.Path("out")) != ranking {
		t.Error("a job that failed has changed the old output")
	}

	plan := sh.Must(slices.Concat([]string{"run", Bundle(t, salesJob), "--explain", "--reducers", "7"}, args)...)
	for _, want := range []string{
		"CSV from --input customers=PATH: 1 file", "the shuffle of stage 1 and stage 3", "and a sample of its keys",
		"by ranges from the sample", "TSV to OUTPUT/largest",
	} {
		if !strings.Contains(plan, want) {
			t.Errorf("the plan lacks %q:\n%s", want, plan)
		}
	}
	sh.CheckClean()
}

// terasort makes rows, sorts them with the given flags and checks the result.
// It returns the report of the sort.
func terasort(t testing.TB, sh *Shell, rows int64, flags ...string) (sorting Report) {
	t.Helper()
	run := []string{"run", Bundle(t, terasortJob), "--overwrite"}
	var making Report
	sh.JSON(&making, append(run, "--param", "step=generate", "--param", fmt.Sprint("rows=", rows),
		"--no-input", "--output", "unsorted")...)
	sh.JSON(&sorting, slices.Concat(run, []string{"--input", "unsorted", "--output", "sorted"}, flags)...)
	sh.Must(append(run, "--param", "step=validate", "--input", "sorted", "--output", "report",
		"--reducers", "1", "--split-size", "10MB")...)
	want := fmt.Sprintf("rows\t%d\nchecksum\t%d\n", rows, making.Counters["job"]["checksum"])
	if got := sh.Read("report/part-00000"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	return sorting
}

func TestTerasort(t *testing.T) {
	sh := NewShell(t)
	terasort(t, sh, 30_000, "--reducers", "3", "--split-size", "1234567B", "--nodes", "2")
	for i := range 3 {
		if size := len(sh.Read(fmt.Sprint("sorted/part-0000", i))); size < 800_000 || size > 1_200_000 {
			t.Errorf("part %d has %d of 3,000,000 bytes", i, size)
		}
	}
}
