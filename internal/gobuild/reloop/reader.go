package reloop

import (
	"bytes"
	"encoding/binary"
	"math"
)

// The opcodes that have a name here. Go's block types are all noResult.
const (
	opUnreachable  = 0x00
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opGlobalGet    = 0x23
	opI32Const     = 0x41
	opI32Eqz       = 0x45
	opI32LeU       = 0x4d
	opI32Sub       = 0x6b
	opExtended     = 0xfc

	noResult = 0x40
)

// A reader takes wasm apart. Once it has failed it is empty, and yields zeros.
type reader struct {
	data   []byte
	failed bool
}

func (r *reader) fail() { r.data, r.failed = nil, true }

func (r *reader) bytes(n int) (taken []byte) {
	if n > len(r.data) {
		r.fail()
		return nil
	}
	taken, r.data = r.data[:n], r.data[n:]
	return taken
}

func (r *reader) byte() byte {
	if b := r.bytes(1); b != nil {
		return b[0]
	}
	return 0
}

// number reads a LEB128. Only one that is a size or an index has its true value.
func (r *reader) number() int {
	n, _ := binary.Uvarint(r.data)
	for r.byte() >= 0x80 {
		continue
	}
	return int(min(n, math.MaxInt32))
}

func (r *reader) sized() []byte { return r.bytes(r.number()) }

// accept passes over the given bytes if they come next.
func (r *reader) accept(code ...byte) (ok bool) {
	r.data, ok = bytes.CutPrefix(r.data, code)
	return ok
}

// instruction reads one of those that Go emits, and returns its first operand if that is a number.
func (r *reader) instruction() (op byte, operand int) {
	const (
		drop, selectValue, globalSet                  = 0x1a, 0x1b, 0x24
		firstAccess, lastAccess, memorySize, i64Const = 0x28, 0x3e, 0x3f, 0x42
		f32Const, f64Const, lastNumeric               = 0x43, 0x44, 0xc4
		lastTruncation, memoryCopy, memoryFill        = 7, 10, 11
		nop, opElse                                   = 0x01, 0x05
	)
	switch op = r.byte(); {
	case op <= nop, op == opElse, op == opEnd, op == opReturn, op == drop, op == selectValue, opI32Eqz <= op && op <= lastNumeric:
	case op <= opIf, op == opBr, op == opBrIf, op == opCall, opLocalGet <= op && op <= globalSet, memorySize <= op && op <= i64Const:
		operand = r.number()
	case op == opCallIndirect, firstAccess <= op && op <= lastAccess:
		operand, _ = r.number(), r.number()
	case op == f32Const:
		r.bytes(4)
	case op == f64Const:
		r.bytes(8)
	case op == opExtended && r.accept(memoryCopy, 0, 0), op == opExtended && r.accept(memoryFill, 0):
	case op == opExtended && r.byte() <= lastTruncation:
	default:
		r.fail()
	}
	return op, operand
}
