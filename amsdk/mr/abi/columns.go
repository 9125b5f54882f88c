package abi

import "errors"

// Columns says how a guest exchanges one type of record as columns. An interpreted
// language is slow at encoding field by field, and fast at whole arrays.
type Columns struct {
	Key, Value Schema
	// Compact has the buffers in the form that is cheapest without a library for Arrow.
	Compact bool
	// Normal has equal keys encoded alike, as for a [Slot].
	Normal bool
	// Grouped has each key of a shuffle received once, with the position of its first value.
	Grouped bool
}

// Encode returns l in the form that [ParseColumns] reads.
func (l Columns) Encode() []byte { return encode(l.code) }

// ParseColumns reads and checks a declaration, which may come from anyone.
func ParseColumns(data []byte) (l Columns, _ error) {
	if len(data) > MaxPlanBytes {
		return Columns{}, errors.New("it is larger than 1MiB")
	}
	err := decode(data, l.code)
	return l, err
}

func (l *Columns) code(c *coder) {
	c.flags(&l.Compact, &l.Normal, &l.Grouped)
	c.schema(&l.Key)
	c.schema(&l.Value)
}
