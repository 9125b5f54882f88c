package master

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/amsdk/mr"
	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/testdata/types"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/guest"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/task"
)

func buildGuest(t *testing.T, pkg string) task.Guest {
	dir := t.TempDir()
	build := exec.Command("go", "build", "-o", filepath.Join(dir, wasm.ModuleFile), pkg)
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	config := guest.Config{Memory: 128 * resource.MiB, Container: resource.GiB, Stderr: t.Output(), Stdout: t.Output()}
	module, err := guest.Load(t.Context(), dir, config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = module.Close(t.Context()) })
	return module.Run
}

// factsAbout returns what the job of package types must report, if it reads each row so many times.
func factsAbout(copies int) (facts []string) {
	add := func(count int, words ...any) {
		facts = append(facts, fmt.Sprintf("%s\t%d\n", strings.TrimSpace(fmt.Sprintln(words...)), count))
	}
	for _, name := range strings.Fields("pointer list nested time date decimal map") {
		add(1, name, "value 0 1 2 3")
		for i := range types.Samples {
			add(copies, name, "field", i)
			switch isNull := i == 0 && (name == "pointer" || name == "list") || name == "nested" && i != 2; {
			case name == "map":
			case !isNull:
				add(copies, name, "join", i)
				add(1, name, "sides", i)
			}
		}
		if nulls := map[string]int{"pointer": 1, "list": 1, "nested": 3}[name]; nulls > 0 {
			add(nulls*copies, name, "join")
			add(nulls, name, "sides")
		}
		if name != "map" {
			add(1, name, "top 3")
		}
	}
	slices.Sort(facts)
	return facts
}

func TestEveryTypeIsTheSameInWasmAsInMrtest(t *testing.T) {
	const copies, part = 25, "part-00000.parquet"
	made, err := mrtest.Run(func(job *mr.Job) {
		mr.WriteParquet(mr.Transform(mr.Range(job, copies*types.Samples), func(n int64, emit func(types.Row)) error {
			emit(types.Rows()[n%types.Samples])
			return nil
		}), job.Output())
	}, mrtest.Case{})
	if err != nil {
		t.Fatal(err)
	}
	local, err := mrtest.Run(types.Job, mrtest.Case{Input: made.Files})
	if err != nil {
		t.Fatal(err)
	}
	check := func(where, facts string) {
		if diff := cmp.Diff(factsAbout(copies), slices.Sorted(strings.Lines(facts))); diff != "" {
			t.Errorf("%s: %s", where, diff)
		}
	}
	check("in mrtest", local.Output)

	sim, module := newSimulation(t), buildGuest(t, "./testdata/types/program")
	for _, broadcasts := range []bool{true, false} {
		w := sim.start(t, simulatedJob{guest: module, input: made.Files[part]}, 1, 1)
		for a := w.assign("worker", "a"); a != nil; a = w.assign("worker", "a") {
			for i, table := range w.stages[a.Stage].Tables {
				if table.Optional && !broadcasts {
					a.task.Tables[i].MapOutputs = nil
				}
			}
			w.report(a, sim.execute(a))
		}
		if w.err != nil {
			t.Fatal(w.err)
		}
		got := sim.committed(t, w)
		check(fmt.Sprint("in wasm, with broadcasts ", broadcasts), got["."])
		if got["json"] != local.NamedOutputs["json"] || got["parquet"] != local.Files["parquet/"+part] {
			t.Errorf("the rows that wasm wrote differ from mrtest's:\n%.2000s", got["json"])
		}
	}
}
