package format

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// appendObject writes those of the columns that lie within m.
func (m *member) appendObject(dst []byte, columns []column) (_ []byte, err error) {
	dst = append(dst, '{')
	first := len(dst)
	for _, child := range m.children {
		if child.Omit && child.isZero(columns) {
			continue
		}
		if len(dst) > first {
			dst = append(dst, ',')
		}
		dst = append(dst, child.label...)
		if child.field == noField {
			dst, err = child.appendObject(dst, columns)
		} else {
			dst, err = columns[child.field].appendJSON(dst, child.Quoted)
		}
		if err != nil {
			return dst, err
		}
	}
	return append(dst, '}'), nil
}

func (m *member) isZero(columns []column) bool {
	if m.field == noField {
		return !slices.ContainsFunc(m.children, func(child *member) bool { return !child.isZero(columns) })
	}
	return columns[m.field].isZero()
}

// appendJSON writes the column's value, within a string if it is to be quoted.
func (c *column) appendJSON(dst []byte, quoted bool) ([]byte, error) {
	start := len(dst)
	switch f := abi.FloatFromBits(c.bits); {
	case c.null:
		return append(dst, "null"...), nil
	case c.Kind == abi.Struct:
		return c.object.appendObject(dst, c.parts)
	case c.Kind.IsNested():
		return c.appendItems(dst)
	case isMoment(c.Kind) || c.Length > 0:
		return append(c.appendTo(append(dst, '"'), &c.Field), '"'), nil
	case isFloat(c.Kind) && (math.IsNaN(f) || math.IsInf(f, 0)):
		return dst, c.refuse("is a number that JSON cannot hold: leave it out, or write CSV")
	case !c.Kind.IsText():
		dst = c.appendTo(dst, &c.Field)
	case !utf8.Valid(c.text):
		return dst, c.refuse(notUTF8)
	case c.Kind == abi.String:
		dst = appendJSONString(dst, c.text)
	case len(c.text) == 0:
		dst = append(dst, "null"...)
	default:
		compact := bytes.NewBuffer(dst)
		if json.Compact(compact, c.text) != nil {
			return dst, c.refuse("is not JSON text, which a []byte must hold in JSON Lines: make it a string")
		}
		dst = compact.Bytes()
	}
	if quoted {
		dst = appendJSONString(dst[:start], bytes.Clone(dst[start:]))
	}
	return dst, nil
}

const notUTF8 = "is not UTF-8, which JSON must be: use strings.ToValidUTF8, or write CSV"

// appendItems writes a List or a Map, whose encoding has been checked for its lengths.
func (c *column) appendItems(dst []byte) (_ []byte, err error) {
	hasKeys, brackets := len(c.parts) == 2, "[]"
	if hasKeys {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for data, first := c.text, len(dst); data[0] == abi.Present; {
		var ok bool
		if data, ok = decodeColumns(c.parts, data[1:]); !ok {
			return dst, errNotAsPlanned
		}
		if len(dst) > first {
			dst = append(dst, ',')
		}
		if key := &c.parts[0]; hasKeys {
			name := key.text
			if !key.isText() {
				name = key.appendTo(make([]byte, 0, 64), &key.Field)
			} else if !utf8.Valid(name) {
				return dst, key.refuse(notUTF8)
			}
			dst = append(appendJSONString(dst, name), ':')
		}
		if dst, err = c.parts[len(c.parts)-1].appendJSON(dst, false); err != nil {
			return dst, err
		}
	}
	return append(dst, brackets[1]), nil
}

func appendJSONString(dst, text []byte) []byte {
	for dst = append(dst, '"'); ; text = text[1:] {
		n := unescapedLength(text)
		dst, text = append(dst, text[:n]...), text[n:]
		if len(text) == 0 {
			return append(dst, '"')
		}
		switch c := text[0]; c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, `\n`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
}
