package bundle

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// withAdvice knows these cases by the go command's wording, which any release of Go may change.
func TestAdviceFollowsTheGoCommandsErrors(t *testing.T) {
	const (
		newModule = "`bobbin new DIR` makes a module"
		module    = "module job\ngo 1.26\n"
	)
	t.Setenv("GOPROXY", "off")
	for name, test := range map[string]struct{ goMod, main, want string }{
		"no module":    {"", "package main\nfunc main() {}", newModule},
		"no job API":   {module, "package main\nimport _ \"github.com/bobbin-run/bobbin/amsdk/mr\"\nfunc main() {}", newModule},
		"not for wasm": {module, "//go:build linux\n\npackage main\nfunc main() {}", "with GOOS=wasip1"},
	} {
		dir := t.TempDir()
		for file, text := range map[string]string{"go.mod": test.goMod, "main.go": test.main} {
			if text == "" {
				continue
			}
			if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Build(t.Context(), dir); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}
