package reloop

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
)

// build runs a go command that takes -o, for wasm.
func build(t *testing.T, command ...string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "module")
	cmd := exec.Command("go", append([]string{command[0], "-o", path}, command[1:]...)...)
	cmd.Env = append(cmd.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	module, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func run(t *testing.T, module []byte, config wazero.ModuleConfig) string {
	t.Helper()
	ctx := experimental.WithCompilationWorkers(t.Context(), runtime.GOMAXPROCS(0))
	host := wazero.NewRuntime(ctx)
	defer host.Close(t.Context())
	wasi_snapshot_preview1.MustInstantiate(t.Context(), host)
	var output strings.Builder
	config = config.WithStdout(&output).WithStderr(&output).WithSysWalltime().WithSysNanotime().WithSysNanosleep()
	if _, err := host.InstantiateWithConfig(ctx, module, config); err != nil {
		t.Errorf("%v\n%s", err, &output)
	}
	return output.String()
}

// rewrite fails the test if reloop passes over the toolchain in use. Jobs would
// still be right, so nothing else would show that they had become slower.
func rewrite(t *testing.T, original []byte) []byte {
	t.Helper()
	rewritten := Module(original)
	if bytes.Equal(rewritten, original) {
		t.Fatalf("reloop knows %s, and leaves what %s builds as it is: see the constant toolchain", toolchain, runtime.Version())
	}
	return rewritten
}

// dispatching counts the functions that still have Go's switch.
func dispatching(module []byte) int {
	return bytes.Count(module, []byte{opBlock, noResult, opLocalGet, pcLocal, opBrTable})
}

func TestProgramDoesWhatItDoesNatively(t *testing.T) {
	want, err := exec.Command("go", "run", "./testdata/flow").Output()
	if err != nil {
		t.Fatal(err)
	}
	original := build(t, "build", "./testdata/flow")
	module := rewrite(t, original)
	if got := run(t, module, wazero.NewModuleConfig()); got != string(want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	// A few functions are written in assembly, with a calling convention of their own.
	if before, after := dispatching(original), dispatching(module); before < 1000 || after > before/100 {
		t.Errorf("%d of %d functions are as they were", after, before)
	}

	foreign := bytes.ReplaceAll(original, []byte(toolchain), []byte("go9.99"))
	for name, module := range map[string][]byte{"another toolchain's": foreign, "cut": original[:len(original)/2], "empty": nil} {
		if !bytes.Equal(Module(module), module) {
			t.Errorf("a module that is %s was changed", name)
		}
	}
}
