package format

import (
	"bytes"
	"encoding/json"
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

// cutValue takes a key or a value off the inside of a valid object, with the punctuation after it.
func cutValue(text []byte) (value, rest []byte) {
	for i, depth := 0, 0; ; i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && (isPunctuation(c) || c == '}'):
			return text[:i], skipPunctuation(text[i:])
		}
	}
}

// isPunctuation reports whether c can lie between the keys and values of an object.
func isPunctuation(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

func skipPunctuation(text []byte) []byte {
	for isPunctuation(text[0]) {
		text = text[1:]
	}
	return text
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
