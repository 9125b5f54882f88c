package mr

import (
	"bytes"
	"reflect"
	"time"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

func mustBeWellFormed(ok bool) {
	if !ok {
		panic("a record does not have the type that the plan gives it")
	}
}

// decode undoes [places.append], and returns the rest of data. Strings and byte slices share data's memory.
func (all places) decode(v unsafe.Pointer, data []byte, last bool) []byte {
	for i := range all {
		at := &all[i]
		p, isLast := unsafe.Add(v, at.offset), last && i == len(all)-1
		switch {
		case at.unusual:
			data = at.decodeUnusual(p, data, isLast)
		case at.kind == abi.Struct:
			data = at.inner.decode(p, data, isLast)
		case at.kind == abi.List:
			data = at.decodeList(p, data)
		case at.kind == abi.Map:
			data = at.decodeMap(p, data)
		default:
			text, bits, rest, ok := at.kind.Cut(data, isLast)
			mustBeWellFormed(ok)
			at.set(p, text, bits)
			data = rest
		}
	}
	return data
}

// set takes the results of [abi.Kind.Cut].
func (at *place) set(p unsafe.Pointer, text []byte, bits uint64) {
	switch at.kind {
	case abi.String:
		*(*string)(p) = unsafe.String(unsafe.SliceData(text), len(text))
	case abi.Bytes:
		if at.array {
			mustBeWellFormed(len(text) == int(at.size))
			copy(unsafe.Slice((*byte)(p), at.size), text)
		} else {
			*(*[]byte)(p) = text[:len(text):len(text)]
		}
	case abi.Bool, abi.Uint:
		store(p, at.size, bits)
	case abi.Int, abi.Date:
		store(p, at.size, bits^abi.SignBit)
	case abi.Float32:
		*(*float32)(p) = float32(abi.FloatFromBits(bits))
	case abi.Float64:
		*(*float64)(p) = abi.FloatFromBits(bits)
	case abi.Time:
		seconds, nanoseconds := abi.DecodeTime(text)
		*(*time.Time)(p) = time.Unix(seconds, int64(nanoseconds)).UTC()
	case abi.Decimal:
		d, ok := decimal.Decode(text)
		mustBeWellFormed(ok)
		*(*Decimal)(p) = d
	}
}

func (at *place) decodeUnusual(p unsafe.Pointer, data []byte, last bool) []byte {
	rest := data
	if at.descending {
		rest, last = abi.Flip(bytes.Clone(data)), false
	}
	if at.nullable {
		mustBeWellFormed(len(rest) > 0)
		isNull := rest[0] == abi.Null
		rest = rest[1:]
		if isNull {
			at.setNil(p)
			return data[1:]
		}
	}
	if at.pointer {
		target := at.allocate()
		*(*unsafe.Pointer)(p), p = target, target
	}
	rest = at.usual.decode(p, rest, last)
	return data[len(data)-len(rest):]
}

func (at *place) setNil(p unsafe.Pointer) {
	if at.pointer || at.kind == abi.Map {
		*(*unsafe.Pointer)(p) = nil
	} else {
		*(*[]byte)(p) = nil // all slices have one header
	}
}

// allocate returns a new value for a pointer to point to.
func (at *place) allocate() unsafe.Pointer {
	if abi.Bool <= at.kind && at.kind <= abi.Date {
		return unsafe.Pointer(new(uint64)) // without the cost of reflection
	}
	return reflect.New(at.t).UnsafePointer()
}

// hasElement takes the byte that comes before each element of a list or a map, and at its end.
func hasElement(data *[]byte) bool {
	mustBeWellFormed(len(*data) > 0)
	mark := (*data)[0]
	*data = (*data)[1:]
	return mark == abi.Present
}

func (at *place) decodeMap(p unsafe.Pointer, data []byte) []byte {
	m, key, value := reflect.MakeMap(at.t), reflect.New(at.t.Key()), reflect.New(at.t.Elem())
	for hasElement(&data) {
		data = at.inner[1:].decode(value.UnsafePointer(), at.inner[:1].decode(key.UnsafePointer(), data, false), false)
		m.SetMapIndex(key.Elem(), value.Elem())
	}
	*(*unsafe.Pointer)(p) = m.UnsafePointer()
	return data
}

func store(p unsafe.Pointer, size uintptr, bits uint64) {
	switch size {
	case 1:
		*(*uint8)(p) = uint8(bits)
	case 2:
		*(*uint16)(p) = uint16(bits)
	case 4:
		*(*uint32)(p) = uint32(bits)
	default:
		*(*uint64)(p) = bits
	}
}

// changedByShuffle returns the places whose values are not just as they were once they have been
// encoded and decoded. They are then copies that share no memory, in UTC, or in a key's one form.
func (all places) changedByShuffle() places {
	return all.where(func(at *place) bool {
		return at.nullable || at.normal || at.kind == abi.Time || at.kind == abi.Bytes && !at.array
	})
}

func (all places) where(keep func(*place) bool) (kept places) {
	for i := range all {
		if keep(&all[i]) {
			kept = append(kept, all[i])
		}
	}
	return kept
}

// renew replaces the fields of the value at v with what a shuffle would make of them.
func (all places) renew(v unsafe.Pointer) {
	if len(all) > 0 {
		all.decode(v, all.append(make([]byte, 0, 32), v, false), false)
	}
}
