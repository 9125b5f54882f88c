package abi

import "errors"

// Limits of the layouts that one run of a guest declares.
const (
	MaxLayouts = 4096
	MaxRowSize = 64 << 10
)

// A Layout says how a wasm guest keeps one type of record in its memory, as a row. Go's wasm is
// slow at encoding, so such a guest exchanges rows, and the host converts them natively.
//
// A row that the guest sends is followed at once by the data of its slots that are InText or
// Encoded, in order. Rows that it receives form an array, and their data is in a second
// range: first all the texts, and then all that is Encoded, in order.
type Layout struct {
	Size       int // of a row
	Key, Value []Slot
	// NewKey is the offset of a byte that is 1 unless the record had [SameKey], or else [None].
	NewKey int
}

// A Slot is where a row holds a field.
type Slot struct {
	Field  Field
	Form   Form
	Offset int
	Size   int // of a number
	// Normal has equal values encoded alike, as in a key: floats by [KeyFloatBits], and decimals without zeros at their end.
	Normal bool
}

// A Form is how a slot holds its field, which unless it is Encoded is neither Nullable nor Descending.
type Form uint32

// The forms. Numbers are little-endian.
const (
	// Encoded is not in the row. Its data is a 32-bit length, and then the field as it is in a record.
	Encoded Form = iota
	// InPlace is a Bool or a number of 1, 2, 4 or 8 bytes. A Decimal is its unscaled value in 16 bytes, and its scale in 8.
	InPlace
	// InText is an address and a length, of 8 bytes each. The host sets both, and for Bytes
	// a second length after them. It reads only the length.
	InText
)

// DecimalSlotSize is the size of a Decimal that is InPlace.
const DecimalSlotSize = 24

// Encode returns l in the form that [ParseLayout] reads.
func (l Layout) Encode() []byte { return encode(l.code) }

// ParseLayout reads and checks a layout, which may come from anyone.
func ParseLayout(data []byte) (l Layout, _ error) {
	if len(data) > MaxPlanBytes {
		return Layout{}, errors.New("it is larger than 1MiB")
	}
	err := decode(data, l.code)
	if err == nil && (l.Size == 0 || l.NewKey >= l.Size) {
		err = errors.New("its rows are too small")
	}
	return l, err
}

func (l *Layout) code(c *coder) {
	number(c, "a row's size", &l.Size, MaxRowSize)
	c.index("an offset", &l.NewKey, MaxRowSize)
	slot := func(s *Slot) {
		c.field(&s.Field)
		number(c, "a form", &s.Form, InText)
		number(c, "an offset", &s.Offset, MaxRowSize)
		number(c, "a size", &s.Size, MaxRowSize)
		c.flags(&s.Normal)
		if s.Form != Encoded && (!s.fits() || s.Offset+s.Size > l.Size) {
			c.fail("a slot does not fit its field or its row")
		}
	}
	list(c, "a count of slots", &l.Key, MaxFields, slot)
	list(c, "a count of slots", &l.Value, MaxFields, slot)
}

// FormOf returns the form that is fastest for a field.
func FormOf(f *Field) Form {
	switch {
	case f.Nullable || f.Descending || f.Length > 0 || f.Kind == Time || f.Kind.IsNested():
		return Encoded
	case f.Kind.IsText():
		return InText
	}
	return InPlace
}

var slotSizes = [Struct + 1]int{String: 16, Bytes: 24, Bool: 1, Float64: 8, Float32: 4, Date: 4, Decimal: DecimalSlotSize}

func (s *Slot) fits() bool {
	if kind := s.Field.Kind; kind == Int || kind == Uint {
		return s.Form == FormOf(&s.Field) && (s.Size == 1 || s.Size == 2 || s.Size == 4 || s.Size == 8)
	}
	return s.Form == FormOf(&s.Field) && s.Size == slotSizes[s.Field.Kind]
}
