package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// A drawer encodes random values.
type drawer struct {
	*rapid.T
	text, last *rapid.Generator[string] // of strings, and of one that ends a record
}

func (d drawer) fields(dst []byte, schema abi.Schema, last bool) []byte {
	for i := range schema {
		dst = d.field(dst, &schema[i], last && i == len(schema)-1)
	}
	return dst
}

func (d drawer) field(dst []byte, f *abi.Field, last bool) []byte {
	if f.Nullable && rapid.Bool().Draw(d.T, "null") {
		return append(dst, abi.Null)
	}
	dst = appendPresent(dst, f)
	var bits uint64
	switch f.Kind {
	case abi.String:
		if last {
			return append(dst, d.last.Draw(d.T, "text")...)
		}
		return abi.AppendEscaped(dst, []byte(d.text.Draw(d.T, "text")))
	case abi.Bytes:
		return appendText(dst, rapid.SliceOfN(rapid.Byte(), f.Length, f.Length).Draw(d.T, "bytes"), last)
	case abi.Bool:
		return append(dst, rapid.ByteMax(1).Draw(d.T, "bool"))
	case abi.Time:
		return abi.AppendTime(dst, rapid.Int64Range(-1e17, 1e17).Draw(d.T, "seconds"), rapid.IntRange(0, 1e9-1).Draw(d.T, "nanoseconds"))
	case abi.Decimal:
		high, scale := rapid.Int64Range(-1e18, 1e18).Draw(d.T, "high"), rapid.IntRange(0, decimal.MaxDigits).Draw(d.T, "scale")
		number, _ := decimal.FromParts(high, rapid.Uint64().Draw(d.T, "low"), scale)
		return abi.AppendDecimal(dst, number)
	case abi.Struct:
		return d.fields(dst, f.Fields, last)
	case abi.List, abi.Map:
		return append(d.items(dst, f), abi.Null)
	case abi.Float64:
		thousandths := rapid.Map(rapid.Int32(), func(n int32) float64 { return float64(n) / 1000 })
		bits = abi.FloatBits(rapid.OneOf(rapid.Float64(), thousandths).Draw(d.T, "float"))
	case abi.Float32:
		bits = abi.FloatBits(float64(rapid.Float32().Draw(d.T, "float")))
	case abi.Date:
		bits = uint64(rapid.Int32().Draw(d.T, "days")) ^ abi.SignBit
	default:
		bits = rapid.Uint64().Draw(d.T, "integer")
	}
	return binary.BigEndian.AppendUint64(dst, bits)
}

func (d drawer) items(dst []byte, f *abi.Field) []byte {
	var firsts []string // the elements, or the keys
	for range rapid.IntRange(0, 3).Draw(d.T, "length") {
		firsts = append(firsts, string(d.field(nil, &f.Fields[0], false)))
	}
	if f.Kind == abi.Map {
		slices.Sort(firsts)
		firsts = slices.Compact(firsts)
	}
	for _, first := range firsts {
		dst = d.fields(append(append(dst, abi.Present), first...), f.Fields[1:], false)
	}
	return dst
}

func listOf(name string, element abi.Field) abi.Field {
	return nullable(field(name, abi.List, element))
}

func mapOf(name string, key abi.Kind, value abi.Field) abi.Field {
	return nullable(field(name, abi.Map, field("", key), value))
}

