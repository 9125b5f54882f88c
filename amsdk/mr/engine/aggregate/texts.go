package aggregate

import (
	"encoding/binary"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A text is the least or the greatest so far, if there is one.
type text struct {
	data []byte
	has  bool
}

func (t text) beats(held text, o op) bool {
	return t.has && (!held.has || o.prefers(t.data, held.data))
}

func appendText(dst []byte, t text) []byte {
	if !t.has {
		return binary.LittleEndian.AppendUint32(dst, 0)
	}
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(t.data)+1)), t.data...)
}

// heldText returns the text at a position in a state, and reports false if the state is too short.
func (p *Program) heldText(state []byte, position int) (t text, ok bool) {
	rest := state[p.size:]
	for range position + 1 {
		if len(rest) < 4 {
			return text{}, false
		}
		size := int(binary.LittleEndian.Uint32(rest))
		end := 4 + max(size-1, 0)
		if end > len(rest) {
			return text{}, false
		}
		t, rest = text{rest[4:end], size > 0}, rest[end:]
	}
	return t, true
}

// eachText yields what a value has for each accumulator of a text. It stops where the value is malformed.
func (p *Program) eachText(value []byte, yield func(*accumulator, text)) {
	for i := range p.columns {
		c, last := &p.columns[i], i == len(p.columns)-1
		rest, ok := c.Skip(value, last)
		if !ok {
			return
		}
		if field := value; c.Kind.IsText() && (!c.Nullable || field[0] == abi.Present) {
			if c.Nullable {
				field = field[1:]
			}
			data, _, _, _ := c.Kind.Cut(field, last)
			for j := range c.feeds {
				if c.feeds[j].op.isForText() {
					yield(&c.feeds[j], text{data, true})
				}
			}
		}
		value = rest
	}
}

func (p *Program) textsOf(value []byte) []text {
	texts := make([]text, p.texts)
	p.eachText(value, func(a *accumulator, t text) { texts[a.offset] = t })
	return texts
}

func (p *Program) improvesText(state, value []byte) (improves bool) {
	p.eachText(value, func(a *accumulator, t text) {
		held, _ := p.heldText(state, a.offset) // this process made the state
		improves = improves || t.beats(held, a.op)
	})
	return improves
}

func (p *Program) mergeTexts(state, other []byte) ([]byte, error) {
	merged := slices.Clip(state[:p.size])
	for _, a := range p.all {
		if !a.op.isForText() {
			continue
		}
		best, ok := p.heldText(state, a.offset)
		offered, otherOK := p.heldText(other, a.offset)
		if !ok || !otherOK {
			return nil, ErrMalformed
		}
		if offered.beats(best, a.op) {
			best = offered
		}
		merged = appendText(merged, best)
	}
	return merged, nil
}
