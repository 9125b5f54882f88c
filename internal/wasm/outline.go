package wasm

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bobbin-run/bobbin/internal/wasmfile"
)

// outlineFile is a module without the bodies of its functions.
//
// Before wazero looks for a module's machine code in its cache, it decodes and
// validates all of the module again, which is most of the time that a small job's
// worker takes. So Compile, which has validated the module, files its machine
// code under the outline, and Load reads only that.
//
// This relies on two things that wazero does not promise: its cache is one file for
// each module, one folder deep, and it does not compare that file with the module's
// function bodies. TestOutlineAloneRunsTheModule fails if either changes.
const outlineFile = "outline.wasm"

// The instructions that an outline holds.
const (
	opUnreachable = 0x00
	opEnd         = 0x0b
	opI32Const    = 0x41
)

// storeOutline moves the machine code that the cache holds to the entry of the module's outline.
func storeOutline(ctx context.Context, dir string, module []byte) error {
	outline, compiled := outlineOf(module), filepath.Join(dir, "machine-code")
	entry, _, err := cacheEntry(dir)
	if err != nil {
		return err
	}
	if err := os.Rename(entry, compiled); err != nil {
		return err
	}
	// wazero does not export how it names an entry, so have it make one for the outline, and replace that.
	m, err := compile(ctx, outline, filepath.Join(dir, cacheDir))
	if err != nil {
		return err
	}
	defer m.Close(ctx)
	if entry, _, err = cacheEntry(dir); err != nil {
		return err
	}
	return errors.Join(os.Rename(compiled, entry), os.WriteFile(filepath.Join(dir, outlineFile), outline, 0o644))
}

// loadOutline fails unless wazero takes the machine code that storeOutline left.
func loadOutline(ctx context.Context, dir string) (*Module, error) {
	outline, err := os.ReadFile(filepath.Join(dir, outlineFile))
	if err != nil {
		return nil, err
	}
	_, stored, err := cacheEntry(dir)
	if err != nil {
		return nil, err
	}
	m, err := compile(ctx, outline, filepath.Join(dir, cacheDir))
	if err != nil {
		return nil, err
	}
	if _, now, err := cacheEntry(dir); err != nil || !now.ModTime().Equal(stored.ModTime()) {
		// wazero has compiled the outline's empty functions. The next Load must not take them for the module's.
		return nil, errors.Join(errForeignEntry, m.Close(ctx), os.RemoveAll(filepath.Join(dir, cacheDir)))
	}
	return m, nil
}

var (
	errNoEntry      = errors.New("the folder does not hold the machine code of one module")
	errForeignEntry = errors.New("the machine code is for another processor or another version of the compiler")
)

// cacheEntry finds the one file in wazero's cache.
func cacheEntry(dir string) (path string, info os.FileInfo, err error) {
	found, _ := fs.Glob(os.DirFS(dir), cacheDir+"/*/*") // The pattern is well formed.
	if len(found) != 1 {
		return "", nil, errNoEntry
	}
	path = filepath.Join(dir, found[0])
	info, err = os.Stat(path)
	return path, info, err
}

// outlineOf returns the module with a trap for the body of each function. The module must be valid.
func outlineOf(module []byte) []byte {
	numbered := false // Instructions may name data segments, which must then stay apart.
	outline, _ := wasmfile.Rewrite(module, func(id byte, content []byte) []byte {
		switch {
		case id == wasmfile.DataCountSection:
			numbered = true
		case id == wasmfile.CodeSection:
			const size, locals = 3, 0
			r := wasmfile.Reader{Data: content}
			functions, body := r.Number(), []byte{size, locals, opUnreachable, opEnd}
			return append(wasmfile.AppendNumber(nil, functions), bytes.Repeat(body, functions)...)
		case id == wasmfile.DataSection && !numbered:
			return joinData(content)
		}
		return content
	})
	return outline
}

// joinData fills in the small gaps between data segments. Go's linker leaves
// tens of thousands of segments, and a new instance copies a few zeros much
// faster than it sets up one more segment.
func joinData(section []byte) []byte {
	const maxGap, active = 128, 0
	type segment struct {
		start int
		data  []byte
	}
	r := wasmfile.Reader{Data: section}
	given := make([]segment, r.Number())
	for i := range given {
		if !r.Accept(active, opI32Const) {
			return section
		}
		given[i].start = r.Constant()
		if !r.Accept(opEnd) {
			return section
		}
		given[i].data = r.Sized()
	}
	slices.SortFunc(given, func(a, b segment) int { return a.start - b.start })
	var joined []segment
	end := 0
	padding := len(section) + 1<<20 // the zeros that may still be added, so that no module grows by much
	for _, s := range given {
		if s.start < end { // Segments overlap, so sorting them would change the memory.
			return section
		}
		if len(joined) == 0 || s.start-end > min(maxGap, padding) {
			joined, end = append(joined, segment{start: s.start}), s.start
		}
		padding -= s.start - end
		last := &joined[len(joined)-1]
		last.data = append(append(last.data, make([]byte, s.start-end)...), s.data...)
		end = s.start + len(s.data)
	}
	out := wasmfile.AppendNumber(nil, len(joined))
	for _, s := range joined {
		out = wasmfile.AppendConstant(append(out, active, opI32Const), s.start)
		out = wasmfile.AppendSized(append(out, opEnd), s.data)
	}
	return out
}
