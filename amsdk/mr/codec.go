package mr

import (
	"reflect"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A codec encodes one Go type. Reflection is slow in wasm, so it runs once, to
// flatten the type into fields that are then reached by their offsets.
type codec struct {
	schema abi.Schema
	places places // one for each field of the schema
}

type places []place

// A place is where a field is in a Go value.
type place struct {
	offset, size uintptr // the size is that of what a pointer points to
	kind         abi.Kind
	// unusual is set for a place that is nullable or descending.
	unusual, nullable, descending bool
	pointer, array                bool
	normal                        bool // see [abi.Slot]
	t                             reflect.Type
	// inner has the members of a struct, the element of a slice, or the key and the value of a map.
	inner places
	// usual has an unusual place as it would be at offset zero, if it could be neither null nor descending.
	usual places
}

// A pairCodec encodes a record. The offsets of both parts are from the start of a row that holds them.
type pairCodec struct{ key, value codec }

// newPairCodec returns the codecs of a pair that is sorted, each for a value that starts at offset zero.
func newPairCodec[K, V any](s step) pairCodec {
	return pairCodec{
		newCodec(s, "key", reflect.TypeFor[K](), fieldRules{isKey: true, sorts: true}),
		newCodec(s, "value", reflect.TypeFor[V](), fieldRules{sorts: true}),
	}
}

// newCodec fails the step if the type cannot be encoded.
func newCodec(s step, role string, t reflect.Type, rules fieldRules) codec {
	c, problem := tryCodec(role, t, rules)
	if problem != "" {
		s.fail("mr." + s.verb + " " + problem)
	}
	return c
}

func tryCodec(role string, t reflect.Type, rules fieldRules) (c codec, problem string) {
	bad := c.add(t, abi.Field{}, position{rules: rules})
	if bad == nil {
		return c, ""
	}
	problem = "cannot encode the " + role + " type " + t.String()
	if bad.field != "" {
		problem += ", whose field " + bad.field + " has type " + bad.t.String()
	}
	return codec{}, problem + ": " + bad.advice
}

// recordCodec is for a row that is a T. It takes anything but a pair as a value without a key.
func recordCodec[T any](rules fieldRules) (c pairCodec, problem string) {
	t := reflect.TypeFor[T]()
	if !isOurs(t, "Pair") {
		c.value, problem = tryCodec("record", t, rules)
		return c, problem
	}
	keyRules := rules
	keyRules.isKey = rules.writing
	c.key, problem = tryCodec("key", t.Field(0).Type, keyRules)
	if problem == "" {
		c.value, problem = tryCodec("value", t.Field(1).Type, rules)
	}
	return c.valueAt(t.Field(1).Offset), problem
}

// valueAt returns the codec of a row that has the value further on by an offset.
func (c pairCodec) valueAt(offset uintptr) pairCodec { return pairCodec{c.key, c.value.at(offset)} }

func (c codec) at(offset uintptr) codec {
	c.places = slices.Clone(c.places)
	for i := range c.places {
		c.places[i].offset += offset
	}
	return c
}

// then returns the codec of c's fields followed by those of more.
func (c codec) then(more codec) codec {
	return codec{slices.Concat(c.schema, more.schema), slices.Concat(c.places, more.places)}
}

// flag returns the codec of one bool.
func flag(name string) codec {
	return codec{abi.Schema{{Name: name, Kind: abi.Bool}}, places{{size: 1, kind: abi.Bool}}}
}

// isText reports whether the type is a string or a slice of bytes, which is its own encoding.
func (c codec) isText() bool { return len(c.schema) == 1 && abi.FormOf(&c.schema[0]) == abi.InText }

// unfit is a part of a type that cannot be encoded.
type unfit struct {
	field  string
	t      reflect.Type
	advice string
}

// A position is where in a type the codec is being built.
type position struct {
	rules  fieldRules
	offset uintptr
	depth  int
	// whole keeps a struct together as one field, where it would otherwise be flattened.
	whole bool
}

// add adds the fields of t, or returns the first part that cannot be encoded.
func (c *codec) add(t reflect.Type, field abi.Field, at position) (bad *unfit) {
	p := place{offset: at.offset, pointer: t.Kind() == reflect.Pointer}
	if p.pointer {
		t = t.Elem()
	}
	field.Kind = kindOf(t)
	if advice := at.refuse(t, field, p.pointer); advice != "" {
		return &unfit{field.Name, t, advice}
	}
	switch t.Kind() {
	case reflect.Complex64:
		t = reflect.TypeFor[struct{ real, imag float32 }]()
	case reflect.Complex128:
		t = reflect.TypeFor[struct{ real, imag float64 }]()
	}
	at.depth++
	var inner codec
	switch field.Kind {
	case abi.Struct:
		if !p.pointer && !at.whole {
			return c.addMembers(t, field, at)
		}
		at.offset, at.whole = 0, false
		bad = inner.addMembers(t, abi.Field{}, at)
	case abi.List, abi.Map:
		bad = inner.addElements(t, field, at)
	case abi.Int, abi.Uint:
		field.Bits, field.Duration = int(8*t.Size()), t == reflect.TypeFor[time.Duration]()
	}
	if bad != nil {
		bad.field = joinNames(field.Name, bad.field)
		return bad
	}
	p.array = t.Kind() == reflect.Array
	if p.array {
		field.Length = t.Len()
	}
	if field.Kind != abi.Decimal && field.Kind != abi.Time {
		field.Precision, field.Scale = 0, 0
	}
	keepsNil := field.Kind == abi.Bytes && !p.array && at.rules.keepsNilBytes(at.depth > 1)
	field.Nullable, field.Fields = p.pointer || keepsNil || field.Kind == abi.List || field.Kind == abi.Map, inner.schema
	p.size, p.kind, p.t, p.inner, p.normal = t.Size(), field.Kind, t, inner.places, at.rules.normalizes(field.Kind)
	p.nullable, p.descending, p.unusual = field.Nullable, field.Descending, field.Nullable || field.Descending
	if p.unusual {
		p.usual = places{p}
		p.usual[0].offset, p.usual[0].unusual = 0, false
	}
	c.schema, c.places = append(c.schema, field), append(c.places, p)
	return nil
}

func (c *codec) addMembers(t reflect.Type, parent abi.Field, at position) *unfit {
	start := at.offset
	for i := range t.NumField() {
		f := t.Field(i)
		if f.Name == "_" || at.rules.tagOf(f) == "-" {
			continue
		}
		field, advice := at.rules.child(parent, f, isOurs(t, "Desc"))
		if advice != "" {
			return &unfit{field.Name, f.Type, advice}
		}
		at.offset = start + f.Offset
		if bad := c.add(f.Type, field, at); bad != nil {
			return bad
		}
	}
	return nil
}

// addElements adds the element of a slice, or the key and the value of a map. Each starts at offset zero.
func (c *codec) addElements(t reflect.Type, parent abi.Field, at position) *unfit {
	at.offset, at.whole = 0, true
	if t.Kind() == reflect.Map {
		if bad := c.add(t.Key(), abi.Field{}, at); bad != nil {
			return bad
		}
		if c.schema.Has(func(f *abi.Field) bool { return f.Nullable }) {
			return &unfit{"", t, "the keys of a map cannot hold pointers"}
		}
	}
	return c.add(t.Elem(), abi.Field{Precision: parent.Precision, Scale: parent.Scale}, at)
}

func joinNames(outer, inner string) string {
	if outer == "" || inner == "" {
		return outer + inner
	}
	return outer + "." + inner
}

// kindOf returns zero for a type that has no encoding.
func kindOf(t reflect.Type) abi.Kind {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Date]():
		return abi.Date
	case kind == reflect.String:
		return abi.String
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return abi.Bytes
	case kind == reflect.Array && t.Elem().Kind() == reflect.Uint8 && 0 < t.Len() && t.Len() <= abi.MaxLength:
		return abi.Bytes
	case kind == reflect.Bool:
		return abi.Bool
	case reflect.Int <= kind && kind <= reflect.Int64:
		return abi.Int
	case reflect.Uint <= kind && kind <= reflect.Uintptr:
		return abi.Uint
	case kind == reflect.Float32:
		return abi.Float32
	case kind == reflect.Float64:
		return abi.Float64
	case kind == reflect.Slice:
		return abi.List
	case kind == reflect.Map:
		return abi.Map
	case kind == reflect.Struct && t.ConvertibleTo(reflect.TypeFor[time.Time]()):
		return abi.Time
	case kind == reflect.Struct && t.ConvertibleTo(reflect.TypeFor[Decimal]()):
		return abi.Decimal
	case kind == reflect.Struct, kind == reflect.Complex64, kind == reflect.Complex128:
		return abi.Struct
	}
	return 0
}

