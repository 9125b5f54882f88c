// Package rows converts between batches of records and the structs of a wasm guest, as an
// [abi.Layout] describes them. Natively that takes a few nanoseconds for a field, and in
// Go's wasm about ten times as long. It believes nothing that the guest says.
package rows

import (
	"errors"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

var errMalformed = errors.New("its rows do not have the types in its plan")

// A Layout is an [abi.Layout], prepared for converting.
type Layout struct {
	abi.Layout
	key, value []slot
	texts      []int // the offsets of the slots that are InText
	fixed      int   // the most that a record takes, without the data outside its row
}

type slot struct {
	op           op
	offset, size int
	normal, last bool
	field        *abi.Field
}

// An op is a slot's form and kind in one.
type op uint8

const (
	encoded op = iota
	text
	signed64
	signed
	unsigned
	boolean
	float64s
	float32s
	decimals
)

// Parse reads a guest's layout.
func Parse(data []byte) (*Layout, error) {
	parsed, err := abi.ParseLayout(data)
	if err != nil {
		return nil, fmt.Errorf("it declared a layout that is not valid: %w", err)
	}
	return New(parsed), nil
}

// New prepares a valid layout.
func New(layout abi.Layout) *Layout {
	l := &Layout{Layout: layout, fixed: abi.HeaderSize}
	l.key, l.value = l.prepare(layout.Key), l.prepare(layout.Value)
	return l
}

func (l *Layout) prepare(slots []abi.Slot) (prepared []slot) {
	for i := range slots {
		s := &slots[i]
		prepared = append(prepared, slot{opOf(s), s.Offset, s.Size, s.Normal, i == len(slots)-1, &s.Field})
		l.fixed += max(s.Field.Kind.Size(), 2)
		if s.Form == abi.InText {
			l.texts = append(l.texts, s.Offset)
		}
	}
	return prepared
}

func opOf(s *abi.Slot) op {
	switch kind := s.Field.Kind; {
	case s.Form == abi.Encoded:
		return encoded
	case s.Form == abi.InText:
		return text
	case kind == abi.Int && s.Size == 8:
		return signed64
	}
	return [...]op{
		abi.Int: signed, abi.Date: signed, abi.Uint: unsigned, abi.Bool: boolean,
		abi.Float64: float64s, abi.Float32: float32s, abi.Decimal: decimals,
	}[s.Field.Kind]
}
