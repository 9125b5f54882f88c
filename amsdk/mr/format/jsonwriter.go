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

// appendObject writes the current record's fields that lie within object.
func (w *Writer) appendObject(object *member) (err error) {
	w.text = append(w.text, '{')
	first := len(w.text)
	for _, m := range object.children {
		if m.Omit && w.isZero(m) {
			continue
		}
		if len(w.text) > first {
			w.text = append(w.text, ',')
		}
		w.text = append(appendJSONString(w.text, []byte(m.Name)), ':')
		if m.field == noField {
			err = w.appendObject(m)
		} else {
			err = w.appendValue(&w.columns[m.field], m.Quoted)
		}
		if err != nil {
			return err
		}
	}
	w.text = append(w.text, '}')
	return nil
}

func (w *Writer) isZero(m *member) bool {
	if m.field == noField {
		return !slices.ContainsFunc(m.children, func(child *member) bool { return !w.isZero(child) })
	}
	switch c := &w.columns[m.field]; {
	case isFloat(c.Kind):
		return abi.FloatFromBits(c.bits) == 0
	case c.Kind == abi.Int:
		return c.bits == abi.SignBit
	default:
		return c.bits == 0 && len(c.text) == 0
	}
}

func (w *Writer) appendValue(c *column, quoted bool) error {
	start := len(w.text)
	switch f := abi.FloatFromBits(c.bits); {
	case !utf8.Valid(c.text):
		return c.refuse("is not UTF-8, which JSON must be: use strings.ToValidUTF8, or write CSV")
	case isFloat(c.Kind) && (math.IsNaN(f) || math.IsInf(f, 0)):
		return c.refuse("is a number that JSON cannot hold: leave it out, or write CSV")
	case c.Kind == abi.String:
		w.text = appendJSONString(w.text, c.text)
	case c.Kind != abi.Bytes:
		w.text = c.appendTo(w.text)
	case len(c.text) == 0:
		w.text = append(w.text, "null"...)
	default:
		compact := bytes.NewBuffer(w.text)
		if json.Compact(compact, c.text) != nil {
			return c.refuse("is not JSON text, which a []byte must hold in JSON Lines: make it a string")
		}
		w.text = compact.Bytes()
	}
	if quoted {
		w.text = appendJSONString(w.text[:start], bytes.Clone(w.text[start:]))
	}
	return nil
}

func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c >= ' ':
			dst = append(dst, c)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c == '\t':
			dst = append(dst, `\t`...)
		default:
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
	return append(dst, '"')
}
