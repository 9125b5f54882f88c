package format

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// checkJSON says why a line is not JSON. It allows the three words that Python
// writes for numbers: NaN, Infinity and -Infinity.
func checkJSON(line []byte) error {
	if json.Valid(line) {
		return nil
	}
	// A word of a string may be replaced too, which cannot make that string
	// valid or invalid. The space keeps the stand-in from joining a number.
	standard := line
	for _, word := range []string{"-Infinity", "Infinity", "NaN"} {
		standard = bytes.ReplaceAll(standard, []byte(word), []byte(" null"))
	}
	return json.Unmarshal(standard, new(json.RawMessage))
}

// maxJSONDepth is package json's limit on arrays and objects within each other.
const maxJSONDepth = 10_000

// valueLength returns the length of the JSON value that text starts with, or -1 if there is
// none. It accepts what [checkJSON] does. The value lies within depth arrays and objects.
func valueLength(text []byte, depth int) int {
	if len(text) == 0 {
		return -1
	}
	switch c := text[0]; {
	case c == '"':
		return stringLength(text)
	case isDigit(c) || c == '-' && len(text) > 1 && isDigit(text[1]):
		return numberLength(text)
	case (c == '{' || c == '[') && depth < maxJSONDepth:
		inner := items{text: text, depth: depth}
		for inner.next() {
		}
		return inner.at
	}
	for _, word := range [...]string{"null", "true", "false", "NaN", "Infinity", "-Infinity"} {
		if len(text) >= len(word) && string(text[:len(word)]) == word {
			return len(word)
		}
	}
	return -1
}

func stringLength(text []byte) int {
	for at := 1; ; {
		at += unescapedLength(text[at:])
		switch rest := text[at:]; {
		case len(rest) > 0 && rest[0] == '"':
			return at + 1
		case len(rest) < 2 || rest[0] != '\\':
			return -1
		case strings.IndexByte(`"\/bfnrt`, rest[1]) >= 0:
			at += 2
		case rest[1] == 'u' && len(rest) >= len(`\u0000`) && len(bytes.TrimLeft(rest[2:6], "0123456789abcdefABCDEF")) == 0:
			at += len(`\u0000`)
		default:
			return -1
		}
	}
}

func numberLength(text []byte) int {
	at := 0
	takeEither := func(a, b byte) bool {
		found := at < len(text) && (text[at] == a || text[at] == b)
		if found {
			at++
		}
		return found
	}
	takeDigits := func() bool {
		start := at
		for at < len(text) && isDigit(text[at]) {
			at++
		}
		return at > start
	}
	takeEither('-', '-')
	if !takeEither('0', '0') {
		takeDigits()
	}
	if takeEither('.', '.') && !takeDigits() {
		return -1
	}
	if takeEither('e', 'E') {
		takeEither('+', '-')
		if !takeDigits() {
			return -1
		}
	}
	return at
}

// items goes through the array or the object that text starts with, and checks it.
type items struct {
	text  []byte
	depth int
	// at is how much of text has been read. In the end that is the length of the array or
	// the object, or -1 if it is malformed.
	at         int
	key, value []byte // the JSON text of the current item. An array's have no key
}

// next moves to the next item, and reports whether there is one.
func (s *items) next() bool {
	text, isFirst := s.text, s.at == 0
	at, c := nextToken(text, max(s.at, 1))
	s.at = -1
	switch closing := text[0] + ('}' - '{'); { // and likewise for a bracket
	case c == closing:
		s.at = at + 1
		return false
	case isFirst:
	case c != ',':
		return false
	default:
		at, c = nextToken(text, at+1)
	}
	if text[0] == '{' {
		if c != '"' {
			return false
		}
		length := stringLength(text[at:])
		if length < 0 {
			return false
		}
		s.key = text[at : at+length]
		at, c = nextToken(text, at+length)
		if c != ':' {
			return false
		}
		at, _ = nextToken(text, at+1)
	}
	length := valueLength(text[at:], s.depth+1)
	if length < 0 {
		return false
	}
	s.value, s.at = text[at:at+length], at+length
	return true
}

// nextToken passes white space, and returns the byte after it with its index. At the end that byte is zero.
func nextToken(text []byte, at int) (int, byte) {
	for ; at < len(text); at++ {
		if c := text[at]; c > ' ' || c != ' ' && c != '\t' && c != '\n' && c != '\r' {
			return at, c
		}
	}
	return at, 0
}

// unquoteJSON returns the text of a valid string. Bytes that are not UTF-8 stay
// as they are, where package json would replace them.
func unquoteJSON(quoted []byte) (text []byte) {
	rest := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(rest, '\\') < 0 {
		return rest
	}
	for len(rest) > 0 {
		valid := validPrefix(rest)
		var part string
		_ = json.Unmarshal([]byte(`"`+string(rest[:valid])+`"`), &part) // no invalid byte lies within an escape
		next := min(valid+1, len(rest))
		text = append(append(text, part...), rest[valid:next]...)
		rest = rest[next:]
	}
	return text
}

// validPrefix is the length of the UTF-8 that text starts with.
func validPrefix(text []byte) (n int) {
	for n < len(text) {
		r, size := utf8.DecodeRune(text[n:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		n += size
	}
	return n
}
