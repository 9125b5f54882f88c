package secret

import (
	"bytes"
	"io"
	"slices"
)

const (
	// Marker takes the place of a secret in text.
	Marker = "[secret]"
	// MinSize is the size of the shortest value. Hiding a shorter one would garble any text.
	MinSize = 4
	// minLine is the size from which one line of a longer value is hidden by itself. Shorter
	// lines, such as a closing brace, are the value's syntax.
	minLine = 8
)

// A Mask replaces secrets with [Marker]. It finds each value, without the white space around it,
// and each of its longer lines, since messages often quote a single line or indent them all.
// A nil Mask hides nothing.
type Mask struct {
	patterns [][]byte  // sorted
	starts   [256]bool // their first bytes
}

// NewMask returns nil if there are no values.
func NewMask(values []Value) *Mask {
	if len(values) == 0 {
		return nil
	}
	m := &Mask{}
	add := func(pattern []byte, least int) {
		pattern = bytes.TrimSpace(pattern)
		if len(pattern) >= least {
			m.patterns, m.starts[pattern[0]] = append(m.patterns, pattern), true
		}
	}
	for _, value := range values {
		add(value.Data, MinSize)
		for line := range bytes.Lines(value.Data) {
			add(line, minLine)
		}
	}
	slices.SortFunc(m.patterns, bytes.Compare)
	m.patterns = slices.CompactFunc(m.patterns, bytes.Equal)
	return m
}

// Hide returns text without the secrets.
func (m *Mask) Hide(text string) string {
	if m == nil {
		return text
	}
	hidden, _ := m.hide(nil, []byte(text), true)
	return string(hidden)
}

// hide appends text to out, without the secrets. Unless text is the end of its stream, hide
// stops where the remainder may be the start of a secret, and returns that remainder.
func (m *Mask) hide(out, text []byte, isEnd bool) (hidden, remainder []byte) {
	for len(text) > 0 {
		size := 0
		if m.starts[text[0]] {
			if !isEnd && m.mayContinue(text) {
				break
			}
			size = m.longestAt(text)
		}
		if size > 0 {
			out, text = append(out, Marker...), text[size:]
		} else {
			out, text = append(out, text[0]), text[1:]
		}
	}
	return out, text
}

// mayContinue reports whether a pattern starts with text and is longer.
func (m *Mask) mayContinue(text []byte) bool {
	next, found := slices.BinarySearchFunc(m.patterns, text, bytes.Compare)
	if found {
		next++
	}
	return next < len(m.patterns) && bytes.HasPrefix(m.patterns[next], text)
}

// longestAt returns the size of the longest pattern that text starts with, or zero.
func (m *Mask) longestAt(text []byte) int {
	for {
		next, found := slices.BinarySearchFunc(m.patterns, text, bytes.Compare)
		if found {
			return len(text)
		} else if next == 0 {
			return 0
		}
		// Any pattern that text starts with is also the start of the pattern that sorts just before text.
		before, shared := m.patterns[next-1], 0
		for shared < min(len(before), len(text)) && before[shared] == text[shared] {
			shared++
		}
		text = text[:shared]
	}
}

// Reader returns r without the secrets. It holds back only what may be the start of one.
func (m *Mask) Reader(r io.Reader) io.Reader {
	if m == nil {
		return r
	}
	return &maskedReader{mask: m, source: r}
}

type maskedReader struct {
	mask   *Mask
	source io.Reader
	held   []byte // read, and not yet known to be free of secrets
	ready  []byte
	err    error // the source's, for when ready is used up
}

func (r *maskedReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.source.Read(p)
		r.ready, r.held = r.mask.hide(nil, append(r.held, p[:n]...), r.err != nil)
	}
	if len(r.ready) == 0 {
		return 0, r.err
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}
