package wasm_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/internal/wasm/wasmtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, dir string) *wasm.Module {
	t.Helper()
	m, err := wasm.Load(t.Context(), dir)
	must(t, err)
	t.Cleanup(func() { must(t, m.Close(t.Context())) })
	return m
}

func TestCompileNamesWhatIsWrong(t *testing.T) {
	good := wasmtest.Command{}.Bytes()
	for want, module := range map[string][]byte{
		"empty file":        nil,
		"native program":    []byte("\x7fELF\x02\x01\x01\x00"),
		"wat2wasm":          []byte("\xef\xbb\xbf\r\n(module)"),
		`starts with "PK`:   []byte("PK\x03\x04"),
		"inside its header": good[:6],
		"cut short, damage": good[:len(good)/2],
		"component":         []byte("\x00asm\x0d\x00\x01\x00"),
		"GOOS=js":           wasmtest.Command{Import: [2]string{"gojs", "debug"}}.Bytes(),
		"no _start":         wasmtest.Command{Export: "main"}.Bytes(),
	} {
		if err := wasm.Compile(t.Context(), wasmtest.Folder(t, module)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	dir := wasmtest.Folder(t, good)
	must(t, os.Truncate(filepath.Join(dir, wasm.ModuleFile), int64(wasm.MaxModuleSize)+1))
	if err := wasm.Compile(t.Context(), dir); !strings.Contains(fmt.Sprint(err), "the limit is 512MiB") {
		t.Errorf("a huge module: %v", err)
	}
}

func TestEveryCutGetsAClearError(t *testing.T) {
	good := wasmtest.OpenThroughLink("target").Bytes()
	for i := range good {
		// A cut between sections can leave a valid module.
		if err := wasm.Compile(t.Context(), wasmtest.Folder(t, good[:i])); err != nil && !strings.Contains(err.Error(), "wasm module") {
			t.Errorf("cut at %d: %v", i, err)
		}
	}
}

func TestLoadUsesTheCacheAndSurvivesItsDamage(t *testing.T) {
	dir := wasmtest.Folder(t, wasmtest.Command{Body: wasmtest.Exit(5)}.Bytes())
	must(t, wasm.Compile(t.Context(), dir))
	entries, _ := filepath.Glob(filepath.Join(dir, "*", "*", "*"))
	if len(entries) != 1 {
		t.Fatalf("cache entries: %v", entries)
	}
	before, err := os.Stat(entries[0])
	must(t, err)
	module := filepath.Join(dir, wasm.ModuleFile)
	must(t, os.Rename(module, module+".aside"))
	load(t, dir)
	must(t, os.Rename(module+".aside", module))
	after, _ := os.Stat(entries[0])
	if now, _ := filepath.Glob(filepath.Join(dir, "*", "*", "*")); len(now) != 1 || !os.SameFile(before, after) || before.Mode() != 0o644 {
		t.Errorf("Load compiled again, or others cannot read the cache: %v, %v", now, before.Mode())
	}

	must(t, os.Truncate(entries[0], before.Size()/2))
	if status, err := load(t, dir).Run(t.Context(), wasm.Command{}); status != 5 || err != nil {
		t.Errorf("with a damaged cache: %d, %v", status, err)
	}

	// Another processor's entry has another name. Nor may the first Load mislead the second.
	must(t, wasm.Compile(t.Context(), dir))
	must(t, os.Rename(entries[0], entries[0]+"0"))
	for range 2 {
		if status, err := load(t, dir).Run(t.Context(), wasm.Command{}); status != 5 || err != nil {
			t.Errorf("with a foreign cache: %d, %v", status, err)
		}
	}
}

func TestEachInstanceHasItsOwnLimit(t *testing.T) {
	m := load(t, wasmtest.Folder(t, wasmtest.Command{Pages: 16, Body: wasmtest.Hog(true)}.Bytes()))
	for _, limit := range []resource.Bytes{8 * resource.MiB, 3 * resource.MiB} {
		instance, err := m.Instantiate(t.Context(), wazero.NewModuleConfig(), limit)
		must(t, err)
		if instance.MemorySize() != resource.MiB || instance.Exhausted() {
			t.Errorf("a fresh instance has %v", instance.MemorySize())
		}
		_, err = instance.Start(t.Context())
		must(t, instance.Close(t.Context()))
		if !errors.Is(err, wasm.ErrOutOfMemory) || instance.MemorySize() != limit {
			t.Errorf("limit %v: grew to %v, %v", limit, instance.MemorySize(), err)
		}
	}
	if _, err := m.Instantiate(t.Context(), wazero.NewModuleConfig(), resource.MiB/2); !errors.Is(err, wasm.ErrOutOfMemory) {
		t.Errorf("a limit below the initial size: %v", err)
	}
}

func TestImportsAreCheckedAtInstantiation(t *testing.T) {
	dir := wasmtest.Folder(t, wasmtest.Command{Import: [2]string{"host", "call"}}.Bytes())
	must(t, wasm.Compile(t.Context(), dir))
	m := load(t, dir)
	if _, err := m.Run(t.Context(), wasm.Command{}); !strings.Contains(fmt.Sprint(err), `"host.call"`) {
		t.Errorf("without the host module: %v", err)
	}
	_, err := m.Runtime.NewHostModuleBuilder("host").NewFunctionBuilder().WithFunc(func() {}).Export("call").Instantiate(t.Context())
	must(t, err)
	_, err = m.Run(t.Context(), wasm.Command{})
	must(t, err)
}

// TestGoGuest shares one compilation among its subtests.
func TestGoGuest(t *testing.T) {
	build := func(out string, env ...string) {
		cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", out, "./testdata/files")
		cmd.Env = append(os.Environ(), env...)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	dir := t.TempDir()
	build(filepath.Join(dir, wasm.ModuleFile), "GOOS=wasip1", "GOARCH=wasm")
	m := load(t, dir)
	run := func(t *testing.T, cmd wasm.Command) (status int, stdout, stderr string) {
		var out, errOut strings.Builder
		cmd.Stdout, cmd.Stderr = &out, &errOut
		status, err := m.Run(t.Context(), cmd)
		must(t, err)
		return status, out.String(), errOut.String()
	}

	t.Run("process", func(t *testing.T) {
		var randoms [2]string
		for i := range randoms {
			began := time.Now().Unix()
			status, stdout, stderr := run(t, wasm.Command{
				Args: []string{"name", "process", "", "\xff é"}, Env: []string{"A=b=c", "EMPTY="}, Stdin: strings.NewReader("in"),
			})
			if want := `["name" "process" "" "\xff é"] ["A=b=c" "EMPTY="] "in" true` + "\n"; status != 42 || stdout != want {
				t.Errorf("status %d, output %s", status, stdout)
			}
			var clock int64
			if _, err := fmt.Sscan(stderr, &clock, &randoms[i]); err != nil || clock < began || clock > time.Now().Unix() {
				t.Errorf("the guest's clock at %d: %q", began, stderr)
			}
		}
		if randoms[0] == randoms[1] {
			t.Errorf("both runs drew %s", randoms[0])
		}
	})
}

func TestMemoryStopsOnePageShortOf4GiB(t *testing.T) {
	const mostPages = 65535
	grow := func(pages int) wasmtest.Code { return append(wasmtest.Const(pages), 0x40, 0) }
	// The guest fills its address space, uses its memory, and exits with the answer to a request for the last page.
	body := slices.Concat(grow(mostPages-1), wasmtest.Drop, grow(1), wasmtest.Write(1, 2), wasmtest.ExitWithTop)
	m := load(t, wasmtest.Folder(t, wasmtest.Command{Data: "ok", Body: body}.Bytes()))
	for _, limit := range []resource.Bytes{0, 4 * resource.GiB, 8 * resource.GiB} {
		var out strings.Builder
		status, err := m.Run(t.Context(), wasm.Command{Memory: limit, Stdout: &out})
		if out.String() != "ok" || int32(status) != -1 || !errors.Is(err, wasm.ErrOutOfMemory) {
			t.Errorf("with a limit of %v the guest printed %q, and ended with %d, %v", limit, out.String(), status, err)
		}
	}
}
