package environment

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

const bytecodeFolder = "__pycache__"

// compileScript reads paths of sources and of their bytecode in turn. Packages hold files that are not meant to compile.
const compileScript = `
import os, py_compile, sys
names = [os.fsdecode(name) for name in sys.stdin.buffer.read().split(b"\0")]
for source, target in zip(names[::2], names[1::2]):
    try:
        py_compile.compile(source, target, doraise=True, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    except py_compile.PyCompileError:
        pass
`

func (i item) isBytecode() bool { return path.Base(path.Dir(i.name)) == bytecodeFolder }

// bytecodeOf returns the path at which p looks for the bytecode of a source file.
func (p *interpreter) bytecodeOf(source string) string {
	return path.Join(path.Dir(source), bytecodeFolder, strings.TrimSuffix(path.Base(source), ".py")+"."+p.Tag+".pyc")
}

// bytecode returns that of each Python file, by the file's name. A container could not save what it compiles,
// so it would compile at every start. What the environment lacks, as after uv's installs, is compiled into scratch.
func (p *interpreter) bytecode(ctx context.Context, items []item, scratch string) (map[string]item, error) {
	if p == nil {
		return nil, nil
	}
	paths := map[string]string{}
	lists, stale := make([]bytes.Buffer, min(runtime.NumCPU(), 8)), 0
	for n, i := range items {
		if !i.isFile() || !strings.HasSuffix(i.name, ".py") {
			continue
		}
		paths[i.name] = p.bytecodeOf(i.from)
		if !p.accepts(paths[i.name], i) {
			paths[i.name] = filepath.Join(scratch, strconv.Itoa(n))
			lists[stale%len(lists)].WriteString(i.from + "\x00" + paths[i.name] + "\x00")
			stale++
		}
	}
	compilers, ctx := errgroup.WithContext(ctx)
	for n := range min(stale, len(lists)) {
		compilers.Go(func() error {
			_, err := runScript(ctx, p.Executable, compileScript, &lists[n])
			return err
		})
	}
	if err := compilers.Wait(); err != nil {
		return nil, err
	}
	compiled := map[string]item{}
	for name, from := range paths {
		if info, err := os.Stat(from); err == nil {
			compiled[name] = item{name: p.bytecodeOf(name), from: from, info: info}
		}
	}
	return compiled, nil
}

// accepts reports whether the file at path records the time and size of source, as PEP 552 lays it out.
func (p *interpreter) accepts(path string, source item) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var want []byte
	for _, word := range []uint32{p.Magic, 0, uint32(source.info.ModTime().Unix()), uint32(source.info.Size())} {
		want = binary.LittleEndian.AppendUint32(want, word)
	}
	header := make([]byte, len(want))
	_, err = io.ReadFull(file, header)
	return err == nil && bytes.Equal(header, want)
}
