//go:build slow

package lastrelease

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/test/e2e"
)

// The release builds its own examples, against its own job API. Today's command runs them.
func TestBundlesOfTheLastReleaseRun(t *testing.T) {
	release := buildRelease(t)
	for example, check := range map[string]func(t *testing.T, sh *e2e.Shell, bundle string){
		"wordcount": checkWordCount,
		"join":      checkJoin,
		"index":     checkIndex,
		"terasort":  checkTerasort,
	} {
		t.Run(example, func(t *testing.T) {
			t.Parallel()
			sh := e2e.NewShell(t)
			bundle := sh.Path(example + ".bobbin")
			build := exec.CommandContext(t.Context(), release.Binary, "build", "examples/"+example, "-o", bundle)
			build.Dir, build.Env = release.Source, e2e.Env(t, sh.Dir)
			if output, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%v: %v\n%s", build, err, output)
			}
			check(t, sh, bundle)
		})
	}
}

// readParts returns the contents of an output's files, in the order of their names.
func readParts(t *testing.T, dir string) (parts []string) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "part-*"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		parts = append(parts, string(data))
	}
	return parts
}

func checkWordCount(t *testing.T, sh *e2e.Shell, bundle string) {
	input := sh.Write("text", e2e.Text(1, 300_000))
	sh.Must("run", bundle, "--input", input, "--output", "counts", "--reducers", "3")
	e2e.CheckWordCount(t, input, sh.Path("counts"))
}

// Join has named inputs, two outputs and CSV on both sides.
func checkJoin(t *testing.T, sh *e2e.Shell, bundle string) {
	sh.Write("customers.csv", "ID,Name\n1,Ana\n2,\"Bo, Jr.\"\n3,Cy\n")
	sh.Write("orders/a.csv", "CustomerID,Cents\n1,250\n2,100\n9,7\n")
	sh.Write("orders/b.csv", "Cents,CustomerID\n-50,1\n")
	sh.Must("run", bundle, "--input", "customers=customers.csv", "--input", "orders=orders", "--output", "totals", "--reducers", "1")
	for output, rows := range map[string]string{
		"totals":           "1,Ana,2,200\n2,\"Bo, Jr.\",1,100\n3,Cy,0,0\n",
		"totals/unmatched": "9,,1,7\n",
	} {
		if diff := cmp.Diff([]string{"id,name,orders,cents\n" + rows}, readParts(t, sh.Path(output))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", output, diff)
		}
	}
}

// Index has two shuffles, a side file, a parameter and the names of its input files.
func checkIndex(t *testing.T, sh *e2e.Shell, bundle string) {
	sh.Write("books/a.txt", "The cat saw the cat.\n")
	sh.Write("books/b.txt", "The dog\nsaw\n")
	sh.Write("common.txt", "the\n")
	sh.Must("run", bundle, "--input", "books", "--output", "index", "--file", "common.txt", "--param", "ignore=common.txt")
	var got []string
	for line := range strings.Lines(strings.Join(readParts(t, sh.Path("index")), "")) {
		var entry struct {
			Key   string
			Files map[string]int
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		for file, count := range entry.Files {
			got = append(got, fmt.Sprint(entry.Key, " ", filepath.Base(file), " ", count))
		}
	}
	slices.Sort(got)
	if diff := cmp.Diff([]string{"cat a.txt 2", "dog b.txt 1", "saw a.txt 1", "saw b.txt 1"}, got); diff != "" {
		t.Errorf("index (-want +got):\n%s", diff)
	}
}

// Terasort has binary records, a total order across parts, and a step that reads no input.
func checkTerasort(t *testing.T, sh *e2e.Shell, bundle string) {
	const rows, recordSize = 20_000, 100
	random := make([]byte, rows*recordSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // It never fails.
	sh.Write("random/part-0", string(random))
	sh.Must("run", bundle, "--param", "step=generate", "--param", fmt.Sprint("rows=", rows), "--no-input", "--output", "generated")
	sh.Must("run", bundle, "--input", "random", "--input", "generated", "--output", "sorted", "--reducers", "3")

	var want []string
	for record := range slices.Chunk(append(random, strings.Join(readParts(t, sh.Path("generated")), "")...), recordSize) {
		want = append(want, string(record))
	}
	slices.Sort(want)
	if len(want) != 2*rows {
		t.Fatalf("it generated %d records, want %d", len(want)-rows, rows)
	}
	parts := readParts(t, sh.Path("sorted"))
	if len(parts) != 3 || strings.Join(parts, "") != strings.Join(want, "") {
		t.Errorf("the %d parts do not hold the input's records in order", len(parts))
	}
}
