package format

import (
	"bytes"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A column is a field of the output at any depth, with its value in the current record.
type column struct {
	abi.Field
	what      string // such as "value's field From.City", for messages
	last      bool   // of its key or value
	mayBeNull bool   // it or a struct around it is Nullable. Bytes are written as if they were not
	parts     []column
	object    *member // of a Struct, for JSON

	null   bool
	scalar // for a List or a Map, text has the encoding of its elements
}

// newColumns returns the columns for the fields of a key or a value, or for the parts of a nested
// field. In messages, joint comes between the parent and their names.
func newColumns(fields abi.Schema, parent *column, joint string) (_ []column, err error) {
	columns := make([]column, len(fields))
	for i, field := range fields {
		c := &columns[i]
		c.Field, c.what, c.mayBeNull = field, parent.what, field.Nullable && field.Kind != abi.Bytes || parent.mayBeNull
		c.last = parent.last && i == len(fields)-1 && field.Kind != abi.List && field.Kind != abi.Map
		partsJoint := joint
		if c.Name != "" {
			c.what, partsJoint = c.what+joint+c.Name, "."
		}
		if c.Kind == abi.Struct {
			if c.object, err = newMembers(c.Fields); err != nil {
				return nil, err
			}
		}
		if c.parts, err = newColumns(jsonParts(&c.Field), c, partsJoint); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// decodeColumns takes the columns' values off data, and reports false if they are not there.
func decodeColumns(columns []column, data []byte) (rest []byte, ok bool) {
	for i := range columns {
		c := &columns[i]
		c.null = false
		if c.Nullable {
			if len(data) == 0 || data[0] > abi.Present {
				return nil, false
			}
			isNull := data[0] == abi.Null
			data = data[1:]
			if isNull {
				c.setNull()
				continue
			}
		}
		switch c.Kind {
		case abi.Struct:
			data, ok = decodeColumns(c.parts, data)
		case abi.List, abi.Map:
			present := abi.Field{Kind: c.Kind, Fields: c.Fields}
			rest, ok = present.Skip(data, false)
			c.text, data = data[:len(data)-len(rest)], rest
		default:
			c.scalar, data, ok = cutScalar(c.Kind, data, c.last)
		}
		if !ok {
			return nil, false
		}
	}
	return data, true
}

func (c *column) setNull() {
	c.null, c.scalar = true, scalar{}
	for i := range c.parts {
		c.parts[i].setNull()
	}
}

// isText reports whether the column's bytes are written as they are, and so may be any.
func (c *column) isText() bool { return c.Kind.IsText() && c.Length == 0 }

// isZero reports whether the value is the one that a reader takes for a member that is missing.
func (c *column) isZero() bool {
	switch {
	case c.Nullable && (c.Kind != abi.Bytes || c.Length > 0):
		return c.null
	case c.Kind == abi.Struct:
		return c.object.isZero(c.parts)
	case isFloat(c.Kind):
		return abi.FloatFromBits(c.bits) == 0
	case c.Kind == abi.Int || c.Kind == abi.Date:
		return c.bits == abi.SignBit
	case c.isText() || c.Kind == abi.Uint || c.Kind == abi.Bool:
		return c.bits == 0 && len(c.text) == 0
	}
	return bytes.Equal(c.text, c.AppendZero(make([]byte, 0, 32), true))
}

// refuse returns the error for a value that the format cannot hold.
func (c *column) refuse(problem string) error {
	return RecordError{fmt.Errorf("the %s %s %s", c.what, quote(c.appendTo(nil, &c.Field)), problem)}
}
