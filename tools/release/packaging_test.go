//go:build packaging

package main

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/test/e2e"
)

// These tests need cargo, dpkg, git, sha256sum and tar, and change nothing outside their own folders.

func TestMain(m *testing.M) { e2e.Main(m) }

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, env
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out)
}

// runsAJob does what a newcomer would, in a folder far from any source.
func runsAJob(t *testing.T, bobbin string) {
	sh := e2e.NewShell(t)
	input := sh.Write("some where/text", e2e.Text(1, 20_000))
	dir, env := filepath.Dir(input), append(e2e.Env(t, sh.Dir), "GOPROXY=off")
	run(t, dir, env, bobbin, "new", "job")
	run(t, dir, env, bobbin, "run", "job", "--input", "text", "--output", "counts")
	e2e.CheckWordCount(t, input, filepath.Join(dir, "counts"))
}

func TestPackagesInstallAndRun(t *testing.T) {
	t.Chdir(e2e.Repo("."))
	r := release{version: "v1.2.0-rc.1", out: e2e.NewShell(t).Dir, maintainer: "Test <test@localhost>"}
	if err := r.run([]string{"linux/" + runtime.GOARCH}); err != nil {
		t.Fatal(err)
	}
	run(t, r.out, nil, "sha256sum", "--check", "--strict", "SHA256SUMS")
	name := "bobbin-1.2.0-rc.1-linux-" + runtime.GOARCH
	run(t, r.out, nil, "tar", "-xf", name+".tar.gz")
	if got := run(t, r.out, nil, filepath.Join(r.out, name, "bobbin"), "version"); !strings.Contains(got, " v1.2.0-rc.1\n") {
		t.Errorf("the archive's command says:\n%s", got)
	}

	root := e2e.NewShell(t).Dir
	if err := os.MkdirAll(filepath.Join(root, "var/lib/dpkg"), 0o755); err != nil {
		t.Fatal(err)
	}
	dpkg := func(args ...string) string {
		const force = "--force-not-root,script-chrootless,depends,bad-path"
		scratch := []string{"--root=" + root, "--log=" + filepath.Join(r.out, "dpkg.log"), force}
		return run(t, r.out, nil, "dpkg", append(scratch, args...)...)
	}
	dpkg("--install", "bobbin_1.2.0~rc.1_"+runtime.GOARCH+".deb")
	if faults := dpkg("--verify", "bobbin"); strings.Contains(faults, "bin/bobbin") {
		t.Errorf("dpkg --verify: %s", faults)
	}
	for _, unit := range []string{"resourcemanager", "nodemanager"} {
		text, err := os.ReadFile(filepath.Join(root, "usr/lib/systemd/system/bobbin-"+unit+".service"))
		if !strings.Contains(string(text), "ExecStart=/usr/bin/bobbin "+unit) {
			t.Errorf("the unit of the %s does not start the installed command (%v)", unit, err)
		}
	}
	bobbin := filepath.Join(root, "usr/bin/bobbin")
	program, err := elf.Open(bobbin)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the command is not static")
	}
	for _, program := range []string{bobbin, filepath.Join(r.out, name, "bobbin")} {
		if got := run(t, r.out, []string{}, program, "doctor"); !strings.Contains(got, filepath.Dir(program)+"/bobbin-wasmtime") {
			t.Errorf("%s does not find the runner beside it:\n%s", program, got)
		}
	}
	runsAJob(t, bobbin)
	dpkg("--purge", "bobbin")
	if _, err := os.Stat(bobbin); err == nil {
		t.Error("the command outlasts its package")
	}
}

func TestInstalledFromACloneThatIsGone(t *testing.T) {
	clone, bin := filepath.Join(t.TempDir(), "bobbin"), e2e.NewShell(t).Dir
	run(t, "", nil, "git", "clone", "--quiet", "--depth=1", "file://"+e2e.Repo("."), clone)
	// With the flags of a release, the two tests share their compiled packages.
	run(t, clone, append(os.Environ(), "GOBIN="+bin, "CGO_ENABLED=0"), "go", "install", "-trimpath", "./cmd/bobbin")
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	runsAJob(t, filepath.Join(bin, "bobbin"))
}
