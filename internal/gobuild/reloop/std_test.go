//go:build reloop || large

package reloop

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
)

// These packages test the ways in which the runtime leaves and re-enters a function:
// goroutine switches, stack growth, panics, tracebacks, calls by reflection and
// iterators. The last two are ordinary code that is full of loops and branches.
func TestStandardLibrary(t *testing.T) {
	runGosTests(t, "runtime", "runtime/debug", "reflect", "sync", "iter", "regexp", "encoding/json")
}

// runGosTests builds the tests of packages of the standard library, rewrites them, and wants them to pass.
func runGosTests(t *testing.T, packages ...string) {
	for _, name := range packages {
		t.Run(name, func(t *testing.T) {
			dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", name).Output()
			if err != nil {
				t.Fatal(err)
			}
			source := strings.TrimSpace(string(dir))
			root := strings.TrimSuffix(source, "/src/"+name)
			files := wazero.NewFSConfig().WithReadOnlyDirMount(root, root).WithDirMount(t.TempDir(), "/tmp")
			config := wazero.NewModuleConfig().WithArgs(name, "-test.short", "-test.v").
				WithEnv("PWD", source).WithEnv("GOROOT", root).WithFSConfig(files)

			output := run(t, rewrite(t, build(t, "test", "-c", name)), config)
			passed := strings.Count(output, "\n--- PASS: ")
			if passed == 0 || !strings.HasSuffix(output, "\nPASS\n") {
				t.Errorf("it did not pass:\n%s", output)
			}
			t.Log(passed, "tests passed")
		})
	}
}
