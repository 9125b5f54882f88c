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
// The numbers by which Go's runtime knows functions and places stay as they
// are, and with them stack traces, the collector and recovery from panics.
package reloop

import (
	"bytes"
	"encoding/binary"
)

// toolchain is the series of Go releases whose ways to resume a function are
// known here: see [function.resumes]. TestStandardLibrary vouches for another.
const toolchain = "go1.26"

const (
	headerSize    = 8
	customSection = 0
	codeSection   = 10
)

// Module returns a module that does the same as the given one, faster. What it
// does not recognise, be that a function or the whole module, it leaves as it is.
func Module(module []byte) []byte {
	r := reader{data: module}
	out, known := bytes.Clone(r.bytes(headerSize)), false
	for len(r.data) > 0 {
		id, section := r.byte(), r.sized()
		switch id {
		case codeSection:
			section = rewriteCode(section)
		case customSection:
			known = known || bytes.HasPrefix(section, []byte("\x09producers")) && bytes.Contains(section, []byte(toolchain))
		}
		out = appendSized(append(out, id), section)
	}
	if r.failed || !known {
		return module
	}
	return out
}

func rewriteCode(section []byte) []byte {
	r := reader{data: section}
	out := binary.AppendUvarint(nil, uint64(r.number()))
	for len(r.data) > 0 {
		body := r.sized()
		if f, ok := parse(body); ok {
			body = f.assemble()
		}
		out = appendSized(out, body)
	}
	if r.failed {
		return section
	}
	return out
}

func appendSized(out, content []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(content))), content...)
}
