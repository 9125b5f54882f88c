package reloop

import "github.com/bobbin-run/bobbin/internal/wasmfile"

// The opcodes that have a name here. Go's block types are all noResult.
const (
	opUnreachable  = 0x00
	opNop          = 0x01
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

// instruction reads one instruction, and returns its first operand if that is a number.
// It fails for an instruction that Go does not emit.
func instruction(r *wasmfile.Reader) (op byte, operand int) {
	const (
		drop, selectValue, globalSet                  = 0x1a, 0x1b, 0x24
		firstAccess, lastAccess, memorySize, i64Const = 0x28, 0x3e, 0x3f, 0x42
		f32Const, f64Const, lastNumeric               = 0x43, 0x44, 0xc4
		lastTruncation, memoryCopy, memoryFill        = 7, 10, 11
		opElse                                        = 0x05
	)
	op = r.Byte()
	between := func(first, last byte) bool { return first <= op && op <= last }
	switch {
	case op <= opNop, op == opElse, op == opEnd, op == opReturn, op == drop, op == selectValue, between(opI32Eqz, lastNumeric):
		// These have no operand.
	case op <= opIf, op == opBr, op == opBrIf, op == opCall, between(opLocalGet, globalSet), between(memorySize, i64Const):
		operand = r.Number()
	case op == opCallIndirect, between(firstAccess, lastAccess):
		operand, _ = r.Number(), r.Number()
	case op == f32Const:
		r.Bytes(4)
	case op == f64Const:
		r.Bytes(8)
	case op == opExtended && r.Accept(memoryCopy, 0, 0), op == opExtended && r.Accept(memoryFill, 0):
	case op == opExtended && r.Byte() <= lastTruncation:
	default:
		r.Fail()
	}
	return op, operand
}
