package columns_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/columns"
)

func declare(t testing.TB, c *columns.Converter, l abi.Columns) int {
	t.Helper()
	number, err := c.Declare(l.Encode())
	if err != nil {
		t.Fatal(err)
	}
	return number
}

func block(count int, buffers ...string) []byte {
	data := binary.LittleEndian.AppendUint64(nil, uint64(count))
	for _, b := range buffers {
		data = append(binary.LittleEndian.AppendUint64(data, uint64(len(b))), b...)
		data = append(data, make([]byte, -len(b)&7)...)
	}
	return data
}

func numbers[N int32 | int64 | float64](all ...N) string {
	data, _ := binary.Append(nil, binary.LittleEndian, all)
	return string(data)
}

func integer(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)^abi.SignBit) }

func TestBothFormsLieAsDocumented(t *testing.T) {
	records := abi.AppendRecord(nil, []byte("ab"), append([]byte{abi.Present}, integer(-7)...))
	records = abi.AppendRecord(records, []byte("c"), []byte{abi.Null})
	for compact, want := range map[bool][]byte{
		false: block(2, numbers[int32](0, 2, 3), "abc", "\x01", numbers[int64](-7, 0)),
		true:  block(2, "", "ab\x00c\x00", "\x01\x00", numbers[int64](-7)),
	} {
		var c columns.Converter
		l := declare(t, &c, abi.Columns{
			Key: abi.Schema{{Kind: abi.String}}, Value: abi.Schema{{Kind: abi.Int, Nullable: true}}, Compact: compact,
		})
		if got, err := c.Block(l, records); err != nil || !bytes.Equal(got, want) {
			t.Errorf("compact %v: got the block %q, %v; want %q", compact, got, err, want)
		}
	}
}

func TestAKeyOutlastsItsBatch(t *testing.T) {
	batches := [][]byte{
		abi.AppendRecord(nil, []byte("a"), []byte("1")),
		abi.AppendRecord(abi.AppendValue(nil, []byte("2")), []byte("b"), []byte("3")),
	}
	for grouped, want := range map[bool][]byte{
		false: block(2, "", "a\x00b\x00", "", "2\x003\x00"),
		true:  block(2, numbers[int32](1), "", "b\x00", "", "2\x003\x00"),
	} {
		var c columns.Converter
		text := abi.Schema{{Kind: abi.String}}
		l := declare(t, &c, abi.Columns{Key: text, Value: text, Compact: true, Grouped: grouped})
		first := bytes.Clone(batches[0])
		_, _ = c.InputBlock(l, first)
		clear(first)
		_, _ = c.Block(l, abi.AppendRecord(nil, []byte("other"), nil))
		if got, err := c.InputBlock(l, batches[1]); err != nil || !bytes.Equal(got, want) {
			t.Errorf("grouped %v: got %q, %v; want %q", grouped, got, err, want)
		}
	}
}

func TestEqualKeysAreEncodedAlike(t *testing.T) {
	var c columns.Converter
	l := declare(t, &c, abi.Columns{Key: abi.Schema{{Kind: abi.Float64}, {Kind: abi.Decimal}}, Compact: true, Normal: true})
	records, err := c.Records(l, block(2, numbers(0, math.Copysign(0, -1)), "", "1.50\x0015E-1\x00"))
	if half := len(records) / 2; err != nil || half == 0 || !bytes.Equal(records[:half], records[half:]) {
		t.Errorf("got %q, %v", records, err)
	}
}

func TestRefusals(t *testing.T) {
	text, empty := abi.Field{Kind: abi.String}, abi.Field{Kind: abi.Struct}
	for _, test := range []struct {
		field abi.Field
		block []byte
		want  string
	}{
		{abi.Field{Name: "n", Kind: abi.Int, Bits: 8}, block(1, numbers[int64](128)), "n cannot be stored: 128 does not fit in 8"},
		{abi.Field{Kind: abi.Int}, block(2, numbers[int64](1)), "do not have the types"},
		{abi.Field{Kind: abi.Decimal}, block(1, "", "NaN\x00"), `"NaN" is not a decimal number`},
		{text, block(1, numbers[int32](5), "ab\x00"), "do not have the types"},
		{abi.Field{Kind: abi.Map, Fields: abi.Schema{text, empty}}, block(1, numbers[int32](2), "", "a\x00a\x00"), "a key twice"},
		{abi.Field{Kind: abi.List, Fields: abi.Schema{empty}}, block(1, numbers[int32](1<<30)), "too many values"},
		{empty, block(1 << 23), "too many values"},
	} {
		var c columns.Converter
		_, err := c.Records(declare(t, &c, abi.Columns{Value: abi.Schema{test.field}, Compact: true}), test.block)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%v: got %v, want %q", test.field.Kind, err, test.want)
		}
	}
}

