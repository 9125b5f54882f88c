package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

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
		o, _ := newObject(abi.Schema{tagged("a", abi.Bytes)}, nil)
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

// The quick way to read a number gives what the careful one does, and marks the same cells.
func FuzzPlainNumbers(f *testing.F) {
	for _, seed := range []string{"-0", "-1.299", "0.125", "1234.567", "127", "128", "16777217", "9007199254740993", "1,234", "1."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		for _, column := range []abi.Field{
			{Kind: abi.Int, Bits: 8}, {Kind: abi.Int}, {Kind: abi.Uint, Bits: 16},
			{Kind: abi.Float32}, {Kind: abi.Float64}, {Kind: abi.Decimal},
		} {
			for _, dialect := range []abi.Dialect{{}, {DecimalComma: true}, {DecimalPoint: true}} {
				quick, careful, mark := table{Dialect: dialect}, table{Dialect: dialect}, byte('.')
				if dialect.DecimalComma {
					mark = ','
				}
				got, scale, ok := appendPlainNumber(nil, &column, []byte(cell + "12345678")[:len(cell)], mark)
				if !ok {
					continue
				} else if scale == 3 {
					quick.noteUnclear([]byte(cell))
				}
				text, _ := careful.plainNumber([]byte(cell), &column)
				want, err := appendNumber(nil, &column, text)
				if !bytes.Equal(got, want) || !reflect.DeepEqual(quick.marked, careful.marked) {
					t.Errorf("%+v, %+v: got %x, %q; want %x, %q, %v", column, dialect, got, quick.marked, want, careful.marked, err)
				}
			}
		}
	})
}

func FuzzJSONSyntax(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-0.5e+3,"\u00e9\"",{},[ ],NaN,-Infinity], "b" : null}`, `[1,]`, `{"a":01}`, `"\x"`, `[1}`, `1.e1`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value := bytes.Trim([]byte(text), " \t\r\n")
		if got, want := valueLength(value, 0) == len(value), checkJSON(value); got != (want == nil) {
			t.Errorf("valid is %v, and package json says %v", got, want)
		}
	})
}

// Whatever is read from JSON is a well-formed record, which is written and read again as itself.
func FuzzNestedJSON(f *testing.F) {
	f.Add(`{"l":[null,{"x":{"y":"a"},"z":["1 Mar 2026"]}],"m":{"b":{"2":"x","-1":null},"a":{}},"pairs":[{"key":{"p":1},"value":2}]}`)
	f.Add(`{"byDay":{"20260301":"1.50","2026-01-01":2e1}}`)
	schema := tableSchemas[len(tableSchemas)-1]
	f.Fuzz(func(t *testing.T, text string) {
		r := jsonReader(schema...)
		r.MaxRecord = 1 << 20
		records, _ := readEncoded(r, "in", text, len(text))
		for _, record := range records {
			written, err := write(abi.JSONLines, schema, record)
			if !utf8.ValidString(text) {
				continue
			}
			if again, readErr := readEncoded(r, "in", written, len(written)); !slices.Equal(again, []string{record}) {
				t.Errorf("%q is written as %s, %v, and read as %q, %v", record, written, err, again, readErr)
			}
		}
	})
}

// A guest may write any bytes.
func FuzzWriteNested(f *testing.F) {
	f.Add("\x01\x01\x01a\x00\x01\x00\x00\x00\x00\x00", uint8(len(tableSchemas)-1))
	f.Add("\x01\x01", uint8(len(tableSchemas)-1))
	f.Fuzz(func(t *testing.T, record string, choice uint8) {
		written, err := write(abi.JSONLines, tableSchemas[int(choice)%len(tableSchemas)], record)
		if _, ok := errors.AsType[RecordError](err); !ok && !json.Valid([]byte(written)) {
			t.Errorf("got %q, %v", written, err)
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
