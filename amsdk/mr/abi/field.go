package abi

import (
	"slices"
	"strings"
)

// A Schema lists the fields of a key or a value. They are encoded one after
// another, such that the order of the bytes is the order of the fields' values.
//
// The members of a struct that cannot be null are fields of the schema that it is
// in, and their paths show the nesting. [Schema.Nested] has the other form.
type Schema []Field

// A Field is one part of a key or a value.
type Field struct {
	Name string // its path in a struct, such as "From.City"; empty outside one
	Kind Kind
	// Path has the parts of Name, for a field that is read from or written to
	// files. If it is empty, they are what lies between the dots of Name.
	Path     []Member
	Bits     int  // that an integer must fit, as a column or as a sum; zero is 64
	Optional bool // as a column, a file may lack it or leave it empty

	// Nullable has [Null] in place of the field's encoding, or [Present] before it.
	Nullable bool
	// Descending has every bit of the encoding flipped, which is never that of a last field.
	Descending bool
	Duration   bool // an Int counts nanoseconds
	Length     int  // that Bytes must have, unless it is zero
	// Precision and Scale are the digits of a Decimal column, in all and after the point. For a Time,
	// Precision is the digits of its fraction of a second. It is zero if the job leaves that open.
	Precision, Scale int
	// Fields has the element of a List, the key and the value of a Map, or the members of a Struct.
	Fields Schema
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
	String  Kind = iota + 1 // as it is if no other field can follow, and else see [AppendEscaped]
	Bytes                   // as String
	Bool                    // one byte, 0 or 1
	Uint                    // as it is
	Int                     // with [SignBit] flipped
	Float64                 // see [FloatBits]
	Float32                 // as Float64, and printed with a float32's precision
	Date                    // days since 1970, as an Int that fits 32 bits
	Time                    // see [AppendTime]
	Decimal                 // see [AppendDecimal]
	List                    // each element after [Present], and then [Null]
	Map                     // as a List of keys with their values, in ascending order of the keys' bytes
	Struct                  // its members
)

func (k Kind) String() string {
	return [...]string{
		"", "string", "bytes", "bool", "uint", "int", "float", "float", "date", "time", "decimal", "list", "map", "struct",
	}[k]
}

// The bytes that say whether a value follows. So null sorts first, and a list before all that extend it.
const (
	Null    = 0
	Present = 1
)

// IsText reports whether k is String or Bytes.
func (k Kind) IsText() bool { return k == String || k == Bytes }

// IsFloat reports whether k is Float64 or Float32.
func (k Kind) IsFloat() bool { return k == Float64 || k == Float32 }

// IsNested reports whether a field of kind k has Fields.
func (k Kind) IsNested() bool { return k >= List }

// Members returns the parts of f's path.
func (f *Field) Members() []Member {
	if len(f.Path) > 0 {
		return f.Path
	}
	var path []Member
	for name := range strings.SplitSeq(f.Name, ".") {
		path = append(path, Member{Name: name})
	}
	return path
}

// Nested returns a schema with the same encoding, in which every struct is a field
// of kind Struct, and so every path has one member.
func (s Schema) Nested() (nested Schema) {
	for len(s) > 0 {
		f, path := s[0], s[0].Members()
		if len(path) == 1 {
			s = s[1:]
		} else {
			f = Field{Name: path[0].Name, Kind: Struct, Path: path[:1:1]}
			for ; len(s) > 0 && len(s[0].Members()) > 1 && s[0].Members()[0] == path[0]; s = s[1:] {
				member := s[0]
				member.Name, member.Path = strings.TrimPrefix(member.Name, f.Name+"."), member.Members()[1:]
				f.Fields = append(f.Fields, member)
			}
		}
		if f.Kind == Struct {
			f.Fields = f.Fields.Nested()
		} else {
			f.Fields = slices.Clone(f.Fields)
			for i := range f.Fields {
				f.Fields[i] = f.Fields[i : i+1].Nested()[0]
			}
		}
		nested = append(nested, f)
	}
	return nested
}

// EncodesAs reports whether the same bytes stand for the same values in both schemas.
func (s Schema) EncodesAs(other Schema) bool {
	return slices.EqualFunc(s, other, func(a, b Field) bool {
		return a.Kind == b.Kind && a.Nullable == b.Nullable && a.Descending == b.Descending && a.Fields.EncodesAs(b.Fields)
	})
}

// Has reports whether is holds for a field of s, at any depth.
func (s Schema) Has(is func(*Field) bool) bool {
	for i := range s {
		if is(&s[i]) || s[i].Fields.Has(is) {
			return true
		}
	}
	return false
}