func randomSchema(r *rand.Rand, count, depth int) (s abi.Schema) {
	for range count {
		f := abi.Field{Kind: abi.Kind(1 + r.IntN(int(abi.Struct))), Nullable: r.IntN(3) == 0, Descending: r.IntN(5) == 0}
		if depth == 0 && f.Kind.IsNested() {
			f.Kind = abi.String
		}
		switch f.Kind {
		case abi.List:
			f.Fields = randomSchema(r, 1, depth-1)
		case abi.Map:
			f.Fields = append(abi.Schema{{Kind: abi.Int}}, randomSchema(r, 1, depth-1)...)
		case abi.Struct:
			f.Fields = randomSchema(r, r.IntN(3), depth-1)
		case abi.Decimal:
			f.Precision, f.Scale = decimal.MaxDigits, 2
		default:
		}
		s = append(s, f)
	}
	return s
}

func appendRandom(r *rand.Rand, dst []byte, s abi.Schema, last bool) []byte {
	for i, f := range s {
		start := len(dst)
		if f.Nullable {
			dst = append(dst, byte(r.IntN(2)))
		}
		if !f.Nullable || dst[start] == abi.Present {
			dst = appendRandomValue(r, dst, f, last && i == len(s)-1 && !f.Descending)
		}
		if f.Descending {
			abi.Flip(dst[start:])
		}
	}
	return dst
}

func appendRandomValue(r *rand.Rand, dst []byte, f abi.Field, last bool) []byte {
	n := r.Int64N(2000) - 1000
	switch f.Kind {
	case abi.String, abi.Bytes:
		text := []byte([]string{"", "a", "é\xff", "long enough to be padded", "\x00", "a\x00b"}[r.IntN(6)])
		if last {
			return append(dst, text...)
		}
		return abi.AppendEscaped(dst, text)
	case abi.Bool:
		return append(dst, byte(n&1))
	case abi.Float32, abi.Float64:
		return binary.BigEndian.AppendUint64(dst, abi.FloatBits(float64(n)/4))
	case abi.Time:
		return abi.AppendTime(dst, n, 1000*r.IntN(1e6))
	case abi.Decimal:
		return abi.AppendDecimal(dst, decimal.New(n, 2))
	case abi.Struct:
		return appendRandom(r, dst, f.Fields, last)
	case abi.List, abi.Map:
		for i := range r.Int64N(4) {
			dst = append(dst, abi.Present)
			if f.Kind == abi.Map {
				dst = append(dst, integer(i)...)
			}
			dst = appendRandom(r, dst, f.Fields[len(f.Fields)-1:], false)
		}
		return append(dst, abi.Null)
	default:
		return append(dst, integer(n)...)
	}
}

// randomCase returns a layout, and records for it.
func randomCase(seed uint64) (l abi.Columns, records []byte) {
	r := rand.New(rand.NewPCG(seed, 0))
	l = abi.Columns{Key: randomSchema(r, r.IntN(3), 2), Value: randomSchema(r, r.IntN(4), 3), Compact: r.IntN(2) == 0}
	for range r.IntN(20) {
		records = abi.AppendRecord(records, appendRandom(r, nil, l.Key, true), appendRandom(r, nil, l.Value, true))
	}
	return l, records
}

func TestRecordsComeBackThroughBothForms(t *testing.T) {
	var c columns.Converter // one for all, so that what a block leaves behind meets the next
	for seed := range uint64(1000) {
		l, records := randomCase(seed)
		first := declare(t, &c, l)
		l.Compact = !l.Compact
		second := declare(t, &c, l)
		data, err := c.Block(first, records)
		if err == nil {
			data, err = c.Records(first, bytes.Clone(data))
		}
		if err == nil {
			data, err = c.Block(second, bytes.Clone(data))
		}
		if err == nil {
			data, err = c.Records(second, bytes.Clone(data))
		}
		if err != nil || !bytes.Equal(data, records) {
			t.Fatalf("seed %d: got %q, %v; want %q", seed, data, err, records)
		}
	}
}

// FuzzBlocks checks that whatever is accepted from a guest becomes records of the declared types.
func FuzzBlocks(f *testing.F) {
	for seed := range uint64(50) {
		var c columns.Converter
		l, records := randomCase(seed)
		data, _ := c.Block(declare(f, &c, l), records)
		f.Add(l.Encode(), data)
	}
	f.Fuzz(func(t *testing.T, declaration, data []byte) {
		var c columns.Converter
		number, err := c.Declare(declaration)
		if err != nil {
			return
		}
		_, _ = c.Block(number, abi.AppendRecord(nil, data[:len(data)/2], data[len(data)/2:])) // records of other types
		_, _ = c.InputBlock(number, data)
		batch, err := c.Records(number, data)
		if err != nil || len(batch) > 1<<16 {
			return
		}
		_, _ = c.Block(number, batch)
		l, _ := abi.ParseColumns(declaration)
		for len(batch) > 0 {
			key, value, rest, ok := abi.CutRecord(batch)
			afterKey, keyFits := l.Key.Skip(key, true)
			afterValue, valueFits := l.Value.Skip(value, true)
			if !ok || !keyFits || !valueFits || len(slices.Concat(afterKey, afterValue)) > 0 {
				t.Fatalf("the record %q, %q does not have the declared types", key, value)
			}
			batch = rest
		}
	})
}
