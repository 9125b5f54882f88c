//go:build languages

package languages

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/test/manual"
	"github.com/bobbin-run/bobbin/test/peers"
)

// These tests need cargo with the targets for WASI, clang, python3, and a runner that BOBBIN_WASMTIME names.

// toolShell returns a shell that has those, and the programs of package peers' Python.
func toolShell(t *testing.T) *e2e.Shell {
	t.Helper()
	if os.Getenv("BOBBIN_WASMTIME") == "" {
		t.Fatal("BOBBIN_WASMTIME must name a runner: use `.ci/run languages`")
	}
	home, _ := os.UserHomeDir()
	cache, _ := os.UserCacheDir()
	env := []string{
		"CARGO_HOME=" + filepath.Join(home, ".cargo"), "RUSTUP_HOME=" + filepath.Join(home, ".rustup"),
		"CARGO_TARGET_DIR=" + filepath.Join(cache, "bobbin-tools", "jobs"), "PYTHONDONTWRITEBYTECODE=1",
		"PATH=" + strings.Join([]string{filepath.Dir(e2e.Binary(t)), pythonPrograms(t), os.Getenv("PATH")}, ":"),
	}
	// These say where the tools are, and how they reach their registries.
	passed := regexp.MustCompile(`(?i)^(CARGO_|RUSTUP_|PIP_|CONDA_|MAMBA_|SSL_CERT|REQUESTS_CA|CURL_CA|\w+_proxy=)`)
	for _, entry := range os.Environ() {
		if passed.MatchString(entry) {
			env = append(env, entry)
		}
	}
	return e2e.NewShell(t).With(env...)
}

func pythonPrograms(t *testing.T) string {
	programs, err := peers.InstallPython(context.Background())
	if err != nil {
		t.Fatal(err)
	}
	return programs
}

var onWasmtime = []string{"--engine", "wasmtime"}

func TestGoOnWasmtime(t *testing.T) {
	conform(t, toolShell(t), guest{source: "go", file: "main.go", run: onWasmtime})
}

func TestRustOnWazero(t *testing.T) {
	conform(t, toolShell(t), guest{source: "rust", file: "main.rs", run: []string{"--engine", "wazero"}})
}

func TestRustOnWasmtime(t *testing.T) {
	conform(t, toolShell(t), guest{source: "rust", file: "main.rs", run: onWasmtime})
}

func TestRustNatively(t *testing.T) {
	conform(t, toolShell(t), guest{source: "rust", file: "main.rs", build: []string{"--native"}})
}

func TestPython(t *testing.T) { conform(t, toolShell(t), guest{source: "python", file: "main.py"}) }

func TestTheSDKsOwnTests(t *testing.T) {
	t.Parallel()
	toolShell(t).With("SDKS=" + e2e.Repo("amsdk")).
		Script(`cd "$SDKS/rust"; cargo test --locked --quiet; cd ../python; pytest -q -p no:cacheprovider tests`)
}

func TestStartersCountAsTheExampleDoes(t *testing.T) {
	for language, test := range map[string]string{"rust": "cargo test --quiet", "python": "pytest -q"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			sh := toolShell(t)
			text := sh.Write("text", e2e.Text(1, 300_000)+"caf\xe9 \x00 a\x00b\u00a0c\n")
			sh.Must("new", "--lang", language, "my 1st job")
			sh.Must("run", "my 1st job", "--input", text, "--output", "counts", "--reducers", "3")
			e2e.CheckWordCount(t, text, sh.Path("counts"))
			sh.Script("cd 'my 1st job'; " + test)
		})
	}
}

func TestTheEngineIsChosenAndReported(t *testing.T) {
	t.Parallel()
	sh := toolShell(t)
	sh.Write("text", "a b")
	for chosen, want := range map[string]string{"": "wasmtime", "wazero": "wazero"} {
		var report e2e.Report
		sh.JSON(&report, "run", e2e.Bundle(t, e2e.WordCount), "--input", "text", "--output", want, "--engine", chosen)
		if got := report.Containers[1].Engine; got != want {
			t.Errorf("--engine %q ran on %q", chosen, got)
		}
	}
	r := sh.With("BOBBIN_WASMTIME=off").
		Run("run", e2e.Bundle(t, e2e.WordCount), "--input", "text", "--output", "o", "--engine", "wasmtime")
	if r.Status == 0 || !strings.Contains(r.Stderr, "wasmtime") {
		t.Errorf("without the runner: %+v", r)
	}
	if said := sh.Must("doctor"); !strings.Contains(said, "Wasm engine: wasmtime") {
		t.Errorf("doctor says:\n%s", said)
	}
}