// tableSchemas have every kind, and every kind of nesting.
var tableSchemas = []abi.Schema{
	{nullable(field("a", abi.String))},
	{nullable(field("a", abi.String)), nullable(field("b", abi.String))},
	{nullable(field("a", abi.String)), field("b", abi.String), nullable(field("n", abi.Int))},
	{field("d", abi.Date), field("t", abi.Time), field("m", abi.Decimal), {Name: "id", Kind: abi.Bytes, Length: 2}},
	{nullable(field("d", abi.Date)), nullable(field("t", abi.Time)), nullable(field("m", abi.Decimal)), nullable(field("b", abi.Bool))},
	{nullable(field("s", abi.Struct, nullable(field("in", abi.Struct, field("f", abi.Float64))), field("x.y", abi.String)))},
	{
		listOf("l", nullable(field("", abi.Struct, field("x.y", abi.String), listOf("z", nullable(field("", abi.Time)))))),
		mapOf("m", abi.String, mapOf("", abi.Int, nullable(field("", abi.String)))), mapOf("byDay", abi.Date, field("", abi.Decimal)),
		nullable(field("pairs", abi.Map, field("", abi.Struct, field("p", abi.Bool), field("q", abi.String)), field("", abi.Uint))),
	},
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	schemas := []abi.Schema{
		twoStrings[:1],
		twoStrings,
		{{Name: "a.x", Kind: abi.String}, {Name: "a.y.z", Kind: abi.String}, {Name: `b, "c"`, Kind: abi.String}},
		{{Name: "i", Kind: abi.Int}, {Name: "u", Kind: abi.Uint}, {Name: "f", Kind: abi.Float64}, {Name: "g", Kind: abi.Float32}},
	}
	schemas = append(schemas, tableSchemas...)
	inLine := []string{"a", "b", `"`, ",", ";", "|", " ", `\`, "\x00", "é", "NA", "\ufeff"}
	anyText := textOf(3, append([]string{"\t", "\n", "\r", "\r\n"}, inLine...)...)
	lastInLine := textOf(3, append([]string{"\t"}, inLine...)...)
	verbatim := abi.Dialect{Verbatim: true, NoHeader: true, NoQuotes: true}
	for _, c := range []struct {
		sink       abi.Sink
		dialect    abi.Dialect
		text, last *rapid.Generator[string]
	}{
		{abi.Sink{Format: abi.CSV, Header: true}, abi.Dialect{}, anyText, anyText},
		{abi.Sink{Format: abi.JSONLines}, abi.Dialect{}, anyText, anyText},
		{abi.Sink{Format: abi.TSV}, verbatim, textOf(3, inLine...), lastInLine},
	} {
		t.Run(c.sink.Format.String(), rapid.MakeCheck(func(t *rapid.T) {
			schema := rapid.SampledFrom(schemas).Draw(t, "schema")
			var batch []byte
			var want []string
			for range rapid.IntRange(0, 20).Draw(t, "rows") {
				record := drawer{t, c.text, c.last}.fields(nil, schema, true)
				batch, want = abi.AppendRecord(batch, nil, record), append(want, string(record))
			}
			var text bytes.Buffer
			w, err := NewWriter(&text, abi.Stage{Sink: c.sink, Value: schema})
			if err := errors.Join(err, w.Add(batch), w.Flush()); err != nil {
				t.Fatal(err)
			}
			r := reader(c.sink.Format, schema, c.dialect)
			r.Source.ZeroBytes, r.ReadSize, r.MaxRecord = true, 500, 1<<14
			got, err := readEncoded(r, "in", text.String(), rapid.IntRange(5, 500).Draw(t, "split size")+text.Len()/20)
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("%q: got %q, %v; want %q", &text, got, err, want)
			}
		}))
	}
}

func TestWhatJSONCannotHoldIsRefused(t *testing.T) {
	for want, c := range map[string]struct {
		kind  abi.Kind
		value string
	}{
		"not UTF-8":         {abi.String, "\xff"},
		"not JSON text":     {abi.Bytes, "words"},
		"JSON cannot hold":  {abi.Float64, "\xff\xf0\x00\x00\x00\x00\x00\x00"},
		"types in its plan": {abi.Int, "short"},
	} {
		w, _ := NewWriter(io.Discard, abi.Stage{Sink: abi.Sink{Format: abi.JSONLines}, Value: abi.Schema{{Kind: c.kind}}})
		if err := w.Add(abi.AppendRecord(nil, nil, []byte(c.value))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
