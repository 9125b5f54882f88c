package parquet

import (
	"math"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go/deprecated"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func TestConversions(t *testing.T) {
	of := func(physical meta.Type, logical meta.LogicalTypeValue) elements {
		return leaf("a", required, physical, logical)
	}
	old := func(physical meta.Type, converted deprecated.ConvertedType) elements {
		e := of(physical, nil)
		e[0].ConvertedType.Set(converted)
		return e
	}
	var (
		int32s, int64s = of(meta.Int32, nil), of(meta.Int64, nil)
		uint64s        = of(meta.Int64, &meta.IntType{BitWidth: 64})
		cents          = &meta.DecimalType{Scale: 2, Precision: 38}
		nanos          = meta.TimeUnit{Value: &meta.NanoSeconds{}}
		duration       = abi.Field{Name: "a", Kind: abi.Int, Duration: true}
		int8Field      = abi.Field{Name: "a", Kind: abi.Int, Bits: 8}
		id             = []byte("\x01\x23\x45\x67\x89\xab\xcd\xef\x01\x23\x45\x67\x89\xab\xcd\xef")
	)
	for _, c := range []struct {
		stored elements
		value  []byte
		field  abi.Field
		want   string
	}{
		{int32s, plain[int32](-7), column(abi.Int), "-7"},
		{int32s, plain[int32](-128), int8Field, "-128"},
		{int32s, plain[int32](128), int8Field, `f, row 1: column "a" holds 128, which does not fit in int8`},
		{int32s, plain[int32](-1), column(abi.Uint), `f, row 1: column "a" holds -1, which does not fit in uint64`},
		{old(meta.Int32, deprecated.Uint32), plain[int32](-1), column(abi.Int), "4294967295"},
		{uint64s, plain[int64](-1), column(abi.Uint), "18446744073709551615"},
		{uint64s, plain[int64](-1), column(abi.Decimal), "18446744073709551615"},
		{uint64s, plain[int64](-1), column(abi.Int), `f, row 1: column "a" holds 18446744073709551615, which does not fit in int64`},
		{int64s, plain[int64](1 << 60), column(abi.Float64), "1152921504606847000"},
		{int64s, plain[int64](1<<53 + 1), column(abi.Float64), `f, row 1: column "a" holds 9007199254740993, which a float64 would round`},
		{int32s, plain[int32](1<<24 + 1), column(abi.Float32), `f, row 1: column "a" holds 16777217, which a float32 would round`},
		{of(meta.Int32, cents), plain[int32](-150), column(abi.Decimal), "-1.50"},
		{of(meta.Int64, cents), plain[int64](1999), column(abi.Float64), "19.99"},
		{of(meta.Int64, cents), plain[int64](1999), column(abi.Float32), "19.99"},
		{fixed(3, cents), []byte{0xff, 0xff, 0x00}, column(abi.Decimal), "-2.56"},
		{fixed(16, cents), id, column(abi.Decimal), "15123660752041709290495823544065592.15"},
		{fixed(17, cents), append([]byte{1}, id...), column(abi.Decimal), `f, row 1: column "a" has more than the 38 digits`},
		{fixed(16, &meta.DecimalType{Precision: 38}), append(make([]byte, 15), 9), int8Field, "9"},
		{of(meta.Float, nil), plain[float32](0.5), column(abi.Float64), "0.5"},
		{fixed(2, &meta.Float16Type{}), plain[uint16](0xc100), column(abi.Float32), "-2.5"},
		{of(meta.Int32, &meta.DateType{}), plain[int32](-1), column(abi.Date), "1969-12-31"},
		{old(meta.Int32, deprecated.Date), plain[int32](1), column(abi.Time), "1970-01-02T00:00:00Z"},
		{old(meta.Int64, deprecated.TimestampMillis), plain[int64](-1), column(abi.Time), "1969-12-31T23:59:59.999Z"},
		{of(meta.Int64, &meta.TimestampType{Unit: nanos}), plain[int64](1), column(abi.Time), "1970-01-01T00:00:00.000000001Z"},
		{of(meta.Int96, nil), slices.Concat(plain[int64](1e9), plain[int32](5373484)), column(abi.Time), "9999-12-31T00:00:01Z"},
		{old(meta.Int32, deprecated.TimeMillis), plain[int32](90_000), duration, "90000000000"},
		{fixed(16, &meta.UUIDType{}), id, column(abi.String), `"01234567-89ab-cdef-0123-456789abcdef"`},
		{of(meta.ByteArray, &meta.EnumType{}), plain("red"), column(abi.String), `"red"`},
		{of(meta.ByteArray, nil), plain("abc"), abi.Field{Name: "a", Kind: abi.Bytes, Length: 2}, `f, row 1: column "a" has 3 bytes`},

		{of(meta.Int32, cents), plain[int32](1), column(abi.Int),
			`f: column "a" is DECIMAL(38,2), which cannot be read as int64: declare its field as mr.Decimal`},
		{of(meta.Double, nil), plain(math.Pi), column(abi.Float32),
			`f: column "a" is DOUBLE, which cannot be read as float32: declare its field as float64`},
		{int64s, plain[int64](1), duration, `f: column "a" is INT64, which cannot be read as time.Duration: declare its field as int64`},
		{of(meta.Int96, nil), make([]byte, 12), column(abi.Date), `f: column "a" is INT96, which cannot be read as mr.Date`},
		{int32s, plain[int32](1), column(abi.String),
			`f: column "a" is INT32, which cannot be read as string: declare its field as int32`},
		{int32s, plain[int32](1), column(abi.List, abi.Field{Kind: abi.Int}), `f: column "a" is INT32, which cannot be read as []int64`},
	} {
		expect(t, oneColumn(1, c.stored, plainPage(1, c.value)).bytes(), newReader(abi.Schema{c.field}), c.want)
	}
}

func TestAValueThatDoesNotFitMattersOnlyInARowThatIsRead(t *testing.T) {
	narrow := abi.Field{Name: "a", Kind: abi.Int, Bits: 8}
	file := func(ids ...byte) []byte {
		return oneColumn(4, leaf("a", required, meta.Int32, nil),
			dictionaryPage(2, plain[int32](1, 1000)), encodedPage(meta.RLEDictionary, 4, []byte{1}, ids)).bytes()
	}
	expect(t, file(4<<1, 0), newReader(abi.Schema{narrow}), "1 1 1 1")
	expect(t, file(2<<1, 0, 2<<1, 1), newReader(abi.Schema{narrow}), `f, row 3: column "a" holds 1000`)
}
