package reloop

import (
	"slices"

	"github.com/bobbin-run/bobbin/internal/wasmfile"
)

// An engine checks the bounds of each load and store, unless it has checked as far from the same
// 32-bit value before. Go computes every address afresh from 64-bit numbers, so it never has:
//
//	local.get sp  i64.extend_i32_u  i64.const 24  i64.add  i32.wrap_i64  i64.load
//
// A tightener makes that "local.get sp  i64.load offset=24", and gives each pointer
// one 32-bit copy that its accesses share. In a stretch of code without branches it touches
// a base's furthest byte first, so one check serves them all. It also spells out copies of small
// structs, for which an engine would call a routine.
type tightener struct {
	steps []step
	// stack is the top of the operand stack. Whatever lies below it is not known.
	stack []operand
	// locals counts the function's parameter and locals, with those that are added here.
	locals int
	// narrow has the local for the 32-bit copy of each pointer. fresh says which are up to date.
	narrow map[int]int
	fresh  map[int]bool
	bases  map[int]*base // by local, in this stretch
	// target and source are locals for the operands of a copy. They are zero until one needs them.
	target, source int
}

// A step is an instruction. Before its code may go that which narrows its pointer, and that which touches its base.
type step struct {
	op                     byte
	operand                int
	narrowing, touch, code []byte
}

// A base is one value of a local, from which a stretch of code addresses memory.
type base struct {
	local, firstUse int
	furthest        int // where the access ends that goes furthest
}

// An operand is a base plus an offset, if base is set.
type operand struct {
	base   *base
	offset int
	adding []step // the steps that add the offset
}

// mostOffset keeps sums of offsets far from 32 bits.
const mostOffset = 1 << 24

// tighten returns a function that does the same with fewer checks, or body itself if it is not a Go function.
func tighten(body []byte) []byte {
	r := wasmfile.Reader{Data: body}
	t := tightener{locals: 1, narrow: map[int]int{}, fresh: map[int]bool{}, bases: map[int]*base{}}
	groups := r.Number()
	declared := r.Data
	for range groups {
		t.locals += r.Number()
		r.Byte()
	}
	declared, own := declared[:len(declared)-len(r.Data)], t.locals
	if prologue := r; !prologue.Accept(opGlobalGet, 0, opLocalSet, spLocal) {
		return body
	}
	for len(r.Data) > 0 {
		start := r.Data
		op, operand := instruction(&r)
		t.steps = append(t.steps, step{op: op, operand: operand, code: slices.Clip(start[:len(start)-len(r.Data)])})
	}
	if r.Failed {
		return body
	}
	for i := 0; i < len(t.steps); i++ {
		i += t.follow(i)
	}
	out := append(wasmfile.AppendNumber(nil, groups+1), declared...)
	out = append(wasmfile.AppendNumber(out, t.locals-own), typeI32)
	for _, s := range t.steps {
		out = append(append(append(out, s.narrowing...), s.touch...), s.code...)
	}
	return out
}

// follow does to the stack what a step does. It returns how many further steps it has dealt with.
func (t *tightener) follow(i int) int {
	switch s := &t.steps[i]; {
	case s.op == opNop:
	case s.op <= opCallIndirect:
		t.endStretch(s.op)
	case s.op == opLocalGet:
		return t.getLocal(i)
	case s.op == opLocalSet:
		t.setLocal(s.operand)
	case s.op == opLocalTee:
		t.setLocal(s.operand)
		t.replace(0)
	case s.op == opDrop, s.op == opGlobalSet:
		t.pop()
	case s.op == opSelect:
		t.replace(3)
	case s.op == opGlobalGet, s.op == opMemorySize, opI32Const <= s.op && s.op <= opF64Const:
		t.replace(0)
	case opFirstLoad <= s.op && s.op < opFirstStore:
		t.access(s)
		t.replace(0)
	case opFirstStore <= s.op && s.op <= opLastStore:
		t.pop()
		t.access(s)
	case s.op == opExtended && s.operand != 0:
		t.copyOrFill(i)
	case isBinary(s.op):
		t.replace(2)
	default:
		t.replace(1)
	}
	return 0
}

