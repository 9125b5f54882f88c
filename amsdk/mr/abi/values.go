package abi

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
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

// TimeSize is the length of an encoded Time.
const TimeSize = 12

// AppendTime adds an instant: its seconds since 1970 as an Int, and its nanoseconds in four big-endian bytes.
func AppendTime(dst []byte, seconds int64, nanoseconds int) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, uint64(seconds)^SignBit), uint32(nanoseconds))
}

// DecodeTime undoes [AppendTime].
func DecodeTime(data []byte) (seconds int64, nanoseconds int) {
	return int64(binary.BigEndian.Uint64(data) ^ SignBit), int(binary.BigEndian.Uint32(data[8:]))
}

// AppendDecimal adds a number as [decimal.Decimal.Encode] writes it.
func AppendDecimal(dst []byte, d decimal.Decimal) []byte {
	start := len(dst)
	dst = slices.Grow(dst, decimal.EncodedSize)[:start+decimal.EncodedSize]
	d.Encode(dst[start:])
	return dst
}

var sizes = [Struct + 1]int{Bool: 1, Uint: 8, Int: 8, Float64: 8, Float32: 8, Date: 8, Time: TimeSize, Decimal: decimal.EncodedSize}

// Size is the length of every encoding of kind k, or zero if they differ.
func (k Kind) Size() int { return sizes[k] }

// Cut takes a value of a kind that is not nested off data. A string comes back as text,
// which shares data's memory unless it held escapes. A Time or a Decimal comes back
// as its encoding, also in text, and anything else as bits.
func (k Kind) Cut(data []byte, last bool) (text []byte, bits uint64, rest []byte, ok bool) {
	switch size := k.Size(); {
	case k <= Bytes && last:
		return data, 0, nil, true
	case k <= Bytes:
		text, rest, ok = cutEscaped(data)
		return text, 0, rest, ok
	case size == 0 || len(data) < size:
		return nil, 0, nil, false
	case size == 8:
		return nil, binary.BigEndian.Uint64(data), data[8:], true
	case size == 1:
		return nil, uint64(data[0]), data[1:], data[0] <= 1
	default:
		return data[:size], 0, data[size:], true
	}
}

// Skip returns what follows an encoding of f at the start of data, and reports false if there is none.
// A field is last if no other can follow it: it ends its key or value, and is in no List or Map.
func (f *Field) Skip(data []byte, last bool) (rest []byte, ok bool) {
	if f.Descending {
		ascending, flipped := *f, Flip(bytes.Clone(data))
		ascending.Descending = false
		rest, ok = ascending.Skip(flipped, false)
		return data[len(data)-len(rest):], ok
	}
	if f.Nullable {
		if len(data) == 0 || data[0] > Present {
			return nil, false
		}
		if data[0] == Null {
			return data[1:], true
		}
		data = data[1:]
	}
	switch f.Kind {
	case Struct:
		return f.Fields.Skip(data, last)
	case List, Map:
		for ok = true; ok && len(data) > 0 && data[0] == Present; {
			data, ok = f.Fields.Skip(data[1:], false)
		}
		if !ok || len(data) == 0 || data[0] != Null {
			return nil, false
		}
		return data[1:], true
	}
	_, _, rest, ok = f.Kind.Cut(data, last)
	return rest, ok
}

// Skip is [Field.Skip] for all of s.
func (s Schema) Skip(data []byte, last bool) (rest []byte, ok bool) {
	ok = true
	for i := 0; ok && i < len(s); i++ {
		data, ok = s[i].Skip(data, last && i == len(s)-1)
	}
	return data, ok
}

// Flip flips every bit of data, and returns it.
func Flip(data []byte) []byte {
	for i := range data {
		data[i] = ^data[i]
	}
	return data
}

// AppendZero adds Go's zero value of f's type, which is null if f can be. It is for a field that is not Descending.
func (f *Field) AppendZero(dst []byte, last bool) []byte {
	const yearOne = -62135596800 // in seconds since 1970
	switch kind := f.Kind; {
	case f.Nullable, kind == Bool, kind == List, kind == Map:
		return append(dst, 0)
	case kind == Struct:
		for i := range f.Fields {
			dst = f.Fields[i].AppendZero(dst, last && i == len(f.Fields)-1)
		}
		return dst
	case kind.IsText() && last:
		return append(dst, make([]byte, f.Length)...)
	case kind.IsText():
		return AppendEscaped(dst, make([]byte, f.Length))
	case kind == Time:
		return AppendTime(dst, yearOne, 0)
	case kind == Decimal:
		return AppendDecimal(dst, decimal.Decimal{})
	case kind == Uint:
		return binary.BigEndian.AppendUint64(dst, 0)
	}
	return binary.BigEndian.AppendUint64(dst, SignBit) // the zero of an Int and of a float
}
