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
)

// drawRecord encodes random values of a schema. Its strings come from text.
func drawRecord(t *rapid.T, schema abi.Schema, text func(last bool) string) (record []byte) {
	for i, field := range schema {
		switch last := i == len(schema)-1; field.Kind {
		case abi.String:
			record = appendText(record, []byte(text(last)), last)
		case abi.Float64:
			thousandths := rapid.Map(rapid.Int32(), func(n int32) float64 { return float64(n) / 1000 })
			f := rapid.OneOf(rapid.Float64(), thousandths).Draw(t, "float")
			record = binary.BigEndian.AppendUint64(record, abi.FloatBits(f))
		case abi.Float32:
			record = binary.BigEndian.AppendUint64(record, abi.FloatBits(float64(rapid.Float32().Draw(t, "float"))))
		default:
			record = binary.BigEndian.AppendUint64(record, rapid.Uint64().Draw(t, "integer"))
		}
	}
	return record
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	schemas := []abi.Schema{
		twoStrings[:1],
		twoStrings,
		{{Name: "a.x", Kind: abi.String}, {Name: "a.y.z", Kind: abi.String}, {Name: `b, "c"`, Kind: abi.String}},
		{{Name: "i", Kind: abi.Int}, {Name: "u", Kind: abi.Uint}, {Name: "f", Kind: abi.Float64}, {Name: "g", Kind: abi.Float32}},
	}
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
				record := drawRecord(t, schema, func(last bool) string {
					if last {
						return c.last.Draw(t, "text")
					}
					return c.text.Draw(t, "text")
				})
				batch, want = abi.AppendRecord(batch, nil, record), append(want, Describe(schema, record))
			}
			var text bytes.Buffer
			w, err := NewWriter(&text, abi.Stage{Sink: c.sink, Value: schema})
			if err := errors.Join(err, w.Add(batch), w.Flush()); err != nil {
				t.Fatal(err)
			}
			r := reader(c.sink.Format, schema, c.dialect)
			r.Source.ZeroBytes, r.ReadSize = true, 500
			got, err := readAll(r, text.String(), rapid.IntRange(5, 500).Draw(t, "split size"))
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
