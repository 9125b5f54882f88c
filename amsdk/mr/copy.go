package mr

import (
	"bytes"
	"reflect"
	"unsafe"
)

// A copier replaces the slices and maps in the value at p with copies, at any
// depth. A type without any has a nil copier.
//
// It leaves pointers alone, since they may lead to something that is meant to
// be shared, such as a table or a time zone.
type copier func(p unsafe.Pointer)

// copiers holds those that have been made, by type.
type copiers map[reflect.Type]copier

// ofRecord is like of, but also follows a pointer that is the record itself or a pair's value.
func (c copiers) ofRecord(t reflect.Type) copier {
	switch {
	case t.Kind() == reflect.Pointer:
		return func(p unsafe.Pointer) {
			if v := reflect.NewAt(t, p).Elem(); !v.IsNil() {
				*(*unsafe.Pointer)(p) = c.copyOf(v.Elem()).Addr().UnsafePointer()
			}
		}
	case t.Kind() == reflect.Struct && t.Implements(reflect.TypeFor[interface{ isPair() }]()):
		return ofStruct(t, c.ofRecord)
	}
	return c.of(t)
}

func (c copiers) of(t reflect.Type) copier {
	made, ok := c[t]
	if !ok {
		made = c.build(t)
		c[t] = made
	}
	return made
}

// build leaves the copiers of elements until they are needed, since a type may hold a slice of itself.
func (c copiers) build(t reflect.Type) copier {
	var replace func(v reflect.Value)
	switch t.Kind() {
	case reflect.Struct:
		return ofStruct(t, c.of)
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

func ofStruct(t reflect.Type, ofField func(reflect.Type) copier) copier {
	var fields []copier
	for i := range t.NumField() {
		f := t.Field(i)
		if detach := ofField(f.Type); detach != nil {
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

func (c copiers) replaceSlice(v reflect.Value) {
	own := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
	reflect.Copy(own, v)
	c.elements(own)
	v.Set(own)
}

func (c copiers) replaceMap(v reflect.Value) {
	own := reflect.MakeMapWithSize(v.Type(), v.Len())
	for entry := v.MapRange(); entry.Next(); {
		own.SetMapIndex(entry.Key(), c.copyOf(entry.Value()))
	}
	v.Set(own)
}

// elements runs the copier of each element of an array or a slice.
func (c copiers) elements(v reflect.Value) {
	if detach := c.of(v.Type().Elem()); detach != nil {
		for i := range v.Len() {
			detach(v.Index(i).Addr().UnsafePointer())
		}
	}
}

func (c copiers) copyOf(v reflect.Value) reflect.Value {
	own := reflect.New(v.Type())
	own.Elem().Set(v)
	if detach := c.of(v.Type()); detach != nil {
		detach(own.UnsafePointer())
	}
	return own.Elem()
}
