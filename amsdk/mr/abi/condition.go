package abi

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// MaxConditionValues bounds the values of one [Condition].
const MaxConditionValues = 10_000

// A Condition is one that a row must meet to be read. Unlike a function of the job's,
// the host can test it on a file's statistics and on a folder's name.
type Condition struct {
	Column int // in the source's Columns. It is of no nested kind, unless Test is IsNull or IsNotNull
	Test   Test
	// Values are encoded as a last field that cannot be null. In and NotIn have any
	// number in ascending order, IsNull and IsNotNull none, and the other tests one.
	Values [][]byte
}

// A Test is how a [Condition] compares a column with its values. Null passes only IsNull.
type Test uint32

// The tests.
const (
	In Test = iota
	NotIn
	Below
	AtMost
	Above
	AtLeast
	IsNull
	IsNotNull
)

func (t Test) String() string {
	return [...]string{"in", "not in", "<", "<=", ">", ">=", "is null", "is not null"}[t]
}

// Holds reports whether a value that is not null meets c. It is encoded as c's own values are.
func (c *Condition) Holds(kind Kind, value []byte) bool { return c.MayHold(kind, value, value) }

// MayHold reports whether a value from least to greatest could meet c.
func (c *Condition) MayHold(kind Kind, least, greatest []byte) bool {
	switch c.Test {
	case Below:
		return kind.Compare(least, c.Values[0]) < 0
	case AtMost:
		return kind.Compare(least, c.Values[0]) <= 0
	case Above:
		return kind.Compare(greatest, c.Values[0]) > 0
	case AtLeast:
		return kind.Compare(greatest, c.Values[0]) >= 0
	case IsNull, IsNotNull:
		return c.Test == IsNotNull
	}
	// The values are in ascending order. Find the first that is not below the range.
	start, end := 0, len(c.Values)
	for start < end {
		if middle := (start + end) / 2; kind.Compare(c.Values[middle], least) < 0 {
			start = middle + 1
		} else {
			end = middle
		}
	}
	inRange := start < len(c.Values) && kind.Compare(c.Values[start], greatest) <= 0
	if c.Test == In {
		return inRange
	}
	return !inRange || kind.Compare(least, greatest) != 0
}

// Compare orders two encoded values of a kind that is not nested. Unlike their bytes, it takes
// decimals of different scales for equal, and likewise 0 and -0. Every NaN is above all numbers.
func (k Kind) Compare(a, b []byte) int {
	switch k {
	case Decimal:
		return bytes.Compare(a[:decimal.OrderSize], b[:decimal.OrderSize])
	case Float64, Float32:
		x, y := FloatFromBits(binary.BigEndian.Uint64(a)), FloatFromBits(binary.BigEndian.Uint64(b))
		return cmp.Compare(KeyFloatBits(x), KeyFloatBits(y))
	}
	return bytes.Compare(a, b)
}

// KeyFloatBits is [FloatBits] with one result for both zeros, and one for all NaNs.
func KeyFloatBits(f float64) uint64 {
	switch {
	case f == 0:
		f = 0
	case math.IsNaN(f):
		f = math.NaN()
	}
	return FloatBits(f)
}
