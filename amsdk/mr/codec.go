package mr

import (
	"encoding/binary"
	"math"
	"reflect"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A codec encodes one Go type. Reflection is slow in wasm, so it runs once, to
// flatten the type into scalars that are then reached by their offsets.
type codec struct {
	schema abi.Schema
	places []place // one for each field of the schema
	isKey  bool
	rules  fieldRules
	skips  bool // a tag leaves a field out
}

type place struct{ offset, size uintptr }

type pairCodec struct{ key, value *codec }

// newPairCodec fails the step if either type cannot be encoded.
func newPairCodec[K, V any](s step) pairCodec {
	return pairCodec{newCodec(s, "key", reflect.TypeFor[K]()), newCodec(s, "value", reflect.TypeFor[V]())}
}

// newCodec returns the codec of a type that passes between stages.
func newCodec(s step, role string, t reflect.Type) *codec {
	return newFileCodec(s, role, t, fieldRules{})
}

// newFileCodec returns the codec of a type that is read from files or written to them.
func newFileCodec(s step, role string, t reflect.Type, rules fieldRules) *codec {
	c := &codec{isKey: role == "key", rules: rules}
	if bad := c.flatten(t, abi.Field{}, 0); bad != nil {
		message := "mr." + s.verb + " cannot encode the " + role + " type " + t.String()
		if bad.field != "" {
			message += ", whose field " + bad.field + " has type " + bad.t.String()
		}
		s.fail(message + ": " + bad.advice)
	}
	return c
}

// unfit is a part of a type that cannot be encoded.
type unfit struct {
	field  string
	t      reflect.Type
	advice string
}

// flatten adds the scalars of t, or returns the first part that cannot be encoded.
func (c *codec) flatten(t reflect.Type, field abi.Field, offset uintptr) *unfit {
	if advice := c.rules.refuse(t, field); advice != "" {
		return &unfit{field.Name, t, advice}
	}
	switch kind := t.Kind(); {
	case kind == reflect.String:
		field.Kind = abi.String
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		field.Kind = abi.Bytes
	case kind == reflect.Bool:
		field.Kind = abi.Bool
	case reflect.Int <= kind && kind <= reflect.Int64:
		field.Kind, field.Bits = abi.Int, int(8*t.Size())
	case reflect.Uint <= kind && kind <= reflect.Uintptr:
		field.Kind, field.Bits = abi.Uint, int(8*t.Size())
	case kind == reflect.Float32:
		field.Kind = abi.Float32
	case kind == reflect.Float64:
		field.Kind = abi.Float64
	case kind == reflect.Complex64:
		return c.flatten(reflect.TypeFor[struct{ real, imag float32 }](), field, offset)
	case kind == reflect.Complex128:
		return c.flatten(reflect.TypeFor[struct{ real, imag float64 }](), field, offset)
	case kind == reflect.Struct:
		return c.flattenStruct(t, field, offset)
	default:
		return &unfit{field.Name, t, "use strings, []byte, booleans, numbers and structs of them"}
	}
	c.schema, c.places = append(c.schema, field), append(c.places, place{offset, t.Size()})
	return nil
}

func (c *codec) flattenStruct(t reflect.Type, parent abi.Field, offset uintptr) *unfit {
	for i := range t.NumField() {
		f := t.Field(i)
		if f.Name == "_" {
			continue
		}
		if f.Tag.Get(c.rules.tag) == "-" {
			c.skips = true
		} else if bad := c.flatten(f.Type, c.rules.child(parent, f), offset+f.Offset); bad != nil {
			return bad
		}
	}
	return nil
}

// isScalar reports whether the type is a field of the given kind, outside any struct.
func (c *codec) isScalar(kind abi.Kind) bool {
	return len(c.schema) == 1 && c.schema[0].Kind == kind && c.schema[0].Name == ""
}

func (c *codec) isText() bool { return c.isScalar(abi.String) || c.isScalar(abi.Bytes) }

// isWord reports whether the type is a 64-bit integer.
func (c *codec) isWord() bool {
	return (c.isScalar(abi.Int) || c.isScalar(abi.Uint)) && c.places[0].size == 8
}

// signFlip is what the encoding of a word flips.
func (c *codec) signFlip() uint64 {
	if c.isScalar(abi.Int) {
		return abi.SignBit
	}
	return 0
}

// append encodes the value that v points to.
func (c *codec) append(dst []byte, v unsafe.Pointer) []byte {
	for i, at := range c.places {
		p := unsafe.Add(v, at.offset)
		switch kind := c.schema[i].Kind; kind {
		case abi.String, abi.Bytes:
			s := *(*string)(p) // a slice starts as a string does
			if i == len(c.places)-1 {
				dst = append(dst, s...)
			} else {
				dst = abi.AppendEscaped(dst, unsafe.Slice(unsafe.StringData(s), len(s)))
			}
		case abi.Bool:
			dst = append(dst, *(*byte)(p))
		case abi.Uint:
			dst = binary.BigEndian.AppendUint64(dst, load(p, at.size))
		case abi.Int:
			spare := 64 - 8*at.size
			signExtended := int64(load(p, at.size)<<spare) >> spare
			dst = binary.BigEndian.AppendUint64(dst, uint64(signExtended)^abi.SignBit)
		case abi.Float32:
			dst = c.appendFloat(dst, float64(*(*float32)(p)))
		case abi.Float64:
			dst = c.appendFloat(dst, *(*float64)(p))
		}
	}
	return dst
}

// appendFloat gives both zeros one key, as a Go map does, and all NaNs one encoding.
func (c *codec) appendFloat(dst []byte, f float64) []byte {
	if math.IsNaN(f) {
		f = math.NaN()
	} else if f == 0 && c.isKey {
		f = 0
	}
	return binary.BigEndian.AppendUint64(dst, abi.FloatBits(f))
}

// decode sets the value that v points to. Its strings share data's memory.
func (c *codec) decode(v unsafe.Pointer, data []byte) {
	for i, at := range c.places {
		kind := c.schema[i].Kind
		text, bits, rest, ok := kind.Cut(data, i == len(c.places)-1)
		if !ok {
			panic("a record does not have the type that the plan gives it")
		}
		data = rest
		switch p := unsafe.Add(v, at.offset); kind {
		case abi.String:
			*(*string)(p) = unsafe.String(unsafe.SliceData(text), len(text))
		case abi.Bytes:
			*(*[]byte)(p) = text[:len(text):len(text)]
		case abi.Bool, abi.Uint:
			store(p, at.size, bits)
		case abi.Int:
			store(p, at.size, bits^abi.SignBit)
		case abi.Float32:
			*(*float32)(p) = float32(abi.FloatFromBits(bits))
		case abi.Float64:
			*(*float64)(p) = abi.FloatFromBits(bits)
		}
	}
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
