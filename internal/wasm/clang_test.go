//go:build clang

package wasm_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/wasm"
)

func TestCGuest(t *testing.T) {
	dir := t.TempDir()
	module := filepath.Join(dir, wasm.ModuleFile)
	clang := exec.Command("clang", "--target=wasm32-wasi", "-Wall", "-Werror", "-o", module, "testdata/libc.c")
	if out, err := clang.CombinedOutput(); err != nil {
		t.Fatalf("clang, lld and wasi-libc are needed: %v\n%s", err, out)
	}
	var out strings.Builder
	status, err := load(t, dir).Run(t.Context(), wasm.Command{Dir: t.TempDir(), Stdout: &out})
	if status != 0 || err != nil {
		t.Errorf("status %d, %v:\n%s", status, err, out.String())
	}
}
