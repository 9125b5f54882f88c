//go:build large

package reloop

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
)

// TestStandardLibrary runs those of Go's own tests that lean hardest on its
// runtime and its compiler, rewritten.
func TestStandardLibrary(t *testing.T) {
	for _, name := range strings.Fields("runtime runtime/debug reflect sync iter time regexp encoding/json compress/flate math/big text/template") {
		t.Run(name, func(t *testing.T) {
			dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", name).Output()
			if err != nil {
				t.Fatal(err)
			}
			source := strings.TrimSpace(string(dir))
			root := strings.TrimSuffix(source, "/src/"+name)
			files := wazero.NewFSConfig().WithReadOnlyDirMount(root, root).WithDirMount(t.TempDir(), "/tmp")
			config := wazero.NewModuleConfig().WithArgs(name, "-test.short").WithEnv("PWD", source).WithEnv("GOROOT", root).WithFSConfig(files)
			original := build(t, "test", "-c", name)
			rewritten := Module(original)
			if bytes.Equal(rewritten, original) {
				t.Fatal("the module was left as it was")
			}
			if output := run(t, rewritten, config); !strings.HasSuffix(output, "PASS\n") {
				t.Errorf("it did not pass:\n%s", output)
			}
		})
	}
}
