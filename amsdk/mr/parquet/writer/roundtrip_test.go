package writer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet"
)

var scalars = []abi.Field{
	{Kind: abi.String}, {Kind: abi.Bytes}, {Kind: abi.Bytes, Length: 3}, {Kind: abi.Bytes, Length: 16}, {Kind: abi.Bool},
	{Kind: abi.Int}, {Kind: abi.Int, Bits: 16}, {Kind: abi.Int, Duration: true}, {Kind: abi.Uint}, {Kind: abi.Uint, Bits: 32},
	{Kind: abi.Float32}, {Kind: abi.Float64}, {Kind: abi.Date},
	{Kind: abi.Time}, {Kind: abi.Time, Precision: 3}, {Kind: abi.Time, Precision: 9},
	{Kind: abi.Decimal}, {Kind: abi.Decimal, Precision: 9, Scale: 2}, {Kind: abi.Decimal, Precision: 18, Scale: 5},
}

// A generator makes random schemas, and records for them.
type generator struct {
	*rand.Rand
	variety int64 // about how many different values a column has
}

func (g generator) members(depth int) (members abi.Schema) {
	for i := range 1 + g.IntN(4) {
		members = append(members, g.field(depth))
		members[i].Name = fmt.Sprint("f", i)
	}
	return members
}

func (g generator) field(depth int) abi.Field {
	f := scalars[g.IntN(len(scalars))]
	switch g.IntN(3 + 2*depth*depth) {
	case 0:
		f = abi.Field{Kind: abi.List, Fields: abi.Schema{g.field(depth + 1)}}
	case 1:
		f = abi.Field{Kind: abi.Map, Fields: abi.Schema{{Kind: abi.Uint}, g.field(depth + 1)}}
	case 2:
		f = abi.Field{Kind: abi.Struct, Fields: g.members(depth + 1)}
	}
	f.Nullable = g.IntN(3) > 0
	return f
}

func (g generator) appendAll(dst []byte, fields abi.Schema, last bool) []byte {
	for i := range fields {
		dst = g.appendValue(dst, &fields[i], last && i == len(fields)-1)
	}
	return dst
}

func (g generator) appendValue(dst []byte, f *abi.Field, last bool) []byte {
	if f.Nullable && g.IntN(4) == 0 {
		return append(dst, abi.Null)
	} else if f.Nullable {
		dst = append(dst, abi.Present)
	}
	n := g.Int64N(g.variety) - g.variety/2
	switch f.Kind {
	case abi.Struct:
		return g.appendAll(dst, f.Fields, last)
	case abi.List, abi.Map:
		for i := range g.Uint64N(4) {
			dst = append(dst, abi.Present)
			if f.Kind == abi.Map {
				dst = binary.BigEndian.AppendUint64(dst, i)
			}
			dst = g.appendValue(dst, &f.Fields[len(f.Fields)-1], false)
		}
		return append(dst, abi.Null)
	case abi.String, abi.Bytes:
		text := []byte(strings.Repeat(fmt.Sprint(n, "\x00"), int(n&3)))
		if f.Length > 0 {
			text = bytes.Repeat(encodeInt(n), 2)[16-f.Length:]
		}
		if last {
			return append(dst, text...)
		}
		return abi.AppendEscaped(dst, text)
	case abi.Bool:
		return append(dst, byte(n&1))
	case abi.Uint:
		return binary.BigEndian.AppendUint64(dst, uint64(n)&(math.MaxUint64>>f.Bits))
	case abi.Float32, abi.Float64:
		return append(dst, encodeFloat(float64(n)/4)...)
	case abi.Time:
		return abi.AppendTime(dst, n*1000, int(n&511)*1e6)
	case abi.Decimal:
		return append(dst, encodeDecimal(n, f.Scale)...)
	}
	return append(dst, encodeInt(n)...)
}

func TestRecordsAreReadBackAsTheyWere(t *testing.T) {
	for seed := range uint64(120) {
		g := generator{rand.New(rand.NewPCG(seed, 0)), []int64{1, 50, 700, 60_000}[seed%4]}
		schema := g.members(1)
		options := Options{Codec: []Codec{"", "none", "zstd", "gzip"}[g.IntN(4)], Memory: 16 << 10 << g.IntN(6)}
		w, err := New(abi.Output{Value: schema}, options)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, rows := range []int{g.IntN(5000), 0, 3} {
			var want []byte
			for range rows {
				want = abi.AppendRecord(want, nil, g.appendAll(nil, schema, true))
			}
			if got, err := writeAndRead(w, schema, want); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("seed %d: %d rows of %+v come back as others: %v", seed, rows, schema, err)
			}
		}
	}
}

func writeAndRead(w *Writer, schema abi.Schema, batch []byte) (read []byte, err error) {
	var file bytes.Buffer
	w.Start(&file)
	if err := w.Add(batch); err != nil {
		return nil, err
	}
	if err := w.Flush(); err != nil {
		return nil, err
	}
	reader, size := parquet.Reader{Source: abi.Source{Format: abi.Parquet, Columns: schema}, MaxRecord: 8 << 20}, int64(file.Len())
	err = reader.Start(parquet.Section{Path: "file", Size: size, End: size, File: bytes.NewReader(file.Bytes())})
	for records := 1; err == nil && records > 0; {
		read, records, err = reader.Fill(read, len(read)+abi.BatchSize)
	}
	return read, err
}
