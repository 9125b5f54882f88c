package reloop

import "github.com/bobbin-run/bobbin/internal/wasmfile"

// The opcodes that have a name here. Go's block types are all noResult.
const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opFirstLoad    = 0x28
	opI64Load      = 0x29
	opI32Load8U    = 0x2d
	opFirstStore   = 0x36
	opI64Store     = 0x37
	opLastStore    = 0x3e
	opMemorySize   = 0x3f
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opI32Eqz       = 0x45
	opI32LeU       = 0x4d
	opI32Sub       = 0x6b
	opI64Add       = 0x7c
	opI32Wrap      = 0xa7
	opI64ExtendU   = 0xad
	opLastNumeric  = 0xc4
	opExtended     = 0xfc

	// These follow opExtended.
	lastTruncation, memoryCopy, memoryFill = 7, 10, 11

	noResult, typeI32 = 0x40, 0x7f
)

// instruction reads one instruction, and returns its first operand if that is a number, or
// the offset of a load or a store. It fails for an instruction that Go does not emit.
func instruction(r *wasmfile.Reader) (op byte, operand int) {
	op = r.Byte()
	between := func(first, last byte) bool { return first <= op && op <= last }
	switch {
	case op <= opNop, op == opElse, op == opEnd, op == opReturn, op == opDrop, op == opSelect, between(opI32Eqz, opLastNumeric):
		// These have no operand.
	case op <= opIf, op == opBr, op == opBrIf, op == opCall, between(opLocalGet, opGlobalSet), between(opMemorySize, opI64Const):
		operand = r.Number()
	case op == opCallIndirect:
		operand, _ = r.Number(), r.Number()
	case between(opFirstLoad, opLastStore):
		_, operand = r.Number(), r.Number()
	case op == opF32Const:
		r.Bytes(4)
	case op == opF64Const:
		r.Bytes(8)
	case op == opExtended && r.Accept(memoryCopy, 0, 0):
		operand = memoryCopy
	case op == opExtended && r.Accept(memoryFill, 0):
		operand = memoryFill
	case op == opExtended && r.Byte() <= lastTruncation:
	default:
		r.Fail()
	}
	return op, operand
}

// accessSize returns how many bytes a load or a store takes.
func accessSize(op byte) int {
	return [...]int{4, 8, 4, 8, 1, 1, 2, 2, 1, 1, 2, 2, 4, 4 /* then the stores: */, 4, 8, 4, 8, 1, 2, 1, 2, 4}[op-opFirstLoad]
}

// isBinary reports whether a numeric instruction takes two operands. The others take one.
func isBinary(op byte) bool {
	between := func(first, last byte) bool { return first <= op && op <= last }
	compares := between(0x46, 0x4f) || between(0x51, 0x66)
	return compares || between(0x6a, 0x78) || between(0x7c, 0x8a) || between(0x92, 0x98) || between(0xa0, 0xa6)
}
