package writer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
	records "github.com/bobbin-run/bobbin/amsdk/mr/format"
)

// A node is a field of the records, with the columns that hold it.
type node struct {
	kind     abi.Kind
	nullable bool
	mapKey   bool   // it is never null in the file, even if its type can be
	last     bool   // no field can follow it
	name     string // for messages
	fields   []node
	columns  []*column
	levels   levels // of a value that is there; in a list or a map, of its later entries
}

// levels are Parquet's way to place a value in its record. The definition level counts the optional
// and repeated fields around it that are there, and the repetition level says which list it continues.
type levels struct{ repetition, definition uint8 }

// A place is where a field lies in the schema.
type place struct {
	path   []string // as Parquet has it
	name   string   // as the job has it
	levels levels
	last   bool
	mapKey bool
}

func (p place) child(name string, last bool) place {
	return place{path: append(slices.Clip(p.path), name), name: strings.TrimPrefix(p.name+"."+name, "."), levels: p.levels, last: last}
}

// A schemaBuilder collects a file's schema and its columns, depth first.
type schemaBuilder struct {
	survey   []byte // what is left of it
	elements []format.SchemaElement
	columns  []*column
}

func (b *schemaBuilder) build(o abi.Output) (key, value []node, err error) {
	keyFields, valueFields := o.Key.Nested(), o.Value.Nested()
	count := len(keyFields) + len(valueFields)
	if count == 0 {
		return nil, nil, errors.New("there are no columns, and Parquet needs one")
	}
	b.elements = append(b.elements, format.SchemaElement{Name: "schema", NumChildren: thrift.New(int32(count))})
	taken := map[string]bool{}
	if key, err = b.addMembers(keyFields, place{last: true}, "key", taken); err != nil {
		return nil, nil, err
	}
	value, err = b.addMembers(valueFields, place{last: true}, "value", taken)
	return key, value, err
}