// refuse says why a type cannot be encoded, if it cannot.
func (at position) refuse(t reflect.Type, field abi.Field, behindPointer bool) (advice string) {
	switch kind := field.Kind; {
	case kind == 0:
		return "use strings, booleans, numbers, time.Time, mr.Date and mr.Decimal, and pointers, slices, maps and structs of them"
	case at.depth >= abi.MaxDepth:
		return "it holds itself, or is nested more than 64 deep"
	case behindPointer && (kind == abi.List || kind == abi.Map):
		return "a slice or a map can be nil by itself, so leave out the pointer"
	case kind == abi.Map && at.rules.isKey && at.rules.sorts:
		return "maps have no order, so a key cannot hold one"
	case t.Kind() == reflect.Struct && kind == abi.Struct && isOpaque(t):
		return "only its methods know what its fields mean, so convert it to a string or to a struct of your own"
	case kind == abi.Date, t == reflect.TypeFor[time.Time](), t == reflect.TypeFor[Decimal]():
		return ""
	}
	return at.rules.refuse(t, field)
}

// isOpaque reports whether a struct is like big.Int or netip.Addr. Such a type has exported methods,
// and hides references that a copy would not keep apart or compare as it does.
func isOpaque(t reflect.Type) bool {
	refers := false
	for i := range t.NumField() {
		f := t.Field(i)
		if f.IsExported() {
			return false
		}
		kind := kindOf(f.Type)
		holdsOpaque := f.Type.Kind() == reflect.Struct && kind == abi.Struct && isOpaque(f.Type)
		refers = refers || f.Type.Kind() == reflect.Pointer || kind == abi.List || kind == abi.Map || holdsOpaque
	}
	return refers && reflect.PointerTo(t).NumMethod() > 0
}

// isOurs reports whether t is an instance of one of this package's generic types.
func isOurs(t reflect.Type, name string) bool {
	full := t.Name()
	return t.PkgPath() == reflect.TypeFor[Job]().PkgPath() && len(full) > len(name) && full[:len(name)+1] == name+"["
}
