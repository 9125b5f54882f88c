// Package reloop gives the wasm that Go compiles its loops and branches back.
//
// A goroutine must be able to resume in the middle of a function, so Go wraps
// each function in one loop around a switch, and every jump goes through it:
//
//	loop { switch pc { case 0: ...; pc = 7; continue; case 1: ... } }
//
// That makes each branch an indirect one. Worse, a compiler that reads it sees
// any block follow any other, and keeps no variable in a register for long.
// This package turns the jumps into direct branches within real loops. Only a
// goroutine that resumes still has to search for its place.
//
// It also makes loads, stores and copies cheaper: see [tightener].
//
// The numbers by which Go's runtime knows functions and places stay as they
// are, and with them stack traces, the collector and recovery from panics.
package reloop

import (
	"bytes"

	"github.com/bobbin-run/bobbin/internal/wasmfile"
)

// toolchain is the series of Go releases whose modules are rewritten. The rewrite
// depends on where their runtime may re-enter a function: see [function.resumes].
// To move to another series, change this and run the tests with the tag "large".
const toolchain = "go1.26"

// Module returns a module that does the same as the given one, faster. What it
// does not recognise, be that a function or the whole module, it leaves as it is.
func Module(module []byte) []byte {
	known := false
	rewritten, ok := wasmfile.Rewrite(module, func(id byte, content []byte) []byte {
		if id == wasmfile.CodeSection {
			return rewriteCode(content)
		}
		if id == wasmfile.CustomSection && bytes.HasPrefix(content, []byte("\x09producers")) {
			known = bytes.Contains(content, []byte(toolchain))
		}
		return content
	})
	if !ok || !known {
		return module
	}
	return rewritten
}

func rewriteCode(section []byte) []byte {
	r := wasmfile.Reader{Data: section}
	out := wasmfile.AppendNumber(nil, r.Number())
	for len(r.Data) > 0 {
		body := r.Sized()
		if f, ok := parse(body); ok {
			body = f.assemble()
		}
		out = wasmfile.AppendSized(out, tighten(body))
	}
	if r.Failed {
		return section
	}
	return out
}
