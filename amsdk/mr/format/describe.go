package format

import (
	"bytes"
	"strconv"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Describe renders an encoded key for a message, as far as it is well formed.
func Describe(schema abi.Schema, data []byte) string {
	d := description{data: data}
	if len(schema) == 1 {
		d.field(&schema[0], true)
	} else {
		d.fields(schema, true)
	}
	return string(d.text)
}

// describedBytes is the length of a description past which lists and maps are cut short.
const describedBytes = 1000

// A description is the text of the values that have been taken off some data.
type description struct {
	text, data []byte
	stopped    bool // the rest is malformed, or too long to show
}

func (d *description) add(text string) { d.text = append(d.text, text...) }

func (d *description) stop() {
	d.add("...")
	d.stopped = true
}

// take moves past the next byte if it is b, and reports whether it was.
func (d *description) take(b byte) (found bool) {
	d.data, found = bytes.CutPrefix(d.data, []byte{b})
	return found
}

func (d *description) fields(schema abi.Schema, last bool) {
	d.add("{")
	for i := 0; i < len(schema) && !d.stopped; i++ {
		if i > 0 {
			d.add(", ")
		}
		d.field(&schema[i], last && i == len(schema)-1)
	}
	d.add("}")
}

func (d *description) field(f *abi.Field, last bool) {
	if f.Descending {
		ascending, data := *f, d.data
		ascending.Descending, d.data = false, abi.Flip(bytes.Clone(data))
		d.field(&ascending, false)
		d.data = data[len(data)-len(d.data):]
		return
	}
	switch {
	case f.Nullable && d.take(abi.Null):
		d.add("null")
	case f.Nullable && !d.take(abi.Present):
		d.stop()
	case f.Kind == abi.Struct:
		d.fields(f.Fields, last)
	case f.Kind == abi.List:
		d.elements(f.Fields, "[", "]")
	case f.Kind == abi.Map:
		d.elements(f.Fields, "{", "}")
	default:
		d.scalar(f, last)
	}
}

func (d *description) elements(parts abi.Schema, opening, closing string) {
	d.add(opening)
	for first := true; !d.stopped && !d.take(abi.Null); first = false {
		if !first {
			d.add(", ")
		}
		if len(d.text) > describedBytes || !d.take(abi.Present) {
			d.stop()
		}
		for i := 0; i < len(parts) && !d.stopped; i++ {
			if i > 0 {
				d.add(": ")
			}
			d.field(&parts[i], false)
		}
	}
	d.add(closing)
}

func (d *description) scalar(f *abi.Field, last bool) {
	s, rest, ok := cutScalar(f.Kind, d.data, last)
	switch {
	case !ok:
		d.stop()
		return
	case f.Kind.IsText() && f.Length == 0:
		d.add(quote(s.text))
	default:
		d.text = s.appendTo(d.text, f)
	}
	d.data = rest
}

func quote(text []byte) string {
	const shown = 80
	if len(text) > shown {
		return strconv.Quote(string(text[:shown])) + "..."
	}
	return strconv.Quote(string(text))
}
