package keyfield

import (
	"bytes"
	"encoding/binary"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// The first byte of a part's encoding.
const (
	missing = iota
	negative
	zero
	positive
	text
)

// AppendOrder appends bytes that sort as s orders key, so that the shuffle needs
// no comparator. No result is the start of a longer one, so anything may follow.
func (s Spec) AppendOrder(dst, key []byte) []byte {
	for _, p := range s.parts {
		start := len(dst)
		switch field, ok := s.cut(key, p); {
		case !ok:
			dst = append(dst, missing)
		case p.numeric:
			dst = appendNumber(dst, field)
		default:
			dst = abi.AppendEscaped(append(dst, text), field)
		}
		if p.reverse {
			invert(dst[start:])
		}
	}
	return dst
}

// appendNumber encodes the decimal number that field starts with, exactly and
// whatever its length. As in sort -n, a field that starts with none is zero.
func appendNumber(dst, field []byte) []byte {
	field, minus := bytes.CutPrefix(field, []byte("-"))
	whole := digits(field)
	var fraction []byte
	if rest, ok := bytes.CutPrefix(field[len(whole):], []byte(".")); ok {
		fraction = bytes.TrimRight(digits(rest), "0")
	}
	whole = bytes.TrimLeft(whole, "0")
	if len(whole)+len(fraction) == 0 {
		return append(dst, zero)
	}
	sign := len(dst)
	dst = binary.BigEndian.AppendUint32(append(dst, positive), uint32(len(whole)))
	dst = append(append(append(dst, whole...), fraction...), 0)
	if minus {
		invert(dst[sign:])
		dst[sign] = negative
	}
	return dst
}

func digits(text []byte) []byte {
	n := 0
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	return text[:n]
}

func invert(data []byte) {
	for i := range data {
		data[i] = ^data[i]
	}
}
