package wasm_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/internal/wasm/wasmtest"
)

// This pins what the outline assumes of wazero's cache.
func TestOutlineAloneRunsTheModule(t *testing.T) {
	dir := wasmtest.Folder(t, wasmtest.Command{Body: wasmtest.Exit(5)}.Bytes())
	must(t, wasm.Compile(t.Context(), dir))
	must(t, os.Remove(filepath.Join(dir, wasm.ModuleFile)))
	m := load(t, dir)
	if status, err := m.Run(t.Context(), wasm.Command{}); status != 5 || err != nil || m.CacheMiss != nil {
		t.Errorf("got status %d, error %v and miss %v", status, err, m.CacheMiss)
	}
}

func TestLoadSaysWhenItCompilesAgain(t *testing.T) {
	for name, spoil := range map[string]func(entry string) error{
		"missing": os.Remove,
		"cut":     func(entry string) error { return os.Truncate(entry, 20) },
		"foreign": func(entry string) error { return os.Rename(entry, entry+"0") },
	} {
		dir := wasmtest.Folder(t, wasmtest.Command{}.Bytes())
		must(t, wasm.Compile(t.Context(), dir))
		entries, _ := filepath.Glob(filepath.Join(dir, "*", "*", "*"))
		if len(entries) != 1 {
			t.Fatalf("cache entries: %v", entries)
		}
		must(t, spoil(entries[0]))
		if load(t, dir).CacheMiss == nil {
			t.Errorf("a %s entry is not reported", name)
		}
	}
}
