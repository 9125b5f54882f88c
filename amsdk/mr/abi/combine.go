package abi

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"strconv"
)

// A Combiner is how the host makes one value of all that a key has. All but
// Aggregated are for values that are one number each.
type Combiner uint32

// The combiners.
const (
	NoCombiner Combiner = iota
	SumInt
	SumUint
	Min
	Max
	Aggregated // see [Sink.Aggregates]
)

// An Aggregate is one field of a key's result.
type Aggregate struct {
	Function Function
	// Input is the shuffle's input whose records count, and Column the field of their values.
	// A count of records has the column [None]. Nulls are passed over.
	Input, Column int
	Of            Field // that column
	Result        Field
}

// A Function is what an [Aggregate] computes.
type Function uint32

// The functions.
const (
	CountOf Function = iota
	SumOf
	MeanOf
	MinOf
	MaxOf
)

func (f Function) String() string { return [...]string{"count", "sum", "mean", "min", "max"}[f] }

// ResultKind returns the kind of f's result for values of a kind, or zero if it takes none of that kind.
func (f Function) ResultKind(of Kind) Kind {
	isNumber := Uint <= of && of <= Float32 || of == Decimal
	switch {
	case f == CountOf:
		return Int
	case f == MeanOf && isNumber:
		return Float64
	case f == SumOf && isNumber, f >= MinOf && !of.IsNested():
		return of
	}
	return 0
}

// Takes reports whether a's result can be computed from its column. Floats of either size go together.
func (a *Aggregate) Takes() bool {
	want, has := a.Function.ResultKind(a.Of.Kind), a.Result.Kind
	return want == has || want.IsFloat() && has.IsFloat()
}

// IsSum reports whether c adds, so that its result may not fit the type of its values.
func (c Combiner) IsSum() bool { return c == SumInt || c == SumUint }

func (c Combiner) takes(k Kind) bool {
	switch c {
	case SumInt:
		return k == Int
	case SumUint:
		return k == Uint
	}
	return Uint <= k && k <= Date
}

// Combine merges two encoded values. A sum that passes 64 bits wraps, and carry
// is then 1 or -1. So a sum of many values is exact if their carries add up to zero.
func (c Combiner) Combine(a, b uint64) (result uint64, carry int64) {
	switch c {
	case Min:
		return min(a, b), 0
	case Max:
		return max(a, b), 0
	}
	sum, over := bits.Add64(a, b, 0)
	if c == SumUint {
		return sum, int64(over)
	}
	// Each encoded Int is 2^63 more than its value, so their sum has 2^63 too much.
	sum, under := bits.Sub64(sum, SignBit, 0)
	return sum, int64(over) - int64(under)
}

// CheckSum fails unless an encoded sum, with the total of its carries, is a value of f's type.
func (f Field) CheckSum(sum uint64, carry int64) error {
	size := f.Bits
	if size == 0 {
		size = 64
	}
	spare := 64 - size
	fits, name := sum<<spare>>spare == sum, "uint"
	if f.Kind == Int {
		n := int64(sum ^ SignBit)
		fits, name = n<<spare>>spare == n, "int"
	}
	if fits && carry == 0 {
		return nil
	}
	wider := name + "64"
	if size == 64 || carry != 0 {
		wider = "float64"
	}
	return errors.New("the sum does not fit in " + name + strconv.Itoa(size) + ": emit the values as " + wider)
}

// A Total is an exact sum of int64s, which is Value + Carry * 2^64. It fits in
// an int64 when Carry is zero, whatever the partial sums were.
type Total struct{ Value, Carry int64 }

// Plus returns the sum of t and u.
func (t Total) Plus(u Total) Total {
	sum, carry := SumInt.Combine(uint64(t.Value)^SignBit, uint64(u.Value)^SignBit)
	return Total{int64(sum ^ SignBit), t.Carry + u.Carry + carry}
}

// Encode returns t as the value of a counter's record.
func (t Total) Encode() []byte {
	value := binary.LittleEndian.AppendUint64(nil, uint64(t.Value))
	if t.Carry != 0 {
		value = binary.LittleEndian.AppendUint64(value, uint64(t.Carry))
	}
	return value
}

// ParseTotal undoes [Total.Encode]. It reports false for a value of another length.
func ParseTotal(value []byte) (t Total, ok bool) {
	if len(value) == 16 {
		value, t.Carry = value[:8], int64(binary.LittleEndian.Uint64(value[8:]))
	}
	if len(value) != 8 {
		return Total{}, false
	}
	t.Value = int64(binary.LittleEndian.Uint64(value))
	return t, true
}

// CheckCounter fails unless t, the total of the named counter over a whole job, fits in an int64.
func (t Total) CheckCounter(name string) error {
	if t.Carry != 0 {
		return errors.New("the total of the counter " + strconv.Quote(name) + " does not fit in int64: count in larger units")
	}
	return nil
}
