// Package wasmtest assembles tiny WASI commands for tests. They compile in
// milliseconds even under emulation, where a Go guest takes many seconds.
package wasmtest

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// Code is a sequence of instructions.
type Code = []byte

// A Command is a module with one memory and one function.
type Command struct {
	// Pages is the memory's initial size; zero means one.
	Pages int
	// Data is placed at address DataAt.
	Data string
	// Export names the function, "_start" if empty.
	Export string
	// Import is one more function to import, as module and name.
	Import [2]string
	Body   Code
}

// DataAt is above the addresses that the instructions here use for themselves.
const DataAt = 1024

// The WASI functions that every Command imports.
const (
	procExit = iota
	fdWrite
	pathSymlink
	pathOpen
)

// Instructions.
var (
	Trap = Code{0x00}
	Drop = Code{0x1a}
	// Spin never yields.
	Spin = Code{0x03, 0x40, 0x0c, 0, 0x0b}
	// Recurse calls the function itself, in a Command with no Import.
	Recurse = Code{0x10, pathOpen + 1}
	// ExitWithTop exits with the value on the stack.
	ExitWithTop = Code{0x10, procExit}
)

// Const pushes a 32-bit integer.
func Const(n int) Code {
	for code := (Code{0x41}); ; n >>= 7 {
		if -64 <= n && n < 64 {
			return append(code, byte(n&0x7f))
		}
		code = append(code, byte(n)|0x80)
	}
}

func consts(values ...int) (code Code) {
	for _, n := range values {
		code = append(code, Const(n)...)
	}
	return code
}

// Exit ends the guest.
func Exit(status int) Code { return slices.Concat(Const(status), ExitWithTop) }

// Forever repeats code.
func Forever(code Code) Code { return slices.Concat(Code{0x03, 0x40}, code, Code{0x0c, 0, 0x0b}) }

// Hog grows the memory a MiB at a time and traps when it is refused, as an
// allocator would. With touch, it also writes to all that it gets.
func Hog(touch bool) Code {
	const pages, pageBits = 16, 16
	grow := slices.Concat(Const(pages), Code{0x40, 0, 0x22, 0}, Const(-1), Code{0x46, 0x04, 0x40}, Trap, Code{0x0b})
	if touch {
		grow = slices.Concat(grow, Code{0x20, 0}, Const(pageBits), Code{0x74}, consts(1, pages<<pageBits), Code{0xfc, 0x0b, 0})
	}
	return Forever(grow)
}

// Write writes the first n bytes of Data to a descriptor.
func Write(fd, n int) Code {
	store := Code{0x36, 2, 0}
	return slices.Concat(consts(0, DataAt), store, consts(4, n), store, consts(fd, 0, 1, 8), Code{0x10, fdWrite}, Drop)
}

// OpenThroughLink returns a command that links a name to target, opens the name
// for reading, and exits with the errno of that.
func OpenThroughLink(target string) Command {
	const name, root, follow, readRight = "link", 3, 1, 2
	nameAt := DataAt + len(target)
	return Command{Data: target + name, Body: slices.Concat(
		consts(DataAt, len(target), root, nameAt, len(name)), Code{0x10, pathSymlink}, Drop,
		consts(root, follow, nameAt, len(name), 0), Code{0x42, readRight, 0x42, 0}, consts(0, 8), Code{0x10, pathOpen}, ExitWithTop,
	)}
}

func sized(content ...[]byte) []byte {
	all := slices.Concat(content...)
	return append(binary.AppendUvarint(nil, uint64(len(all))), all...)
}

func section(id byte, entries ...[]byte) []byte {
	return append([]byte{id}, sized([]byte{byte(len(entries))}, slices.Concat(entries...))...)
}

// Bytes is the module's binary form.
func (c Command) Bytes() []byte {
	const i32, i64 = 0x7f, 0x7e
	signature := func(params []byte, results ...byte) []byte {
		return slices.Concat([]byte{0x60}, sized(params), sized(results))
	}
	function := func(module, name string, signature byte) []byte {
		return slices.Concat(sized([]byte(module)), sized([]byte(name)), []byte{0, signature})
	}
	const wasi, noArguments = "wasi_snapshot_preview1", 4
	imports := [][]byte{
		function(wasi, "proc_exit", procExit), function(wasi, "fd_write", fdWrite),
		function(wasi, "path_symlink", pathSymlink), function(wasi, "path_open", pathOpen),
	}
	if c.Import[0] != "" {
		imports = append(imports, function(c.Import[0], c.Import[1], noArguments))
	}
	if c.Export == "" {
		c.Export = "_start"
	}
	return slices.Concat(
		[]byte("\x00asm\x01\x00\x00\x00"),
		section(1,
			signature([]byte{i32}), signature([]byte{i32, i32, i32, i32}, i32), signature([]byte{i32, i32, i32, i32, i32}, i32),
			signature([]byte{i32, i32, i32, i32, i32, i64, i64, i32, i32}, i32), signature(nil)),
		section(2, imports...),
		section(3, []byte{noArguments}),
		section(5, binary.AppendUvarint([]byte{0}, uint64(max(c.Pages, 1)))),
		section(7, append(sized([]byte("memory")), 2, 0), append(sized([]byte(c.Export)), 0, byte(len(imports)))),
		section(10, sized([]byte{1, 1, i32}, c.Body, []byte{0x0b})),
		section(11, slices.Concat([]byte{0}, Const(DataAt), []byte{0x0b}, sized([]byte(c.Data)))),
	)
}

// Folder writes a module to a new temporary folder, under the name that package wasm reads.
func Folder(t testing.TB, module []byte) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "module.wasm"), module, 0o644); err != nil {
		t.Fatal(err)
	}
	return dir
}
