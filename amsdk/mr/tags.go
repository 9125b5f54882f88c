package mr

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// fieldRules say how a type is encoded. The zero value is for a value that passes between stages unsorted.
type fieldRules struct {
	tag     string // for files, the key of the struct tags that name fields
	writing bool   // files
	isKey   bool
	sorts   bool // the order of the encoding matters
}

func readingRules(format abi.Format) fieldRules {
	switch format {
	case abi.JSONLines:
		return fieldRules{tag: "json"}
	case abi.Parquet:
		return fieldRules{tag: "parquet"}
	}
	return fieldRules{tag: "csv"}
}

func writingRules(format abi.Format) fieldRules {
	return fieldRules{tag: readingRules(format).tag, writing: true}
}

// normalizes reports whether equal values of a kind get one encoding. In a file, a decimal keeps its scale.
func (r fieldRules) normalizes(kind abi.Kind) bool {
	return r.isKey && (kind.IsFloat() || kind == abi.Decimal && r.tag == "")
}

// keepsNilBytes reports whether a nil []byte is null, as Parquet has it. Elsewhere it is the same as an empty one.
func (r fieldRules) keepsNilBytes(isMember bool) bool {
	return r.tag == "parquet" || r.tag == "" && !r.isKey && isMember
}

// tagOf returns the tag that says how f appears in files: that of their format, or else the tag "column", which is for all formats.
func (r fieldRules) tagOf(f reflect.StructField) string {
	if r.tag == "" {
		return ""
	}
	return cmp.Or(f.Tag.Get(r.tag), f.Tag.Get("column"))
}

// child describes f, a field of the struct that parent describes. An unnamed field adds nothing to the path.
func (r fieldRules) child(parent abi.Field, f reflect.StructField, unnamed bool) (field abi.Field, advice string) {
	name, list, _ := strings.Cut(r.tagOf(f), ",")
	options := strings.Split(list, ",")
	has := func(option string) bool { return slices.Contains(options, option) }
	m := abi.Member{Name: cmp.Or(name, f.Name), Tagged: name != ""}
	isStruct := kindOf(f.Type) == abi.Struct
	isInlined := unnamed || f.Anonymous && isStruct && !m.Tagged
	if r.tag == "json" && !isInlined {
		m.Omit = has("omitzero") || has("omitempty") && f.Type.Kind() != reflect.Struct
		m.Quoted = has("string") && !isStruct && f.Type.Kind() != reflect.Slice && f.Type.Kind() != reflect.Map
	}

	field = parent
	mayBeLeftOut := has("omitempty") || has("omitzero")
	if has("optional") || mayBeLeftOut && !m.Omit { // Omit says as much already
		field.Optional = true
	}
	if !isInlined {
		field.Name = joinNames(field.Name, m.Name)
		if r.tag != "" {
			field.Path = append(slices.Clip(field.Path), m)
		}
	}
	switch order := f.Tag.Get("mr"); {
	case order != "" && order != "desc":
		return field, `its tag mr can only be "desc"`
	case order != "" && r.sorts:
		field.Descending = !field.Descending
	}
	if r.tag == "parquet" {
		advice = setDigits(&field, f.Type, options)
	}
	return field, advice
}

// setDigits takes the options that fix the type of a Parquet column.
func setDigits(field *abi.Field, t reflect.Type, options []string) (advice string) {
	for range abi.MaxDepth {
		if t.Kind() == reflect.Pointer || kindOf(t) == abi.List || kindOf(t) == abi.Map {
			t = t.Elem()
		}
	}
	for _, option := range options {
		name, text, _ := strings.Cut(option, "=")
		n, err := strconv.Atoi(text)
		switch unit := slices.Index([]string{"millis", "micros", "nanos"}, option); {
		case unit >= 0 && kindOf(t) != abi.Time:
			return "the option " + option + " is for a time.Time"
		case unit >= 0:
			field.Precision = 3 * (1 + unit)
		case name != "scale" && name != "precision":
		case kindOf(t) != abi.Decimal || err != nil || n < 0 || n > decimal.MaxDigits:
			return "the option " + name + " is for an mr.Decimal, and takes a number up to 38"
		case name == "scale":
			field.Precision, field.Scale = cmp.Or(field.Precision, decimal.MaxDigits), n
		default:
			field.Precision = n
		}
	}
	if field.Scale > field.Precision {
		return "its scale is above its precision"
	}
	return ""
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
