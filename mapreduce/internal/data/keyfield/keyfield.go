// Package keyfield sorts and partitions keys by their fields, as the -k options
// of Hadoop's KeyFieldBasedComparator and KeyFieldBasedPartitioner say.
package keyfield

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// MaxParts bounds the -k options of one [Spec].
const MaxParts = 32

// A Spec picks parts of a key.
type Spec struct {
	separator []byte
	parts     []part
}

// A part runs from one position in a key to another, both included. Fields and
// characters count from 1. An end field of zero is the end of the key, and an
// end character of zero is the end of its field.
type part struct {
	start, end       position
	numeric, reverse bool
}

type position struct{ field, char int }

// Parse reads options such as "-k2,2nr -k1,1". Without a -k, the whole key is the one part.
func Parse(options, separator string) (Spec, error) {
	s := Spec{separator: []byte(separator)}
	all := part{start: position{1, 1}}
	for words := strings.Fields(options); len(words) > 0; words = words[1:] {
		text, isKey := strings.CutPrefix(words[0], "-k")
		if isKey && text == "" && len(words) > 1 {
			text, words = words[1], words[1:]
		}
		p, isPart := parsePart(text)
		isOrder := len(text) > 1 && strings.TrimRight(text, "nr") == "-"
		switch {
		case isKey && isPart:
			s.parts = append(s.parts, p)
		case !isKey && isOrder:
			all.setOrder(text)
		default:
			return Spec{}, fmt.Errorf("%.40q in the key options %.80q is not -n, -r or "+
				"-kFIELD[.CHAR][,FIELD[.CHAR]][nr], counting from 1", words[0], options)
		}
	}
	if len(s.parts) > MaxParts {
		return Spec{}, fmt.Errorf("the key options have %d -k, and the limit is %d", len(s.parts), MaxParts)
	}
	for i, p := range s.parts {
		if !p.numeric && !p.reverse {
			s.parts[i].numeric, s.parts[i].reverse = all.numeric, all.reverse
		}
	}
	if s.parts == nil {
		s.parts = []part{all}
	}
	return s, nil
}

// partPattern is compiled on first use, so that it costs nothing at start-up.
var partPattern = sync.OnceValue(func() *regexp.Regexp {
	const position = `(\d{1,6})(?:\.(\d{1,6}))?[nr]*`
	return regexp.MustCompile(`^` + position + `(?:,` + position + `)?$`)
})

func parsePart(text string) (part, bool) {
	m := partPattern().FindStringSubmatch(text)
	if m == nil {
		return part{}, false
	}
	number := func(digits string, absent int) int {
		if n, err := strconv.Atoi(digits); err == nil {
			return n
		}
		return absent
	}
	p := part{start: position{number(m[1], 1), number(m[2], 1)}, end: position{number(m[3], 0), number(m[4], 0)}}
	p.setOrder(text)
	return p, p.start.field > 0 && p.start.char > 0
}

func (p *part) setOrder(letters string) {
	p.numeric = p.numeric || strings.Contains(letters, "n")
	p.reverse = p.reverse || strings.Contains(letters, "r")
}

// field returns the bounds of a key's field n.
func (s Spec) field(key []byte, n int) (start, end int, ok bool) {
	for {
		i := bytes.Index(key[start:], s.separator)
		n--
		if i < 0 {
			return start, len(key), n == 0
		} else if n == 0 {
			return start, start + i, true
		}
		start += i + len(s.separator)
	}
}

// cut reports false if the key ends before the part begins.
func (s Spec) cut(key []byte, p part) ([]byte, bool) {
	from, _, ok := s.field(key, p.start.field)
	from += p.start.char - 1
	if !ok || from >= len(key) {
		return nil, false
	}
	to := len(key)
	if p.end.field > 0 {
		if start, end, ok := s.field(key, p.end.field); ok && p.end.char > 0 {
			to = min(start+p.end.char, to)
		} else if ok {
			to = end
		}
	}
	return key[from:max(from, to)], true
}

// signBit is dropped from a hash before it is taken modulo the partitions.
const signBit = 1 << 31

// Hash is the hash that KeyFieldBasedPartitioner gives a key.
func (s Spec) Hash(key []byte) (hash uint32) {
	for _, p := range s.parts {
		text, _ := s.cut(key, p)
		hash = extend(hash, text)
	}
	return hash &^ signBit
}

// Hash is the hash that Hadoop's default partitioner gives a key.
func Hash(key []byte) uint32 { return extend(1, key) &^ signBit }

func extend(hash uint32, text []byte) uint32 {
	for _, b := range text {
		hash = 31*hash + uint32(int8(b)) // Java's bytes are signed
	}
	return hash
}
