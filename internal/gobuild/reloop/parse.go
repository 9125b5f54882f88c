package reloop

import (
	"bytes"

	"github.com/bobbin-run/bobbin/internal/wasmfile"
)

// Every Go function has these two locals first.
const (
	pcLocal = 0 // its parameter: where to start, or to resume
	spLocal = 1 // a copy of the stack pointer, which is global 0
)

// A function is the body of a Go function, which the toolchain lays out as
//
//	prologue
//	block                 left when the goroutine is switched out; only if it calls
//	  loop                only if it jumps
//	    block... br_table end
//	    segment end  segment end ...
//	  end
//	  unreachable
//	end
//	i32.const 1
type function struct {
	prologue []byte // the locals, and the load of the stack pointer
	segments []segment
}

// A segment is code that is entered only at its start.
type segment struct {
	firstPC, lastPC int
	pieces          []piece
	// jumps are the segments that it may go to, with the next one last if it falls through.
	jumps        []int
	fallsThrough bool
	// startsCall and endsCall say that a call is the first thing in it but for nops, and the last.
	startsCall, endsCall bool
}

// A piece is code, and the branch out of its segment that follows it, if any.
type piece struct {
	code   []byte
	branch byte // opBr, opBrIf or zero
	target int  // a segment, or unwind
	depth  int  // of the blocks that are open within the segment
}

const unwind = -1

// resumes reports whether Go's runtime may enter the function at a segment. It
// does so at the start, which is also where a stack that has grown resumes;
// after a call; and, when a panic is recovered, at the call of deferreturn.
func (f *function) resumes(i int) bool {
	return i == 0 || f.segments[i-1].endsCall || f.segments[i].startsCall
}

// A parser reads one function.
type parser struct {
	wasmfile.Reader
	calls, loops bool  // whether it has the outer block, and the loop
	table        []int // the segment of each pc
}

// parse reports false for a function that has no segments, or another layout.
func parse(body []byte) (*function, bool) {
	p := parser{Reader: wasmfile.Reader{Data: body}}
	for n := p.Number(); n > 0 && !p.Failed; n-- {
		_, _ = p.Number(), p.Byte() // how many locals, and their type
	}
	if !p.Accept(opGlobalGet, 0, opLocalSet, spLocal) {
		return nil, false
	}
	f := &function{prologue: body[:len(body)-len(p.Data)], segments: p.dispatch()}
	for i := range f.segments {
		p.segment(&f.segments[i], i, len(f.segments)-1-i)
	}
	return f, len(f.segments) > 1 && !p.Failed && len(p.Data) == 0
}

// dispatch reads the blocks and the br_table before the first segment. It also cuts
// off the function's epilogue, so that what is left is segments that each close with an end.
func (p *parser) dispatch() (segments []segment) {
	p.Data, p.calls = bytes.CutSuffix(p.Data, []byte{opUnreachable, opEnd, opI32Const, 1, opEnd})
	if p.calls && !p.Accept(opBlock, noResult) {
		return nil
	} else if !p.calls {
		p.Data = bytes.TrimSuffix(p.Data, []byte{opUnreachable, opEnd})
	}
	p.loops = p.Accept(opLoop, noResult)
	if !p.loops {
		p.Data = append(bytes.Clone(p.Data), opEnd) // so that the last segment ends as the others do
	}
	blocks := 0
	for p.Accept(opBlock, noResult) {
		blocks++
	}
	if !p.Accept(opLocalGet, pcLocal, opBrTable) {
		return nil
	}
	for pc, last := 0, p.Number(); pc <= last && !p.Failed; pc++ {
		p.table = append(p.table, p.Number())
		if p.table[pc] == len(segments) {
			segments = append(segments, segment{firstPC: pc})
		} else if p.table[pc] != len(segments)-1 {
			return nil
		}
		segments[len(segments)-1].lastPC = pc
	}
	if len(segments) != blocks || !p.Accept(opEnd) {
		return nil
	}
	segments[blocks-1].lastPC = 1<<16 - 1 // The table's last entry is its default.
	return segments
}

// segment reads one segment. It lies within a block for each of the segments that follow.
func (p *parser) segment(s *segment, index, following int) {
	pushReturnAddress := []byte{opLocalGet, spLocal, opI32Const, 8, opI32Sub} // how every call begins
	s.startsCall = bytes.HasPrefix(bytes.TrimLeft(p.Data, string(rune(opNop))), pushReturnAddress)
	s.fallsThrough = true
	loop, outermost := following, following
	if p.loops {
		outermost++
	}
	start := p.Data
	for depth := 0; !p.Failed; {
		code := start[:len(start)-len(p.Data)]
		if branch, target, ok := p.jump(depth + loop); ok {
			s.pieces = append(s.pieces, piece{code, branch, target, depth})
			s.jumps = append(s.jumps, target)
			start = p.Data
			s.fallsThrough, s.endsCall = depth > 0 || branch == opBrIf, false
			continue
		}
		op, label := instruction(&p.Reader)
		if op == opEnd && depth == 0 {
			s.pieces = append(s.pieces, piece{code: code})
			break
		}
		s.fallsThrough, s.endsCall = depth > 0 || op != opReturn && op != opUnreachable, false
		switch {
		case op == opBlock, op == opLoop, op == opIf:
			depth++
		case op == opEnd:
			depth--
		case op == opBrIf && p.calls && label == depth+outermost:
			s.pieces, start = append(s.pieces, piece{code, opBrIf, unwind, depth}), p.Data
			s.endsCall = depth == 0
		case (op == opBr || op == opBrIf) && label >= depth:
			p.Fail()
		}
	}
	s.fallsThrough = s.fallsThrough && following > 0
	if s.fallsThrough {
		s.jumps = append(s.jumps, index+1)
	}
}

// jump reads "pc = N; continue" if that comes next, or the same within an if of its own.
func (p *parser) jump(loop int) (branch byte, target int, ok bool) {
	r := p.Reader
	branch = opBr
	if r.Accept(opIf, noResult) {
		branch, loop = opBrIf, loop+1
	}
	if !p.loops || !r.Accept(opI32Const) {
		return 0, 0, false
	}
	pc := r.Number()
	if !r.Accept(opLocalSet, pcLocal, opBr) || r.Number() != loop || branch == opBrIf && !r.Accept(opEnd) {
		return 0, 0, false
	}
	p.Reader = r
	return branch, p.table[min(pc, len(p.table)-1)], true
}