func (t *tightener) pop() (top operand) {
	if last := len(t.stack) - 1; last >= 0 {
		top, t.stack = t.stack[last], t.stack[:last]
	}
	return top
}

// replace takes operands off the stack, and puts on one that is no address.
func (t *tightener) replace(count int) {
	t.stack = append(t.stack[:max(len(t.stack)-count, 0)], operand{})
}

func (t *tightener) newLocal() int {
	t.locals++
	return t.locals - 1
}

func (t *tightener) getLocal(i int) (further int) {
	s, next := &t.steps[i], t.steps[i+1:]
	if s.operand == spLocal {
		address := operand{base: t.baseOf(spLocal, i)}
		if startsWith(next, opI64ExtendU, opI32Wrap) {
			address.adding = next[:2]
		} else if startsWith(next, opI64ExtendU, opI64Const, opI64Add, opI32Wrap) && next[1].isBelow(mostOffset) {
			address.offset, address.adding = next[1].operand, next[:4]
		}
		t.stack = append(t.stack, address)
		return len(address.adding)
	}
	if !startsWith(next, opI32Wrap) {
		t.replace(0)
		return 0
	}
	pointer := s.operand
	if t.narrow[pointer] == 0 {
		t.narrow[pointer] = t.newLocal()
	}
	if !t.fresh[pointer] {
		s.narrowing, t.fresh[pointer] = withLocal(append(s.code, opI32Wrap), opLocalSet, t.narrow[pointer]), true
	}
	s.code, next[0].code = withLocal(nil, opLocalGet, t.narrow[pointer]), nil
	t.stack = append(t.stack, operand{base: t.baseOf(t.narrow[pointer], i)})
	return 1
}

func (t *tightener) baseOf(local, use int) *base {
	if t.bases[local] == nil {
		t.bases[local] = &base{local: local, firstUse: use}
	}
	return t.bases[local]
}

func (t *tightener) setLocal(local int) {
	t.pop()
	delete(t.fresh, local)
	for _, changed := range []int{local, t.narrow[local]} {
		delete(t.bases, changed)
	}
}

// endStretch is for an instruction that may not go on to the next, or that other code may lead to.
func (t *tightener) endStretch(op byte) {
	t.stack = t.stack[:0]
	clear(t.bases)
	if op == opLoop || op == opElse || op == opEnd {
		clear(t.fresh)
	}
}

// access takes the address of a load or a store off the stack.
func (t *tightener) access(s *step) {
	if address := t.pop(); s.operand < mostOffset {
		s.code = withOffset(nil, s.op, s.operand+t.reach(address, s.operand+accessSize(s.op)))
	}
}

// reach notes that memory is accessed up to size bytes past an address. It leaves
// only the address's base on the stack, and returns the offset that is still to be added.
func (t *tightener) reach(address operand, size int) int {
	b := address.base
	if b == nil {
		return 0
	}
	for i := range address.adding {
		address.adding[i].code = nil
	}
	switch end := address.offset + size; {
	case b.furthest == 0:
		b.furthest = end
	case end > b.furthest:
		b.furthest = end
		t.steps[b.firstUse].touch = append(withOffset(withLocal(nil, opLocalGet, b.local), opI32Load8U, end-1), opDrop)
	}
	return address.offset
}

// isBelow reports whether a constant is from zero up to a limit.
func (s *step) isBelow(limit int) bool {
	r := wasmfile.Reader{Data: s.code[1:]}
	return r.Constant() < limit && !r.Failed
}

func startsWith(steps []step, ops ...byte) bool {
	return len(steps) >= len(ops) && slices.EqualFunc(steps[:len(ops)], ops, func(s step, op byte) bool { return s.op == op })
}

func withLocal(code []byte, op byte, local int) []byte {
	return wasmfile.AppendNumber(append(code, op), local)
}

// withOffset adds a load or a store. It promises no alignment, which engines ignore anyway.
func withOffset(code []byte, op byte, offset int) []byte {
	return wasmfile.AppendNumber(append(code, op, 0), offset)
}
