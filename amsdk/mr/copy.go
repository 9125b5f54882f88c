package mr

import (
	"bytes"
	"reflect"
	"unsafe"
)

// A copier replaces the slices, maps and pointers in the value at p with copies,
// at any depth. A type without any has a nil copier.
type copier func(p unsafe.Pointer)

// copiers makes deep copies of records, one record at a time.
type copiers struct {
	byType map[reflect.Type]copier
	// copied holds the copy of each pointer met in the current record, so that a cycle ends.
	copied map[any]reflect.Value
}

// withCopy returns a function that passes a copy of each record to take.
func withCopy[T any](take func(T)) func(T) {
	c := &copiers{byType: map[reflect.Type]copier{}}
	detach := c.of(reflect.TypeFor[T]())
	if detach == nil {
		return take
	}
	own := new(T)
	return func(record T) {
		*own, c.copied = record, nil
		detach(unsafe.Pointer(own))
		take(*own)
	}
}

// isShared reports whether values of t never change, and are compared by identity or costly to copy.
// It goes by name so that a job links these packages only if it uses them.
func isShared(t reflect.Type) bool {
	switch t.String() {
	case "error", "reflect.Type", "*time.Location", "*regexp.Regexp":
		return true
	}
	return false
}

func (c *copiers) of(t reflect.Type) copier {
	made, ok := c.byType[t]
	if !ok {
		made = c.build(t)
		c.byType[t] = made
	}
	return made
}

// build leaves the copiers of elements until they are needed, since a type may hold a slice of itself.
func (c *copiers) build(t reflect.Type) copier {
	if isShared(t) {
		return nil
	}
	var replace func(v reflect.Value)
	switch t.Kind() {
	case reflect.Struct:
		return c.ofStruct(t)
	case reflect.Array:
		if c.of(t.Elem()) == nil {
			return nil
		}
		replace = c.elements
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return func(p unsafe.Pointer) { *(*[]byte)(p) = bytes.Clone(*(*[]byte)(p)) }
		}
		replace = c.replaceSlice
	case reflect.Map:
		replace = c.replaceMap
	case reflect.Pointer:
		replace = c.replacePointer
	case reflect.Interface:
		replace = func(v reflect.Value) { v.Set(c.copyOf(v.Elem())) }
	default:
		return nil
	}
	return func(p unsafe.Pointer) {
		if v := reflect.NewAt(t, p).Elem(); t.Kind() == reflect.Array || !v.IsNil() {
			replace(v)
		}
	}
}

func (c *copiers) ofStruct(t reflect.Type) copier {
	var fields []copier
	for i := range t.NumField() {
		f := t.Field(i)
		if detach := c.of(f.Type); detach != nil {
			fields = append(fields, func(p unsafe.Pointer) { detach(unsafe.Add(p, f.Offset)) })
		}
	}
	if fields == nil {
		return nil
	}
	return func(p unsafe.Pointer) {
		for _, detach := range fields {
			detach(p)
		}
	}
}

func (c *copiers) replaceSlice(v reflect.Value) {
	own := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
	reflect.Copy(own, v)
	c.elements(own)
	v.Set(own)
}

func (c *copiers) replaceMap(v reflect.Value) {
	own := reflect.MakeMapWithSize(v.Type(), v.Len())
	for entry := v.MapRange(); entry.Next(); {
		own.SetMapIndex(entry.Key(), c.copyOf(entry.Value()))
	}
	v.Set(own)
}

func (c *copiers) replacePointer(v reflect.Value) {
	own, seen := c.copied[v.Interface()]
	if !seen {
		if c.copied == nil {
			c.copied = map[any]reflect.Value{}
		}
		own = reflect.New(v.Type().Elem())
		c.copied[v.Interface()] = own
		own.Elem().Set(v.Elem())
		if detach := c.of(v.Type().Elem()); detach != nil {
			detach(own.UnsafePointer())
		}
	}
	v.Set(own)
}

// elements runs the copier of each element of an array or a slice.
func (c *copiers) elements(v reflect.Value) {
	if detach := c.of(v.Type().Elem()); detach != nil {
		for i := range v.Len() {
			detach(v.Index(i).Addr().UnsafePointer())
		}
	}
}

func (c *copiers) copyOf(v reflect.Value) reflect.Value {
	own := reflect.New(v.Type())
	own.Elem().Set(v)
	if detach := c.of(v.Type()); detach != nil {
		detach(own.UnsafePointer())
	}
	return own.Elem()
}
