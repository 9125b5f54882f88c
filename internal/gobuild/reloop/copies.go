package reloop

// mostSpelledOut is the size up to which a copy or a clearing is done word by word.
const mostSpelledOut = 384

const word = 8

// copyOrFill spells out a memory.copy of a constant size, or a memory.fill with zeros. Go emits those only to
// assign values, which either do not overlap or are the same. It calls memmove for all else.
func (t *tightener) copyOrFill(i int) {
	s, size, filler := &t.steps[i], &t.steps[i-1], &t.steps[i-2]
	t.pop()
	source, target := t.pop(), t.pop()
	isCopy := s.operand == memoryCopy
	isSmall := size.op == opI32Const && size.isBelow(mostSpelledOut+1) && size.operand >= word
	if !isSmall || !isCopy && (filler.op != opI32Const || !filler.isBelow(1)) {
		return
	}
	if t.target == 0 {
		t.target, t.source = t.newLocal(), t.newLocal()
	}
	size.code = nil
	s.code = withLocal(withLocal(nil, opLocalSet, t.source), opLocalSet, t.target)
	to, from := t.reach(target, size.operand), t.reach(source, size.operand)
	// The last word goes first, so that its checks cover the others. The first two may overlap.
	for end := size.operand; end > 0; end -= word {
		at := max(end-word, 0)
		s.code = withLocal(s.code, opLocalGet, t.target)
		if isCopy {
			s.code = withOffset(withLocal(s.code, opLocalGet, t.source), opI64Load, from+at)
		} else {
			s.code = append(s.code, opI64Const, 0)
		}
		s.code = withOffset(s.code, opI64Store, to+at)
	}
}
