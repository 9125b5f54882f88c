package languages

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func TestGoAsWasm(t *testing.T) { conform(t, e2e.NewShell(t), guest{source: "go", file: "main.go"}) }

func TestGoNatively(t *testing.T) {
	conform(t, e2e.NewShell(t), guest{source: "go", file: "main.go", build: []string{"--native"}})
}

// A guest is a folder of testdata, whose jobs are in file, with the flags to build and to run them.
type guest struct {
	source, file string
	build, run   []string
}

func input(name string) string { return e2e.Repo("test/languages/testdata/input/" + name) }

func conform(t *testing.T, sh *e2e.Shell, g guest) {
	t.Parallel()
	sh.Must(slices.Concat([]string{"build", e2e.Repo("test/languages/testdata/" + g.source), "-o", "job.bobbin"}, g.build)...)
	run := func(job string, flags ...string) e2e.Result {
		common := []string{"run", "job.bobbin", "--param", "job=" + job, "--output", "out/" + job, "--reducers", "2"}
		return sh.Run(slices.Concat(common, g.run, flags)...)
	}
	sales := []string{"--input", "sales=" + input("sales.csv")}
	both := append([]string{"--input", "customers=" + input("customers.csv")}, sales...)
	for _, job := range []struct {
		name    string
		flags   []string
		reports string
	}{
		{"words", []string{"--input", input("text.txt"), "--file", input("stop.txt")}, `stopped +3\n`},
		{"store", []string{"--input", input("events.jsonl")}, ""},
		{"load", []string{"--input", "out/store"}, ""},
		{"joins", both, ""},
		{"aggregates", sales, ""},
		{"order", sales, ""},
		{"merges", sales, ""},
		{"sides", both, ""},
		{"loop", []string{"--no-input"}, ""},
	} {
		r := run(job.name, job.flags...)
		if said := r.Stdout + r.Stderr; r.Status != 0 || !regexp.MustCompile(job.reports).MatchString(said) {
			t.Errorf("%s exited with %d:\n%s", job.name, r.Status, said)
		}
	}
	want, err := txtar.ParseFile("testdata/outputs.txtar")
	if err != nil {
		t.Fatal(err)
	}
	want.Comment = nil
	if diff := gocmp.Diff(string(txtar.Format(want)), outputs(t, sh.Path("out"))); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}

	source := regexp.QuoteMeta(g.file) + `:\d+`
	for fault, patterns := range map[string][]string{
		"fail":  {"cannot sell pen", source, `sales\.csv:8 `},
		"panic": {`out of (range|bounds)`, source, `sales\.csv:8 `},
		"exit":  {"exited with status 3", `sales\.csv:`},
		"hoard": {"the job ran out of memory: .* raise --memory", `sales\.csv:`},
		"spin":  {"endless loop"},
	} {
		flags := append([]string{"--memory", "128MiB"}, sales...)
		if fault == "spin" {
			flags = append(flags, "--task-timeout", "1s", "--max-attempts", "1")
		}
		r := run(fault, flags...)
		for _, pattern := range patterns {
			if r.Status == 0 || !regexp.MustCompile(pattern).MatchString(r.Stderr) {
				t.Errorf("the job %s exited with %d, and did not say %s:\n%s", fault, r.Status, pattern, r.Stderr)
			}
		}
	}
	sh.CheckClean()
}

func TestNativeCodeGoesOnlyWhereItMayAndCan(t *testing.T) {
	t.Parallel()
	sh := e2e.NewShell(t)
	cluster := sh.InitCluster(1)
	cluster.Manager.Replace("  queues:\n", "  queues:\n    - {name: strict, payloads: wasm}\n")
	cluster.Start()
	sh.Write("text", "a b")
	run := []string{"run", "--native", e2e.Repo(e2e.WordCount), "--input", "text", "--output", "counts"}
	if r := cluster.Admin.Run(append(run, "--queue", "strict")...); r.Status == 0 || !strings.Contains(r.Stderr, "payloads: wasm") {
		t.Errorf("a queue for wasm took native code: %+v", r)
	}

	elsewhere, err := bundle.PackProcess("",
		bundle.Process{Argv: []string{"./job"}, Platform: "linux/riscv64"},
		map[string][]byte{"job": nil},
		nil,
	)
	if err != nil {
		t.Fatal(err)
	}
	run[2] = sh.Write("elsewhere.bobbin", string(elsewhere))
	if r := cluster.Admin.Run(run...); r.Status == 0 || !strings.Contains(r.Stderr, "linux/riscv64") {
		t.Errorf("code for another processor was taken: %+v", r)
	}
}

// outputs returns the lines of each folder of parts, as an archive. They are sorted, unless the job has given them an order.
func outputs(t *testing.T, root string) string {
	var all txtar.Archive
	err := fs.WalkDir(os.DirFS(root), ".", func(dir string, _ fs.DirEntry, err error) error {
		parts, globErr := filepath.Glob(filepath.Join(root, dir, "part-*"))
		var lines []string
		for _, part := range parts {
			data, readErr := os.ReadFile(part)
			err = cmp.Or(err, readErr)
			if !strings.HasSuffix(part, ".parquet") {
				lines = slices.AppendSeq(lines, strings.Lines(string(data)))
			}
		}
		if dir != "order/top" && dir != "order/sorted" {
			slices.Sort(lines)
		}
		if len(parts) > 0 {
			all.Files = append(all.Files, txtar.File{Name: dir, Data: []byte(strings.Join(lines, ""))})
		}
		return cmp.Or(err, globErr)
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(txtar.Format(&all))
}
