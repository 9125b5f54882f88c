package wasm

import (
	"errors"
	"os"
	"path/filepath"
)

// wasmtimeFile is the machine code that the program bobbin-wasmtime stores beside [ModuleFile].
const wasmtimeFile = "module.cwasm"

// ForWasmtime reports whether a module's folder was compiled by Wasmtime, which must then run it too.
func ForWasmtime(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, wasmtimeFile))
	return err == nil
}

// ErrNotForWasmtime marks a core module that Wasmtime did not compile. wazero may still run it.
var ErrNotForWasmtime = errors.New("the engine wasmtime cannot run this module")
