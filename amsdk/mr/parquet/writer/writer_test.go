package writer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

func encodeInt(n int64) []byte     { return binary.BigEndian.AppendUint64(nil, uint64(n)^abi.SignBit) }
func encodeFloat(f float64) []byte { return binary.BigEndian.AppendUint64(nil, abi.FloatBits(f)) }

func encodeDecimal(unscaled int64, scale int) []byte {
	return abi.AppendDecimal(nil, decimal.New(unscaled, scale))
}

// writeColumn writes a file of one field, and returns its footer.
func writeColumn(field abi.Field, options Options, values ...[]byte) (footer format.FileMetaData, err error) {
	w, err := New(abi.Output{Value: abi.Schema{field}}, options)
	if err != nil {
		return footer, err
	}
	var file bytes.Buffer
	w.Start(&file)
	for _, value := range values {
		if err := w.Add(abi.AppendRecord(nil, nil, value)); err != nil {
			return footer, err
		}
	}
	if err := w.Flush(); err != nil {
		return footer, err
	}
	end := file.Len() - 8
	size := int(binary.LittleEndian.Uint32(file.Bytes()[end:]))
	err = thrift.Unmarshal(&thrift.CompactProtocol{}, file.Bytes()[end-size:end], &footer)
	return footer, err
}

