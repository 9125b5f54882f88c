package format

import "bytes"

// A cursor is the part of a date or a time that has yet to be read.
type cursor []byte

// peek returns the next byte, or zero at the end.
func (c *cursor) peek() byte {
	if len(*c) == 0 {
		return 0
	}
	return (*c)[0]
}

// take moves past the next byte if it is b, and reports whether it was.
func (c *cursor) take(b byte) bool {
	if len(*c) == 0 || (*c)[0] != b {
		return false
	}
	*c = (*c)[1:]
	return true
}

// takeWord moves past the next letters if they are one of the words, in any case.
func (c *cursor) takeWord(words ...string) bool {
	ahead := *c
	letters := ahead.letters()
	for _, word := range words {
		if len(letters) == len(word) && bytes.EqualFold(letters, []byte(word)) {
			*c = ahead
			return true
		}
	}
	return false
}

// skipSpaces also passes the spaces that do not break, which some programs put before AM and PM.
func (c *cursor) skipSpaces() {
	if next := c.peek(); next == ' ' || next >= 0x80 {
		*c = bytes.TrimLeft(*c, " \u00a0\u202f")
	}
}

// sign takes a plus or a minus, and returns 1 or -1. It returns zero if there is neither.
func (c *cursor) sign() int {
	switch {
	case c.take('+'):
		return 1
	case c.take('-'):
		return -1
	}
	return 0
}

// digits takes up to most digits, and returns their value and their count.
func (c *cursor) digits(most int) (value, count int) {
	text := *c
	for ; count < most && count < len(text) && isDigit(text[count]); count++ {
		value = value*10 + int(text[count]-'0')
	}
	*c = text[count:]
	return value, count
}

func (c *cursor) letters() []byte {
	text, n := *c, 0
	for n < len(text) && isLetter(text[n]) {
		n++
	}
	*c = text[n:]
	return text[:n]
}

// name takes one of the names, or three or more of its first letters, and returns
// its position from one up. It returns zero if there is none.
func (c *cursor) name(names []string) int {
	ahead := *c
	letters := ahead.letters()
	if len(letters) < 3 {
		return 0
	}
	for i, name := range names {
		if len(letters) <= len(name) && bytes.EqualFold(letters, []byte(name[:len(letters)])) {
			*c = ahead
			c.take('.')
			return i + 1
		}
	}
	return 0
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
