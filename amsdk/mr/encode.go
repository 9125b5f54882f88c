package mr

import (
	"bytes"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// append encodes the fields of the value that v points to. They are last if no other field can follow them.
func (all places) append(dst []byte, v unsafe.Pointer, last bool) []byte {
	for i := range all {
		at := &all[i]
		p, isLast := unsafe.Add(v, at.offset), last && i == len(all)-1
		if at.unusual {
			dst = at.appendUnusual(dst, p, isLast)
			continue
		}
		switch at.kind {
		case abi.String, abi.Bytes:
			text := unsafe.Slice((*byte)(p), at.size)
			if !at.array {
				s := *(*string)(p) // a slice starts as a string does
				text = unsafe.Slice(unsafe.StringData(s), len(s))
			}
			if isLast {
				dst = append(dst, text...)
			} else {
				dst = abi.AppendEscaped(dst, text)
			}
		case abi.Bool:
			dst = append(dst, *(*byte)(p))
		case abi.Uint:
			dst = binary.BigEndian.AppendUint64(dst, load(p, at.size))
		case abi.Int, abi.Date:
			spare := 64 - 8*at.size
			signExtended := int64(load(p, at.size)<<spare) >> spare
			dst = binary.BigEndian.AppendUint64(dst, uint64(signExtended)^abi.SignBit)
		case abi.Float32:
			dst = at.appendFloat(dst, float64(*(*float32)(p)))
		case abi.Float64:
			dst = at.appendFloat(dst, *(*float64)(p))
		case abi.Time:
			dst = abi.AppendTime(dst, (*time.Time)(p).Unix(), (*time.Time)(p).Nanosecond())
		case abi.Decimal:
			d := *(*Decimal)(p)
			if at.normal {
				d = d.Trim()
			}
			dst = abi.AppendDecimal(dst, d)
		case abi.List:
			dst = at.appendList(dst, p)
		case abi.Map:
			dst = at.appendMap(dst, p)
		case abi.Struct:
			dst = at.inner.append(dst, p, isLast)
		}
	}
	return dst
}

func (at *place) appendUnusual(dst []byte, p unsafe.Pointer, last bool) []byte {
	start := len(dst)
	// A pointer, a slice and a map each start with an address, which is zero for nil.
	if at.nullable && *(*unsafe.Pointer)(p) == nil {
		dst = append(dst, abi.Null)
	} else {
		if at.nullable {
			dst = append(dst, abi.Present)
		}
		if at.pointer {
			p = *(*unsafe.Pointer)(p)
		}
		dst = at.usual.append(dst, p, last && !at.descending)
	}
	if at.descending {
		abi.Flip(dst[start:])
	}
	return dst
}

// appendFloat gives all NaNs one encoding, and both zeros one key, as a Go map does.
func (at *place) appendFloat(dst []byte, f float64) []byte {
	if at.normal || math.IsNaN(f) {
		return binary.BigEndian.AppendUint64(dst, abi.KeyFloatBits(f))
	}
	return binary.BigEndian.AppendUint64(dst, abi.FloatBits(f))
}

func (at *place) appendMap(dst []byte, p unsafe.Pointer) []byte {
	m, key, value := reflect.NewAt(at.t, p).Elem(), reflect.New(at.t.Key()), reflect.New(at.t.Elem())
	var encoded []byte
	entries := make([][]byte, 0, m.Len())
	for entry := m.MapRange(); entry.Next(); {
		key.Elem().SetIterKey(entry)
		value.Elem().SetIterValue(entry)
		start := len(encoded)
		encoded = at.inner[1:].append(at.inner[:1].append(encoded, key.UnsafePointer(), false), value.UnsafePointer(), false)
		entries = append(entries, encoded[start:])
	}
	slices.SortFunc(entries, bytes.Compare)
	for _, entry := range entries {
		dst = append(append(dst, abi.Present), entry...)
	}
	return append(dst, abi.Null)
}

func load(p unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 1:
		return uint64(*(*uint8)(p))
	case 2:
		return uint64(*(*uint16)(p))
	case 4:
		return uint64(*(*uint32)(p))
	}
	return *(*uint64)(p)
}
