// Package e2e tests Bobbin from outside, through the real binary. It exports its
// harness, for suites in other packages.
//
//	func TestMain(m *testing.M) { e2e.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		sh := e2e.NewShell(t)        // commands use an embedded cluster
//		cluster := sh.StartCluster(3) // or daemons, through cluster.Admin
//		...
//	}
package e2e

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It is generous because the machine may be loaded.
var Patience = 3 * time.Minute

// suite is what the tests of one package share.
var suite struct {
	dir     string   // the binary, bundles and compiled modules
	repo    string   // the module's root
	goEnv   []string // lets a shell with its own HOME find what is already in the real build cache
	results sync.Map // of once
}

// Main runs a package's tests, and then ends and removes all that they have left,
// also if they time out or are killed.
func Main(m *testing.M) {
	beJanitorIfAsked()
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
	dismiss, err := startJanitor(suite.dir)
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
	defer dismiss()
	m.Run()
}

// inGuest is true in the emulated machine of test/qemu, which has no Go.
func inGuest() bool { return os.Getenv("BOBBIN_GUEST") == "1" }

func setUp() (err error) {
	if inGuest() {
		Patience *= 4 // Emulation is slow.
		suite.dir, err = openTempDir()
		return err
	}
	names := []string{"GOMOD", "GOCACHE", "GOMODCACHE", "GOENV", "GOFLAGS", "CGO_ENABLED"}
	out, err := exec.Command("go", append([]string{"env"}, names...)...).Output()
	if err != nil {
		return fmt.Errorf("go env: %w", err)
	}
	values := strings.Split(string(out), "\n")
	suite.repo = filepath.Dir(values[0])
	for i := 1; i < len(names); i++ {
		suite.goEnv = append(suite.goEnv, names[i]+"="+values[i])
	}
	suite.dir, err = openTempDir()
	return err
}

const tempPrefix = "bobbin-e2e-"

// openTempDir makes a folder that containers, which have their own user ids, can pass through.
// The first is the suite's, and the others lie inside it.
func openTempDir() (string, error) {
	dir, err := os.MkdirTemp(suite.dir, tempPrefix)
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}

// once makes the shared file called name, the first time that it is asked for.
func once(t testing.TB, name string, command func(path string) *exec.Cmd) string {
	t.Helper()
	path := filepath.Join(suite.dir, name)
	result, _ := suite.results.LoadOrStore(name, sync.OnceValue(func() error {
		cmd := command(path)
		cmd.Dir = suite.repo
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", cmd, err, out)
		}
		return nil
	}))
	if err := result.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return path
}

// Binary returns the path of the bobbin command.
func Binary(t testing.TB) string {
	t.Helper()
	if inGuest() {
		return "/bin/bobbin"
	}
	return once(t, "bin/bobbin", func(path string) *exec.Cmd {
		touchSources()
		return exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, "./cmd/bobbin")
	})
}

// touchSources makes go test's cache see that results depend on all the sources,
// which only the go command that builds the binary would otherwise read.
func touchSources() {
	_ = filepath.WalkDir(suite.repo, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		_, _ = os.Stat(path)
		return nil
	})
}

// Repo returns the absolute form of a path in the repository.
func Repo(path string) string { return filepath.Join(suite.repo, path) }

// Jobs that the suites share. Each distinct job costs seconds to compile.
const (
	WordCount = "examples/wordcount"
	// Faulty counts words too, and misbehaves as --param fault=KIND says.
	Faulty = "test/e2e/testdata/faulty"
	// Tables copies tables between formats, and partitions them.
	Tables = "test/tables/testdata/tables"
)

// Bundle returns the bundle of the job at a path in the repository.
func Bundle(t testing.TB, job string) string {
	t.Helper()
	binary := Binary(t)
	return once(t, filepath.Base(job)+".bobbin", func(path string) *exec.Cmd { return exec.Command(binary, "build", job, "-o", path) })
}

// Env returns an environment in which commands keep their files under home,
// except for compiled code, which all tests share.
func Env(t testing.TB, home string) []string {
	t.Helper()
	if err := os.MkdirAll(filepath.Join(home, ".tmp"), 0o755); err != nil {
		t.Fatal(err)
	}
	return append([]string{
		"PATH=" + filepath.Dir(Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + home,
		// Only a runner that is named changes what is tested, and not one that happens to be installed.
		"BOBBIN_WASMTIME=" + cmp.Or(os.Getenv("BOBBIN_WASMTIME"), "off"),
		"TMPDIR=" + filepath.Join(home, ".tmp"),
		"XDG_CACHE_HOME=" + filepath.Join(suite.dir, "cache"),
		// The go command's telemetry writes here, also after the command has ended.
		"XDG_CONFIG_HOME=" + os.DevNull,
		"GOPROXY=off",
		"AWS_EC2_METADATA_DISABLED=true", // No test may reach a cloud's metadata address.
	}, suite.goEnv...)
}

// Eventually waits until ok holds. It is for conditions that nothing announces.
func Eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	if !Poll(ok) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// Poll reports whether ok comes to hold within [Patience].
func Poll(ok func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; !ok(); pause = min(2*pause, 250*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