func TestValuesThatDoNotFitAreRefused(t *testing.T) {
	nullKeys := abi.Schema{{Kind: abi.Bool, Nullable: true}, {Kind: abi.Bool}}
	for _, c := range []struct {
		field  abi.Field
		survey []byte
		value  []byte
		want   string
	}{
		{abi.Field{Name: "s", Kind: abi.String}, nil, []byte("caf\xe9"), `the column s holds "caf\xe9", which is not UTF-8`},
		{abi.Field{Kind: abi.Int, Bits: 8}, nil, encodeInt(-129), "-129, which does not fit in 8 bits"},
		{abi.Field{Kind: abi.Decimal, Precision: 5, Scale: 2}, nil, encodeDecimal(1005, 3), "1.005, which does not fit in DECIMAL(5, 2)"},
		{abi.Field{Kind: abi.Decimal, Precision: 5, Scale: 2}, nil, encodeDecimal(-1000, 0), "-1000, which does not fit"},
		{abi.Field{Kind: abi.Decimal}, []byte{37}, encodeDecimal(10, 0), "DECIMAL(38, 37): another value"},
		{abi.Field{Kind: abi.Time, Precision: 3}, nil, abi.AppendTime(nil, 0, 1000), "finer than the column's milliseconds"},
		{abi.Field{Kind: abi.Time}, nil, abi.AppendTime(nil, 0, 1), "finer than the column's microseconds"},
		{abi.Field{Kind: abi.Time}, []byte{1}, abi.AppendTime(nil, -1e10, 0), "outside the years"},
		{abi.Field{Kind: abi.Time, Precision: 9}, nil, abi.AppendTime(nil, 9223372036, 854775808), "outside the years"},
		{abi.Field{Kind: abi.Time}, nil, abi.AppendTime(nil, 1<<60, 0), "too far from 1970"},
		{abi.Field{Kind: abi.Map, Fields: nullKeys}, nil, []byte{1, 0, 1, 0}, "value.key holds a null"},
		{abi.Field{Kind: abi.Struct}, nil, nil, "a struct without members"},
		{abi.Field{Kind: abi.List, Fields: nullKeys[:1]}, nil, []byte{1, 1}, "does not have the types in its plan"},
	} {
		_, err := writeColumn(c.field, Options{Survey: c.survey}, c.value)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestStatisticsBoundEveryValue(t *testing.T) {
	const none = "none"
	long, ones := strings.Repeat("x", maxBound-3), strings.Repeat("\xff", 15)
	for _, c := range []struct {
		field           abi.Field
		values          [][]byte
		least, greatest string
	}{
		{abi.Field{Kind: abi.Int, Bits: 32}, [][]byte{encodeInt(2), encodeInt(-1)}, ones[:4], "\x02\x00\x00\x00"},
		{abi.Field{Kind: abi.Uint}, [][]byte{[]byte(ones[:8]), make([]byte, 8)}, string(make([]byte, 8)), ones[:8]},
		{abi.Field{Kind: abi.Float32}, [][]byte{encodeFloat(0)}, "\x00\x00\x00\x80", "\x00\x00\x00\x00"},
		{abi.Field{Kind: abi.Float64}, [][]byte{encodeFloat(1), encodeFloat(math.NaN())}, none, none},
		{abi.Field{Kind: abi.Decimal}, [][]byte{encodeDecimal(0, 0), encodeDecimal(-2, 0)}, ones + "\xfe", string(make([]byte, 16))},
		{
			abi.Field{Kind: abi.Time, Precision: 9}, [][]byte{abi.AppendTime(nil, -9223372037, 145224192), abi.AppendTime(nil, -1, 1e9-1)},
			"\x00\x00\x00\x00\x00\x00\x00\x80", ones[:8],
		},
		{abi.Field{Kind: abi.String}, [][]byte{[]byte("é"), {}, []byte("z")}, "", "é"},
		{abi.Field{Kind: abi.String}, [][]byte{[]byte(long + "ééé")}, long + "é", long + "ê"},
		{abi.Field{Kind: abi.Bytes}, [][]byte{[]byte(long + ones)}, long + ones[:3], long[1:] + "y"},
		{abi.Field{Kind: abi.Bytes}, [][]byte{bytes.Repeat([]byte{0xff}, 100)}, none, none},
		{abi.Field{Kind: abi.Bool, Nullable: true}, [][]byte{{0}}, none, none},
	} {
		footer, err := writeColumn(c.field, Options{Memory: 1 << 20}, c.values...)
		if err != nil {
			t.Fatal(err)
		}
		s := footer.RowGroups[0].Columns[0].MetaData.Statistics
		least, greatest := string(s.MinValue), string(s.MaxValue)
		if s.MaxValue == nil {
			least, greatest = none, none
		}
		if least != c.least || greatest != c.greatest {
			t.Errorf("%q has the bounds %q and %q, want %q and %q", c.values, least, greatest, c.least, c.greatest)
		}
	}
}

func TestRowGroupsStayWithinTheirMemory(t *testing.T) {
	const memory = 256 << 10
	random, values := rand.New(rand.NewPCG(1, 2)), make([][]byte, 100_000)
	for i := range values {
		values[i] = encodeInt(int64(random.Uint64()))
	}
	footer, err := writeColumn(abi.Field{Kind: abi.Int}, Options{Memory: memory}, values...)
	if err != nil || footer.NumRows != int64(len(values)) {
		t.Fatal(footer.NumRows, err)
	}
	for _, group := range footer.RowGroups[:len(footer.RowGroups)-1] {
		if size := group.TotalCompressedSize; size > memory+checkEvery || size < memory/2 {
			t.Errorf("a row group has %d bytes", size)
		}
	}
}

// BenchmarkWriter writes rows like the lines of orders: ids, amounts, dates, a few codes and some free text.
func BenchmarkWriter(b *testing.B) {
	const rows = 200_000
	kinds := []abi.Kind{abi.Int, abi.Int, abi.Decimal, abi.Decimal, abi.Float64, abi.Date, abi.Time, abi.String, abi.String}
	var o abi.Output
	for i, kind := range kinds {
		o.Value = append(o.Value, abi.Field{Name: fmt.Sprint("c", i), Kind: kind})
	}
	random, words := rand.New(rand.NewPCG(1, 2)), strings.Fields("air rail ship truck mail quickly slowly final pending regular")
	word := func() string { return words[random.IntN(len(words))] }
	var batch []byte
	for i := range int64(rows) {
		batch = abi.AppendRecord(batch, nil, bytes.Join([][]byte{
			encodeInt(i / 4), encodeInt(random.Int64N(200_000)), encodeDecimal(random.Int64N(50), 2), encodeDecimal(random.Int64N(1e7), 2),
			encodeFloat(random.Float64()), encodeInt(9000 + random.Int64N(2500)), abi.AppendTime(nil, 17e8+i, 0),
			abi.AppendEscaped(nil, []byte(word())), fmt.Appendln(nil, word(), word(), word(), word(), word()),
		}, nil))
	}
	for _, codec := range []Codec{"", "zstd", "gzip", "none"} {
		b.Run("codec="+string(codec), func(b *testing.B) {
			w, err := New(o, Options{Codec: codec, Survey: []byte{2, 2}, Memory: 32 << 20})
			if err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				w.Start(io.Discard)
				if err := w.Add(batch); err != nil {
					b.Fatal(err)
				}
				if err := w.Flush(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows*len(kinds)), "ns/value")
			b.ReportMetric(float64(w.offset)/rows, "stored-B/row")
		})
	}
}
