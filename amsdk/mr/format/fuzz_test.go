package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// checkSplits checks that cutting a file changes neither its records, nor those
// that are skipped or passed over, nor whether it is refused.
func checkSplits(t rapid.TB, r *Reader, text string, size int) {
	t.Helper()
	r.MaxRecord, r.ReadSize = 32, 16
	wantSkipped := skipping(r)
	want, wantErr := readAll(r, text, len(text))
	wantPassed := r.Passed
	skipped := skipping(r)
	got, err := readAll(r, text, size)
	if _, ok := errors.AsType[*DataError](err); err != nil && !ok {
		t.Errorf("got %v, which does not blame the data", err)
	}
	if (err == nil) != (wantErr == nil) || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; in one section %q, %v", got, err, want, wantErr)
	} else if err == nil && (!slices.Equal(*skipped, *wantSkipped) || r.Passed != wantPassed) {
		t.Errorf("skipped %q and passed over %+v; in one section %q and %+v", *skipped, r.Passed, *wantSkipped, wantPassed)
	}
}

func FuzzTables(f *testing.F) {
	f.Add("a\n\"\n\"\n\"\n\"\n\"a\"b\n \"c\"\n", uint8(2), uint8(0))
	f.Add("x\n\nb;A\n1,5;\"\\\"\n\"\r\nb;A\n1e3;y", uint8(5), uint8(4))
	f.Add("\ufeff\"x\ny\"\t1\n\t\n", uint8(0), uint8(1+8+32))
	f.Fuzz(func(t *testing.T, text string, size, options uint8) {
		checkSplits(t, tableReader(options), text, int(size)+1)
	})
}

// tableReader takes a bit for each option.
func tableReader(options uint8) *Reader {
	has := func(bit int) bool { return options>>bit&1 == 1 }
	columns := abi.Schema{{Name: "a", Kind: abi.String}, {Name: "b", Kind: abi.Float64, Optional: true}}
	dialect := abi.Dialect{NoHeader: has(0), NoQuotes: has(1), Backslashes: has(2), Quotes: has(3), DecimalComma: has(4)}
	if has(5) {
		return reader(abi.TSV, columns, dialect)
	}
	return reader(abi.CSV, columns, dialect)
}

func FuzzJSONLines(f *testing.F) {
	f.Add("{\"a\":\"x\",\"z\":[{}]}\n{\"A\" : -1e3 }\n\r\n{", uint8(5))
	f.Add("{\"z\":NaN}\n{\"b\":{\"c\":\"1.0\"}}\n{\"b.c\":Infinity}", uint8(1))
	columns := abi.Schema{{Name: "a", Kind: abi.String}, {Name: "b.c", Kind: abi.Int, Optional: true}}
	f.Fuzz(func(t *testing.T, text string, size uint8) { checkSplits(t, jsonReader(columns...), text, int(size)+1) })
}

// A member's value is what package json finds there.
func FuzzJSONMembers(f *testing.F) {
	f.Add(`{"x":["}",{"a":1}], "\u0061" : {"b":"\""} }`)
	f.Fuzz(func(t *testing.T, line string) {
		var members map[string]json.RawMessage
		if json.Unmarshal([]byte(line), &members) != nil || members["a"] == nil || strings.TrimSpace(line) == "null" {
			return
		}
		o, _ := newObject(abi.Schema{tagged("a", abi.Bytes)})
		if err := o.parse([]byte(line)); err != nil {
			t.Fatal(err)
		}
		if got := o.found[0]; got.rival == nil && !bytes.Equal(got.text, members["a"]) {
			t.Errorf("got %s, want %s", got.text, members["a"])
		}
	})
}

// An integer is read if and only if exact arithmetic finds one that fits.
func FuzzIntegers(f *testing.F) {
	f.Add("-1.50e+2")
	f.Add("92233720368547758070e-1")
	f.Fuzz(func(t *testing.T, text string) {
		column := abi.Field{Kind: abi.Int}
		encoded, err := appendNumber(nil, &column, []byte(text))
		_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
		if len(exponent) > 4 {
			return // too slow for package big
		}
		exact, ok := new(big.Rat).SetString(text)
		isDecimal := strings.Trim(text, "0123456789+-.eE") == ""
		if fits := ok && isDecimal && exact.IsInt() && exact.Num().IsInt64(); fits != (err == nil) {
			t.Errorf("got %v for %v", err, exact)
		} else if fits && Describe(abi.Schema{column}, encoded) != exact.Num().String() {
			t.Errorf("got %s, want %v", Describe(abi.Schema{column}, encoded), exact)
		}
	})
}

// A cell that is read without a named decimal mark has that value under one of the two.
func FuzzDecimalMarks(f *testing.F) {
	f.Add("1.299,99")
	f.Add("\u22121 234.5e1")
	f.Fuzz(func(t *testing.T, cell string) {
		read := func(dialect abi.Dialect) []byte {
			encoded, err := (&table{Dialect: dialect}).appendCell(nil, &abi.Field{Kind: abi.Float64}, []byte(cell), true)
			if err != nil {
				return nil
			}
			return encoded
		}
		got, comma, point := read(abi.Dialect{}), read(abi.Dialect{DecimalComma: true}), read(abi.Dialect{DecimalPoint: true})
		if got != nil && !bytes.Equal(got, comma) && !bytes.Equal(got, point) {
			t.Errorf("got %x; with a decimal comma %x, and with a point %x", got, comma, point)
		}
		var unnamed table
		_, _ = unnamed.appendCell(nil, &abi.Field{Kind: abi.Float64}, []byte(cell), true)
		hasTwoValues := comma != nil && point != nil && !bytes.Equal(comma, point)
		if got != nil && hasTwoValues && unnamed.marked.unclear == nil {
			t.Errorf("it may be %x or %x, and is not marked as unclear", comma, point)
		}
	})
}

func FuzzWriteTSV(f *testing.F) {
	f.Add(abi.AppendRecord(nil, []byte("a\x00\xffb\x00\x01\x01"), []byte("12345678text")))
	f.Add(abi.AppendRecord(nil, []byte("a\x00"), nil))
	stage := abi.Stage{
		Sink:  abi.Sink{Format: abi.TSV},
		Key:   abi.Schema{{Kind: abi.String}, {Kind: abi.Bool}},
		Value: abi.Schema{{Kind: abi.Float32}, {Kind: abi.Bytes}},
	}
	f.Fuzz(func(t *testing.T, batch []byte) {
		var text bytes.Buffer
		w, _ := NewWriter(&text, stage)
		if err := errors.Join(w.Add(batch), w.Flush()); err != nil {
			if _, ok := errors.AsType[RecordError](err); !ok {
				t.Errorf("got %v, which does not blame the record", err)
			}
		} else if lines := strings.Count(text.String(), "\n"); int64(lines) != w.Records {
			t.Errorf("%d records made %d lines", w.Records, lines)
		}
	})
}
