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
	bare        cells         // values, encoded as those of a condition are
	verdicts    []uint8       // 1 for each value that meets all conditions, and 0 for the others
	hasVerdicts bool          // for all of a dictionary
	ranges      []numberRange // for each condition, once values have been judged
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
	verdicts, numbers, isEncoded := f.verdicts, t.numbers, false
	for _, i := range picks {
		verdicts[i] = 1
	}
	for n, condition := range f.conditions {
		if n == len(f.ranges) {
			f.ranges = append(f.ranges, rangeOf(condition, field.Kind, t.scale))
		}
		if condition.Test == abi.IsNotNull {
			continue
		}
		if r := f.ranges[n]; r.exists && len(t.extra) == 0 {
			for _, i := range picks {
				if int(i) < len(numbers) {
					verdicts[i] &= bit(uint64(numbers[i]-r.least) <= uint64(r.greatest-r.least))
				}
			}
			continue
		}
		if !isEncoded {
			f.bare.encode(t, picks, &abi.Field{Kind: field.Kind}, true)
			isEncoded = true
		}
		for _, i := range picks {
			if int(i) < t.count {
				verdicts[i] &= bit(condition.Holds(field.Kind, f.bare.at(i)))
			}
		}
	}
	for i := range t.unfit {
		f.verdicts[i] = 1
	}
	f.verdicts[t.count] = bit(f.passesNull(field))
}

func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// A numberRange has the numbers of a typed that meet a condition. Testing them spares encoding each value.
type numberRange struct {
	least, greatest int64
	exists          bool
}

// rangeOf returns the range of a condition on integers, on dates, or on decimals of a scale that fit in 64 bits.
func rangeOf(c *abi.Condition, kind abi.Kind, scale int) numberRange {
	if kind != abi.Int && kind != abi.Date && kind != abi.Decimal || c.Test == abi.NotIn || len(c.Values) != 1 {
		return numberRange{}
	}
	var encoded cells
	ends, field := typed{count: 2, numbers: make([]int64, 2), scale: scale}, abi.Field{Kind: kind}
	mayHold := func(least, greatest int64) bool {
		ends.numbers[0], ends.numbers[1] = least, greatest
		encoded.encode(&ends, counting(2), &field, true)
		return c.MayHold(kind, encoded.at(0), encoded.at(1))
	}
	// Each end moves inwards by ever smaller steps, over numbers that all fail.
	r := numberRange{least: math.MinInt64, greatest: math.MaxInt64}
	for shift := 63; shift >= 0; shift-- {
		step := int64(1) << shift
		if !mayHold(math.MinInt64, r.least+step-1) {
			r.least += step
		}
		if !mayHold(r.greatest-step+1, math.MaxInt64) {
			r.greatest -= step
		}
	}
	r.exists = r.least <= r.greatest && mayHold(r.least, r.least) && mayHold(r.greatest, r.greatest)
	return r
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
	endsAtNaN := (kind == abi.Float64 || kind == abi.Float32) && kind.Compare(greatest, nan) == 0
	areBounds := bounds.unfit == nil && kind.Compare(least, greatest) <= 0 && !endsAtNaN
	return !areBounds || mayHold(least, greatest)
}
