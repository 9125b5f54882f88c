package abi

import (
	"bytes"
	"encoding/binary"
	"math"
)

// A Schema lists the fields of a key or a value. They are encoded one after
// another, such that the order of the bytes is the order of the fields' values.
type Schema []Field

// A Field is one scalar of a key or a value.
type Field struct {
	Name string // its path in a struct, such as "From.City"; empty outside one
	Kind Kind
	// Path has the parts of Name, for a field that is read from or written to
	// files. If it is empty, they are what lies between the dots of Name.
	Path     []Member
	Bits     int  // that an integer must fit, as a column or as a sum; zero is 64
	Optional bool // as a column, a file may lack it or leave it empty
}

// A Member is one part of a field's path: the field itself, or a struct around it.
type Member struct {
	Name   string
	Tagged bool // a struct tag gave the name
	Omit   bool // in JSON, it is left out when it is zero, and may be missing
	Quoted bool // in JSON, its value is written inside a string
}

// A Kind says how a field is encoded.
type Kind uint32

// The kinds. Numbers take eight bytes, big-endian.
const (
	String  Kind = iota + 1 // as it is in the last field, and else see [AppendEscaped]
	Bytes                   // as String
	Bool                    // one byte, 0 or 1
	Uint                    // as it is
	Int                     // with [SignBit] flipped
	Float64                 // see [FloatBits]
	Float32                 // as Float64, and printed with a float32's precision
)

// SignBit is flipped in signed integers, so that negative ones sort first.
const SignBit = 1 << 63

// FloatBits returns bits that sort as f does among floats.
func FloatBits(f float64) uint64 {
	bits := math.Float64bits(f)
	if bits&SignBit != 0 {
		return ^bits
	}
	return bits | SignBit
}

// FloatFromBits undoes [FloatBits].
func FloatFromBits(bits uint64) float64 {
	if bits&SignBit == 0 {
		return math.Float64frombits(^bits)
	}
	return math.Float64frombits(bits &^ SignBit)
}

// AppendEscaped adds a string that other fields follow. Each zero byte becomes
// 00 FF and the string ends with 00 01, so it sorts before all that extend it.
func AppendEscaped(dst, s []byte) []byte {
	for {
		before, after, found := bytes.Cut(s, []byte{0})
		dst = append(dst, before...)
		if !found {
			return append(dst, 0, 0x01)
		}
		dst, s = append(dst, 0, 0xFF), after
	}
}

func cutEscaped(data []byte) (s, rest []byte, ok bool) {
	for {
		i := bytes.IndexByte(data, 0)
		switch {
		case i < 0 || i+1 == len(data):
			return nil, nil, false
		case data[i+1] == 0xFF:
			s, data = append(s, data[:i+1]...), data[i+2:]
		case data[i+1] != 0x01:
			return nil, nil, false
		case s == nil:
			return data[:i], data[i+2:], true
		default:
			return append(s, data[:i]...), data[i+2:], true
		}
	}
}

// Cut takes a field of kind k off data. A string comes back as text, which
// shares data's memory unless it held escapes, and anything else as bits.
func (k Kind) Cut(data []byte, last bool) (text []byte, bits uint64, rest []byte, ok bool) {
	switch {
	case k <= Bytes && last:
		return data, 0, nil, true
	case k <= Bytes:
		text, rest, ok = cutEscaped(data)
		return text, 0, rest, ok
	case k == Bool && len(data) >= 1:
		return nil, uint64(data[0]), data[1:], data[0] <= 1
	case len(data) >= 8:
		return nil, binary.BigEndian.Uint64(data), data[8:], true
	}
	return nil, 0, nil, false
}
