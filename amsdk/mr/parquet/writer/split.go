package writer

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"time"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// splitWhole adds a record's key or value to its columns.
func splitWhole(nodes []node, data []byte) error {
	rest, err := splitAll(nodes, data, 0)
	if err == nil && len(rest) > 0 {
		return errNotAsPlanned
	}
	return err
}

// splitAll takes one field after another off data, and adds them at the given repetition level.
func splitAll(nodes []node, data []byte, repetition uint8) (_ []byte, err error) {
	for i := range nodes {
		n := &nodes[i]
		if n.nullable {
			if len(data) == 0 || data[0] > abi.Present {
				return nil, errNotAsPlanned
			}
			isNull := data[0] == abi.Null
			data = data[1:]
			if isNull && n.mapKey {
				return nil, refusal("the column %s holds a null, which a key of a map in Parquet cannot be", n.name)
			}
			if isNull {
				n.addNull(repetition)
				continue
			}
		}
		switch n.kind {
		case abi.Struct:
			data, err = splitAll(n.fields, data, repetition)
		case abi.List, abi.Map:
			data, err = n.splitEntries(data, repetition)
		default:
			c := n.columns[0]
			c.addLevels(levels{repetition, n.levels.definition})
			data, err = c.addValue(data, n.last)
		}
		if err != nil {
			return nil, err
		}
	}
	return data, nil
}

func (n *node) addNull(repetition uint8) {
	definition := n.levels.definition - 1
	if n.kind == abi.List || n.kind == abi.Map {
		definition-- // One level less than an entry's says that it is empty.
	}
	n.addAbsent(levels{repetition, definition})
}

func (n *node) addAbsent(at levels) {
	for _, c := range n.columns {
		c.addLevels(at)
		c.page.nulls++
	}
}

func (n *node) splitEntries(data []byte, repetition uint8) (_ []byte, err error) {
	if len(data) > 0 && data[0] == abi.Null {
		n.addAbsent(levels{repetition, n.levels.definition - 1})
	}
	for ; len(data) > 0 && data[0] == abi.Present; repetition = n.levels.repetition {
		if data, err = splitAll(n.fields, data[1:], repetition); err != nil {
			return nil, err
		}
	}
	if len(data) == 0 || data[0] != abi.Null {
		return nil, errNotAsPlanned
	}
	return data[1:], nil
}

// addValue takes a value off data, and adds it to the open page.
func (c *column) addValue(data []byte, last bool) (rest []byte, err error) {
	kind := c.field.Kind
	if kind.Size() == 8 && len(data) >= 8 {
		return data[8:], c.addEncodedNumber(binary.BigEndian.Uint64(data))
	}
	text, value, rest, ok := kind.Cut(data, last)
	switch {
	case !ok:
		err = errNotAsPlanned
	case kind == abi.Bool:
		c.addNumber(value, value)
	case kind == abi.Time:
		err = c.addTime(abi.DecodeTime(text))
	case kind == abi.Decimal:
		err = c.addDecimal(text)
	default:
		err = c.addText(text)
	}
	return rest, err
}

func (c *column) refuse(value any, problem string, args ...any) error {
	return refusal("the column %s holds %v, which %s", c.name, value, fmt.Sprintf(problem, args...))
}

func (c *column) addEncodedNumber(encoded uint64) error {
	switch unused := 64 - c.field.Bits; c.field.Kind {
	case abi.Float64:
		c.addNumber(math.Float64bits(abi.FloatFromBits(encoded)), encoded)
	case abi.Float32:
		c.addNumber(uint64(math.Float32bits(float32(abi.FloatFromBits(encoded)))), encoded)
	case abi.Uint:
		if encoded<<unused>>unused != encoded {
			return c.refuse(encoded, "does not fit in %d bits", c.field.Bits)
		}
		c.addNumber(encoded, encoded)
	default:
		n := int64(encoded ^ abi.SignBit)
		if n<<unused>>unused != n {
			return c.refuse(n, "does not fit in %d bits", c.field.Bits)
		}
		c.addInt(n)
	}
	return nil
}

func (c *column) addInt(n int64) { c.addNumber(uint64(n), uint64(n)^abi.SignBit) }

// addNumber takes a number as it is stored, and as bits that sort as it does.
func (c *column) addNumber(stored, rank uint64) {
	end := len(c.page.values) + c.width
	c.page.values = binary.LittleEndian.AppendUint64(c.page.values, stored)[:end]
	c.bounds.addNumber(stored, rank)
}

func (c *column) addText(text []byte) error {
	switch {
	case c.field.Kind == abi.String && !utf8.Valid(text):
		return c.refuse(fmt.Sprintf("%.80q", text), "is not UTF-8, as a string in Parquet must be: "+
			"make the field a []byte, or mend it with strings.ToValidUTF8")
	case c.width == 0:
		c.page.values = binary.LittleEndian.AppendUint32(c.page.values, uint32(len(text)))
	case c.width != len(text):
		return errNotAsPlanned
	}
	c.page.values = append(c.page.values, text...)
	return nil
}

type timeUnit struct {
	name        string
	perSecond   int64
	nanoseconds uint32
}

// count returns the units since 1970, and reports false if those need more than 64 bits.
func (u timeUnit) count(seconds int64, fraction uint32) (int64, bool) {
	high, low := bits.Mul64(uint64(seconds), uint64(u.perSecond))
	high -= uint64(seconds >> 63 & u.perSecond) // makes the product a signed one
	low, carry := bits.Add64(low, uint64(fraction), 0)
	return int64(low), int64(high+carry) == int64(low)>>63
}

func (c *column) addTime(seconds int64, nanoseconds int) error {
	count, fits := c.unit.count(seconds, uint32(nanoseconds)/c.unit.nanoseconds)
	exact := uint32(nanoseconds)%c.unit.nanoseconds == 0
	if fits && exact {
		c.addInt(count)
		return nil
	}
	value := time.Unix(seconds, int64(nanoseconds)).UTC().Format(time.RFC3339Nano)
	switch {
	case !exact:
		return c.refuse(value, "is finer than the column's %s: cut it with Truncate, or change the field's tag", c.unit.name)
	case c.field.Precision == nanos && c.surveyed:
		return c.refuse(value, "is outside the years 1678 to 2261 that Parquet has for nanoseconds, and other times there need those: "+
			"cut all with Truncate(time.Microsecond), or use a *time.Time for a time that is missing")
	case c.field.Precision == nanos:
		return c.refuse(value, "is outside the years 1678 to 2261 that Parquet has for nanoseconds: change the field's tag to micros")
	}
	return c.refuse(value, "is too far from 1970 for 64 bits of %s", c.unit.name)
}

func (c *column) addDecimal(encoded []byte) error {
	given, ok := decimal.Decode(encoded)
	if !ok {
		return errNotAsPlanned
	}
	d := given
	if d.Scale() != c.field.Scale {
		d, ok = d.Rescale(c.field.Scale)
	}
	if !ok || c.field.Precision < decimal.MaxDigits && d.Digits() > c.field.Precision {
		advice := "use Round, or change the precision and the scale in the field's tag"
		if c.surveyed {
			advice = "another value there has that many digits after its point, so use Round on all"
		}
		return c.refuse(given, "does not fit in DECIMAL(%d, %d): %s", c.field.Precision, c.field.Scale, advice)
	}
	high, low, _ := d.Parts()
	if c.width <= 8 {
		c.addInt(int64(low))
	} else {
		c.page.values = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(c.page.values, uint64(high)), low)
	}
	return nil
}