func (b *schemaBuilder) addMembers(members abi.Schema, in place, unnamed string, taken map[string]bool) (nodes []node, err error) {
	for i := range members {
		name := cmp.Or(members[i].Members()[0].Name, unnamed)
		at := in.child(name, in.last && i == len(members)-1)
		if taken[name] {
			return nil, fmt.Errorf("two fields are called %q: give one another name with a tag", at.name)
		}
		taken[name] = true
		n, err := b.add(&members[i], at)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func (b *schemaBuilder) add(f *abi.Field, at place) (n node, err error) {
	if at.levels.definition >= math.MaxUint8-1 {
		return n, fmt.Errorf("the field %.200s is nested too deeply", at.name)
	}
	element := format.SchemaElement{Name: at.path[len(at.path)-1], RepetitionType: thrift.New(format.Required)}
	if f.Nullable && !at.mapKey {
		element.RepetitionType.Set(format.Optional)
		at.levels.definition++
	}
	n = node{kind: f.Kind, nullable: f.Nullable, mapKey: at.mapKey, last: at.last, name: at.name, levels: at.levels}
	firstColumn := len(b.columns)
	switch f.Kind {
	case abi.Struct:
		if len(f.Fields) == 0 {
			return n, fmt.Errorf("the field %s is a struct without members, which Parquet cannot hold: leave it out", at.name)
		}
		element.NumChildren.Set(int32(len(f.Fields)))
		b.elements = append(b.elements, element)
		n.fields, err = b.addMembers(f.Fields, at, "value", map[string]bool{})
	case abi.List, abi.Map:
		n.levels = levels{at.levels.repetition + 1, at.levels.definition + 1}
		at.levels = n.levels
		n.fields, err = b.addEntries(f, element, at)
	default:
		c := &column{field: *f, name: at.name, path: at.path, most: at.levels}
		b.chooseType(c, &element)
		b.elements, b.columns = append(b.elements, element), append(b.columns, c)
	}
	n.columns = b.columns[firstColumn:]
	return n, err
}

// addEntries adds a list or a map in the standard form, which has three levels.
func (b *schemaBuilder) addEntries(f *abi.Field, outer format.SchemaElement, at place) (nodes []node, err error) {
	entry, names := "list", []string{"element"}
	annotate(&outer, &format.ListType{}, deprecated.List)
	if f.Kind == abi.Map {
		entry, names = "key_value", []string{"key", "value"}
		annotate(&outer, &format.MapType{}, deprecated.Map)
	}
	if len(f.Fields) != len(names) {
		return nil, fmt.Errorf("the field %s is a %v of %d types", at.name, f.Kind, len(f.Fields))
	}
	outer.NumChildren.Set(1)
	b.elements = append(b.elements, outer,
		format.SchemaElement{Name: entry, RepetitionType: thrift.New(format.Repeated), NumChildren: thrift.New(int32(len(names)))})
	at.path = append(slices.Clip(at.path), entry)
	for i, name := range names {
		child := at.child(name, false)
		child.mapKey = name == "key"
		n, err := b.add(&f.Fields[i], child)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// annotate gives a type both its present name and the one that older programs know.
func annotate(e *format.SchemaElement, logical format.LogicalTypeValue, converted deprecated.ConvertedType) {
	e.LogicalType.Value = logical
	e.ConvertedType.Set(converted)
}

// chooseType sets how a column is stored, and settles what its field leaves open.
func (b *schemaBuilder) chooseType(c *column, e *format.SchemaElement) {
	f := &c.field
	if records.IsSurveyed(f) {
		b.settle(c)
	}
	switch f.Kind {
	case abi.Bool:
		c.physical, c.width = format.Boolean, 1
	case abi.Float32:
		c.physical, c.width = format.Float, 4
	case abi.Float64:
		c.physical, c.width = format.Double, 8
	case abi.String:
		c.physical = format.ByteArray
		annotate(e, &format.StringType{}, deprecated.UTF8)
	case abi.Bytes:
		c.physical = format.ByteArray
		if f.Length > 0 {
			c.physical, c.width = format.FixedLenByteArray, f.Length
		}
	case abi.Int, abi.Uint:
		chooseInteger(c, e)
	case abi.Date:
		f.Bits, c.physical, c.width = 32, format.Int32, 4
		annotate(e, &format.DateType{}, deprecated.Date)
	case abi.Time:
		chooseTime(c, e)
	case abi.Decimal:
		chooseDecimal(c, e)
	}
	e.Type.Set(c.physical)
	if c.physical == format.FixedLenByteArray {
		e.TypeLength.Set(int32(c.width))
	}
}

// The digits of a second's fraction that Parquet's units of time have.
const millis, micros, nanos = 3, 6, 9

// settle takes the next byte of the survey for c.
func (b *schemaBuilder) settle(c *column) {
	needed := 0
	if len(b.survey) > 0 {
		needed, b.survey = int(b.survey[0]), b.survey[1:]
	}
	c.surveyed = true
	switch f := &c.field; {
	case f.Kind == abi.Decimal:
		f.Precision, f.Scale = decimal.MaxDigits, needed
	case needed == 0:
		f.Precision = micros
	default:
		f.Precision = nanos
	}
}

func chooseInteger(c *column, e *format.SchemaElement) {
	f := &c.field
	f.Bits = cmp.Or(f.Bits, 64)
	c.physical, c.width = format.Int64, 8
	if f.Bits <= 32 {
		c.physical, c.width = format.Int32, 4
	}
	converted := deprecated.Int8
	if f.Kind == abi.Uint {
		converted = deprecated.Uint8
	}
	converted += deprecated.ConvertedType(bits.Len(uint(f.Bits / 16))) // Those of 16, 32 and 64 bits follow it.
	annotate(e, &format.IntType{BitWidth: int8(f.Bits), IsSigned: f.Kind == abi.Int}, converted)
}

func chooseTime(c *column, e *format.SchemaElement) {
	c.physical, c.width = format.Int64, 8
	timestamp := &format.TimestampType{IsAdjustedToUTC: true}
	switch {
	case c.field.Precision <= millis:
		c.unit, timestamp.Unit.Value = timeUnit{"milliseconds", 1e3, 1e6}, &format.MilliSeconds{}
		annotate(e, timestamp, deprecated.TimestampMillis)
	case c.field.Precision <= micros:
		c.unit, timestamp.Unit.Value = timeUnit{"microseconds", 1e6, 1e3}, &format.MicroSeconds{}
		annotate(e, timestamp, deprecated.TimestampMicros)
	default:
		c.unit, timestamp.Unit.Value = timeUnit{"nanoseconds", 1e9, 1}, &format.NanoSeconds{}
		e.LogicalType.Value = timestamp
	}
}

func chooseDecimal(c *column, e *format.SchemaElement) {
	switch digits := c.field.Precision; {
	case digits <= 9:
		c.physical, c.width = format.Int32, 4
	case digits <= 18:
		c.physical, c.width = format.Int64, 8
	default:
		c.physical, c.width = format.FixedLenByteArray, 16
	}
	e.Precision.Set(int32(c.field.Precision))
	e.Scale.Set(int32(c.field.Scale))
	annotate(e, &format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}, deprecated.Decimal)
}
