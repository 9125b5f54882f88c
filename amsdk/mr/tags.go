package mr

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// fieldRules say how a struct's fields appear in files. The zero value is for
// records between stages, where tags mean nothing.
type fieldRules struct {
	tag     string // the key of the struct tags that name fields
	writing bool
}

func readingRules(format abi.Format) fieldRules {
	if format == abi.JSONLines {
		return fieldRules{tag: "json"}
	}
	return fieldRules{tag: "csv"}
}

func writingRules(format abi.Format) fieldRules {
	return fieldRules{tag: readingRules(format).tag, writing: true}
}

// child describes f, a field of the struct that parent describes.
func (r fieldRules) child(parent abi.Field, f reflect.StructField) abi.Field {
	parts := bytes.Split([]byte(f.Tag.Get(r.tag)), []byte{','})
	has := func(option string) bool {
		return slices.ContainsFunc(parts[1:], func(part []byte) bool { return string(part) == option })
	}
	m := abi.Member{Name: string(parts[0]), Tagged: len(parts[0]) > 0}
	isStruct := f.Type.Kind() == reflect.Struct
	isInlined := f.Anonymous && isStruct && !m.Tagged
	if r.tag == "json" && !isInlined {
		m.Omit = has("omitzero") || has("omitempty") && !isStruct
		m.Quoted = has("string") && !isStruct && f.Type.Kind() != reflect.Slice
	}

	field := parent
	mayBeLeftOut := has("omitempty") || has("omitzero")
	if has("optional") || mayBeLeftOut && !m.Omit { // Omit says as much already
		field.Optional = true
	}
	if isInlined {
		return field
	}
	if !m.Tagged {
		m.Name = f.Name
	}
	if field.Name != "" {
		field.Name += "."
	}
	field.Name += m.Name
	if r.tag != "" {
		field.Path = append(slices.Clip(field.Path), m)
	}
	return field
}

// refuse says why a type cannot be used in JSON, if package json would treat it
// in a way of its own. The host parses and writes the text, and cannot call a job's methods.
func (r fieldRules) refuse(t reflect.Type, field abi.Field) (advice string) {
	if r.tag != "json" || t.PkgPath() == "encoding/json" && t.Name() == "RawMessage" {
		return ""
	}
	var method string
	omitted := len(field.Path) > 0 && field.Path[len(field.Path)-1].Omit
	switch {
	case r.writing && t.PkgPath() == "encoding/json" && t.Name() == "Number":
		return "it would be written as a string, so use a json.RawMessage"
	case r.writing && implements[interface{ MarshalJSON() ([]byte, error) }](t):
		method = "MarshalJSON"
	case r.writing && implements[interface{ MarshalText() ([]byte, error) }](t):
		method = "MarshalText"
	case r.writing && omitted && implements[interface{ IsZero() bool }](t):
		method = "IsZero"
	case !r.writing && implements[interface{ UnmarshalJSON([]byte) error }](t):
		method = "UnmarshalJSON"
	case !r.writing && implements[interface{ UnmarshalText([]byte) error }](t):
		method = "UnmarshalText"
	default:
		return ""
	}
	return "its method " + method + " would not be called, so use a string or a json.RawMessage, and convert it in a step of the job"
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}
