package format

import (
	"encoding/binary"
	"math/bits"
)

// These functions search text a word of eight bytes at a time. They beat [bytes.IndexByte]
// where the matches are only a few bytes apart, or where several bytes are sought at once.

const (
	lowBits  = 0x0101010101010101 // of each byte in a word
	highBits = 0x8080808080808080
)

// zeroBytes has the high bit set of each byte that is zero in word, and no other.
func zeroBytes(word uint64) uint64 { return ^((word&^highBits + ^uint64(highBits)) | word) & highBits }

// matches has bit i set if text[i] is the byte that pattern repeats, for i up to 7.
func matches(text []byte, pattern uint64) uint64 {
	const gather = 0x0002040810204081 // multiplying by it moves the eight high bits to the top byte
	return zeroBytes(binary.LittleEndian.Uint64(text)^pattern) * gather >> 56
}

// appendIndexes adds the index of each c in text[at:end]. It may stop once dst is longer than limit.
func appendIndexes(dst []int, text []byte, at, end int, c byte, limit int) []int {
	const blockSize = 64
	pattern := lowBits * uint64(c)
	// A block may reach past the end of text, into the rest of its buffer.
	for ; end-at > 2 && at+blockSize <= cap(text) && len(dst) <= limit; at += blockSize {
		b := (*[blockSize]byte)(text[at : at+blockSize])
		found := matches(b[0:], pattern) | matches(b[8:], pattern)<<8 | matches(b[16:], pattern)<<16 | matches(b[24:], pattern)<<24 |
			matches(b[32:], pattern)<<32 | matches(b[40:], pattern)<<40 | matches(b[48:], pattern)<<48 | matches(b[56:], pattern)<<56
		for found &= 1<<uint(end-at) - 1; found != 0; found &= found - 1 {
			dst = append(dst, at+bits.TrailingZeros64(found))
		}
	}
	for ; at < end && len(dst) <= limit; at++ {
		if text[at] == c {
			dst = append(dst, at)
		}
	}
	return dst
}

// unescapedLength is the length of the start of text that JSON has as it is within a
// string. That ends at a quotation mark, a backslash or a control character.
func unescapedLength(text []byte) (n int) {
	for ; n+8 <= len(text); n += 8 {
		word := binary.LittleEndian.Uint64(text[n:])
		if found := zeroBytes(word^'"'*lowBits) | zeroBytes(word^'\\'*lowBits) | zeroBytes(word&^(0x1F*lowBits)); found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}