// TestTheRecipes follows the manual. A block of code there whose first line is a comment with a file's name is that file.
func TestTheRecipes(t *testing.T) {
	page, err := os.ReadFile(e2e.Repo("docs/languages.md"))
	if err != nil {
		t.Fatal(err)
	}
	for heading, want := range map[string]string{
		"C":          "be\t2\nnot\t1\nor\t1\nto\t2\n",
		"JavaScript": "be\t2\nnot\t1\nor\t1\nto\t2\n",
		"Components": "TO BE OR\nNOT TO BE\nhello from Python\n",
	} {
		t.Run(heading, func(t *testing.T) {
			t.Parallel()
			sh, section := toolShell(t), manual.Section(string(page), heading)
			sh.Write("book.txt", "to be or\nnot to be\n")
			for _, file := range regexp.MustCompile("(?s)```\\w+\n(?://|#) (\\S+\\.\\w+)\n(.*?)```").FindAllStringSubmatch(section, -1) {
				sh.Write(file[1], file[2])
			}
			if got := sh.Script("BOBBIN_SOURCE='" + e2e.Repo(".") + "'\n" + manual.Script(section)); !strings.HasSuffix(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

// whereFrom prints what a task's Python is made of, and whether it can change that.
const whereFrom = `import os, sys, ssl, sqlite3, zlib, %s
home = os.environ["BOBBIN_ARCHIVE_ENVIRONMENT"]
files = [m.__file__ for m in sys.modules.values() if getattr(m, "__file__", None) and m.__name__ != "__main__"]
files += [line.split()[-1] for line in open("/proc/self/maps") if ".so" in line]
print([f for f in files if not os.path.realpath(f).startswith(os.path.realpath(home))], os.access(home, os.W_OK))
`

func TestAVenvBringsItsInterpreter(t *testing.T) {
	t.Parallel()
	sh := toolShell(t)
	sh.Write("where.py", strings.Replace(whereFrom, "%s", "tabulate", 1))
	sh.Script("python3 -m venv 'my venv'; 'my venv/bin/pip' install --quiet --disable-pip-version-check tabulate")
	cluster := sh.StartCluster(1)
	for run, packs := range []bool{true, false} {
		r := cluster.Admin.Run("exec", "--environment", "my venv", "--file", "where.py", "--", "python", "where.py")
		if r.Stdout != "[] False\n" || strings.Contains(r.Stderr, "Packing") != packs {
			t.Errorf("run %d: %+v", run, r)
		}
	}
	sh.Write("rows", "a b\n")
	cluster.Admin.Must(
		"stream",
		"--environment",
		"my venv",
		"--mapper",
		"tabulate -f github",
		"--reducers",
		"0",
		"--input",
		"rows",
		"--output",
		"o",
	)
	if got := sh.Read("o/part-00000"); !strings.Contains(got, "| a | b |") {
		t.Errorf("the venv's own script printed %q", got)
	}
}

func TestACondaFolderMoves(t *testing.T) {
	t.Parallel()
	sh := toolShell(t)
	create := exec.CommandContext(
		t.Context(),
		"micromamba",
		"create",
		"--yes",
		"--quiet",
		"-c",
		"conda-forge",
		"-p",
		sh.Path("env"),
		"python=3.12",
	)
	if err := peers.Run(create); err != nil {
		t.Fatal(err)
	}
	script := "import os, ssl, sys; print(sys.version_info[:2], os.path.exists(ssl.get_default_verify_paths().openssl_cafile))"
	if got := sh.Must("exec", "--environment", "env", "--", "python", "-c", script); got != "(3, 12) True\n" {
		t.Errorf("got %q", got)
	}
}

func TestAJobsRequirementsAreInstalledOnce(t *testing.T) {
	t.Parallel()
	sh := toolShell(t)
	sh.Write("job/requirements.txt", "\ufeff# what it needs\r\nidna\r\n")
	sh.Write("job/main.py", "import bobbin, idna\n"+
		"bobbin.main(lambda job: job.input().read_lines().map(idna.decode, returns=str).write_tsv(job.output()))\n")
	sh.Write("names", "xn--bcher-kva.example\n")
	for run, installs := range []bool{true, false} {
		r := sh.Run("run", "job", "--input", "names", "--output", "out", "--overwrite")
		if r.Status != 0 || strings.Contains(r.Stderr, "Installing") != installs || sh.Read("out/part-00000") != "bücher.example\n" {
			t.Errorf("run %d: %+v", run, r)
		}
	}
	sh.Write("job/requirements.txt", "")
	r := sh.Run("run", "job", "--input", "names", "--output", "other")
	if !strings.Contains(r.Stderr, "No module named 'idna'") || !strings.Contains(r.Stderr, "at main.py:1") {
		t.Errorf("without the requirement: %+v", r)
	}
}
