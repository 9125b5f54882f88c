package parquet

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/internal/decode"
)

// A filter has the conditions on one column.
type filter struct {
	conditions  []*abi.Condition
	bare        cells   // values, encoded as those of a condition are
	verdicts    []uint8 // 1 for each value that meets all conditions, and 0 for the others
	hasVerdicts bool    // for all of a dictionary
}

func (f *filter) all(holds func(*abi.Condition) bool) bool {
	return !slices.ContainsFunc(f.conditions, func(c *abi.Condition) bool { return !holds(c) })
}

// passesNull reports whether a null in the file meets the conditions. A field that is only Optional reads it as zero.
func (f *filter) passesNull(field *abi.Field) bool {
	if field.Optional && !field.Nullable {
		zero := field.AppendZero(nil, true)
		return f.all(func(c *abi.Condition) bool { return c.Holds(field.Kind, zero) })
	}
	return f.all(func(c *abi.Condition) bool { return c.Test == abi.IsNull })
}

// judge sets the verdicts for null and for picks. A value that the field cannot hold passes, and so gets its message.
func (f *filter) judge(t *typed, picks []int32, field *abi.Field) {
	f.verdicts = decode.Resized(f.verdicts, t.count+1)
	f.bare.encode(t, picks, &abi.Field{Kind: field.Kind}, true)
	for _, i := range picks {
		f.verdicts[i] = 1
	}
	for _, condition := range f.conditions {
		for _, i := range picks {
			if int(i) < t.count && !condition.Holds(field.Kind, f.bare.at(i)) {
				f.verdicts[i] = 0
			}
		}
	}
	for i := range t.unfit {
		f.verdicts[i] = 1
	}
	f.verdicts[t.count] = 0
	if f.passesNull(field) {
		f.verdicts[t.count] = 1
	}
}

// narrow puts those entries of a selection that meet the column's conditions in kept, which may be the selection's memory.
func (c *inputColumn) narrow(selection, kept []int32) []int32 {
	switch f := &c.filter; {
	case c.dictionary == 0:
		f.judge(&c.values, c.pick(selection), c.field)
	case !f.hasVerdicts:
		f.judge(&c.values, counting(c.values.count), c.field)
		f.hasVerdicts = true
	}
	n, verdicts, entries := 0, c.filter.verdicts, c.entries
	kept = kept[:len(selection)]
	for _, entry := range selection {
		kept[n] = entry
		n += int(verdicts[entries[entry]])
	}
	return kept[:n]
}

// mayMatch reports whether a chunk could have a row that meets the column's conditions.
func (c *inputColumn) mayMatch(chunk decode.Summary) bool {
	f, kind := &c.filter, c.field.Kind
	mayHold := func(least, greatest []byte) bool {
		return f.all(func(c *abi.Condition) bool { return c.MayHold(kind, least, greatest) })
	}
	nan := binary.BigEndian.AppendUint64(nil, abi.FloatBits(math.NaN()))
	switch {
	case chunk.MayHaveNull && f.passesNull(c.field):
		return true
	case !chunk.MayHaveValue || !f.all(func(c *abi.Condition) bool { return c.Test != abi.IsNull }):
		return false
	case chunk.Bounds.Count == 0 || chunk.MayHaveNaN && mayHold(nan, nan):
		return true
	}
	var bounds typed
	var encoded cells
	c.conversion.apply(&bounds, &chunk.Bounds)
	encoded.encode(&bounds, counting(2), &abi.Field{Kind: kind}, true)
	least, greatest := encoded.at(0), encoded.at(1)
	isFloat := kind == abi.Float64 || kind == abi.Float32
	areBounds := bounds.unfit == nil && kind.Compare(least, greatest) <= 0 && !(isFloat && kind.Compare(greatest, nan) == 0)
	return !areBounds || mayHold(least, greatest)
}
