//go:build faults && linux

package e2e

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var edits = flag.Int("edits", 12, "how many rounds of random edits to compare an incremental run with a full one after")

// linesByFolder reads an output, whatever its parts are called. Only the folder "sorted" has an order.
func linesByFolder(t *testing.T, dir string) map[string][]string {
	lines := map[string][]string{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != "_SUCCESS" {
			folder := must(filepath.Rel(dir, filepath.Dir(path)))
			isHeader := func(line string) bool { return line == "amount\n" }
			lines[folder] = append(
				lines[folder],
				slices.DeleteFunc(slices.Collect(strings.Lines(string(must(os.ReadFile(path))))), isHeader)...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for folder, list := range lines {
		if folder == "sorted" && !slices.IsSortedFunc(list, func(a, b string) int { return cmp.Compare(a[:3], b[:3]) }) {
			t.Errorf("%s/sorted is out of order", dir)
		}
		slices.Sort(list)
	}
	if !slices.Equal(lines["chance-a"], lines["chance-b"]) {
		t.Errorf("two outputs in %s saw different random numbers", dir)
	}
	maps.DeleteFunc(lines, func(folder string, list []string) bool { return strings.HasPrefix(folder, "chance") || len(list) == 0 })
	return lines
}

func TestIncrementalRunsEqualFullOnes(t *testing.T) {
	*seed = cmp.Or(*seed, rand.Uint64())
	t.Logf("-seed %d", *seed)
	random := rand.New(rand.NewPCG(*seed, 3))
	a := newArena(t).hurry().open()
	sh := a.Admin
	sh.Must("new", "edited")
	sh.Write(
		"edited/main.go",
		strings.Replace(string(must(os.ReadFile(Repo("test/e2e/testdata/ledger/main.go")))), "bonus = 0", "bonus = 1", 1),
	)
	sh.Must("build", "edited", "-o", "ledger.bobbin")
	bundles := []string{Bundle(t, "test/e2e/testdata/ledger"), sh.Path("ledger.bobbin")}
	bundle, factor := bundles[0], 1

	table := func() string {
		text := "account,amount\n"
		for range random.IntN(150) {
			text += fmt.Sprintf("a%02d,%d\n", random.IntN(12), 10+random.IntN(90))
		}
		return text + []string{"", "", "a01,bad\n"}[random.IntN(3)]
	}
	someFile := func() string { return fmt.Sprintf("ledger/%d.csv", 1+random.IntN(6)) }
	someResults := func(change func(path string)) {
		kept, _ := filepath.Glob(sh.Path("cluster/*/*/results/*/*"))
		for _, path := range kept {
			if random.IntN(8) == 0 {
				change(path)
			}
		}
	}
	changes := []func(){
		func() {},
		func() { sh.Write(someFile(), table()) },
		func() { sh.Write(someFile(), table()) },
		func() { _ = os.Remove(sh.Path(someFile())) },
		func() {
			sh.Script(`cd ledger; touch -r 0.csv ../time; tr 12 21 < 0.csv > ../new; cat ../new > 0.csv; touch -r ../time 0.csv`)
		},
		func() { factor = 1 + random.IntN(2) },
		func() { bundle = bundles[random.IntN(2)] },
		func() { sh.Write("fee", "xx"[:random.IntN(2)]) },
		func() { someResults(func(path string) { _ = os.Remove(path) }) },
		func() {
			someResults(func(path string) {
				data := must(os.ReadFile(path))
				data[len(data)-1-random.IntN(min(len(data), 600))] ^= 1
				_ = os.WriteFile(path, data, 0o600)
			})
		},
	}
	sh.Write("fee", "")
	sh.Write("ledger/0.csv", "account,amount\na01,12\n")
	var reused int64
	for round := range *edits {
		for range 1 + random.IntN(2) {
			changes[random.IntN(len(changes))]()
		}
		args := []string{
			"run", bundle, "--input", "ledger", "--file", "fee", "--param", fmt.Sprint("factor=", factor), "--skip-bad-records", "100",
			"--split-size", "600B", "--reducers", "3", "--attempts", "5", "--overwrite", "--json", "--output",
		}
		var full, again Report
		sh.JSON(&full, append(args, "full")...)
		running := sh.Start(append(args, "again", "--incremental")...)
		if victim := random.IntN(4); victim < 2 {
			time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond) // It picks the moment, and waits for nothing.
			a.signalAll(a.Nodes[random.IntN(len(a.Nodes))], []string{aMaster, aWorker}[victim], syscall.SIGKILL)
		}
		result := running.Wait()
		if err := json.Unmarshal([]byte(result.Stdout), &again); err != nil || result.Status != 0 {
			t.Fatalf("round %d: %+v", round, result)
		}
		if !maps.EqualFunc(linesByFolder(t, sh.Path("full")), linesByFolder(t, sh.Path("again")), slices.Equal) {
			t.Fatalf("round %d: the outputs differ", round)
		}
		for _, group := range []string{"job", "input"} {
			if again.Counters != nil && !maps.Equal(full.Counters[group], again.Counters[group]) {
				t.Fatalf("round %d: the counters are %v, and not %v", round, again.Counters[group], full.Counters[group])
			}
		}
		reused += again.Counters["tasks"]["reused"]
	}
	t.Logf("%d tasks were reused", reused)
	if reused == 0 {
		t.Fail()
	}
}
