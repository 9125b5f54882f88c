package format

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// readAll returns a file's records as Describe shows them, cut into sections of the given size.
func readAll(r *Reader, text string, size int) (records []string, _ error) {
	schema := r.Source.Columns
	if schema == nil {
		schema = abi.Schema{{Kind: abi.String}}
	}
	open := func(offset int64) io.Reader { return strings.NewReader(text[min(int(offset), len(text)):]) }
	for start := 0; start < len(text); start += size {
		if err := r.Start(Section{"in", int64(start), int64(min(start+size, len(text))), open}); err != nil {
			return nil, err
		}
		for {
			batch, n, err := r.Fill(nil, 40)
			if err != nil {
				return nil, err
			} else if n == 0 {
				break
			}
			for range n {
				var value []byte
				_, value, batch, _ = abi.CutRecord(batch)
				records = append(records, Describe(schema, value))
			}
		}
	}
	return records, nil
}

var sale = abi.Schema{{Name: "OrderID", Kind: abi.Int, Bits: 16}, {Name: "Item", Kind: abi.String}, {Name: "Price", Kind: abi.Float64}}

func reader(format abi.Format, columns abi.Schema, dialect abi.Dialect) *Reader {
	return &Reader{Source: abi.Source{Format: format, Columns: columns, Dialect: dialect}, MaxRecord: 256, ReadSize: 7}
}

func checkEverySplit(t *testing.T, r *Reader, text string, want ...string) {
	t.Helper()
	for size := 1; size <= len(text); size++ {
		if got, err := readAll(r, text, size); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q in sections of %d: got %q, %v; want %q", text, size, got, err, want)
		}
	}
}

func TestTablesAsPeopleHaveThemReadAsCleanOnes(t *testing.T) {
	for _, text := range []string{
		"OrderID,Item,Price\n1,\"p\nq\",2.5\n2,r,3\n",
		"\ufeffOrderID,Item,Price\r\n1,\"p\r\nq\",2.5\r\n2,r,3",
		"\n\norder_id;ITEM;price\n;;\n1;\"p\nq\";2,5\n \n2;r;3\n\n",
		"Sales, \"May\"\n\"as of\ntoday\"\n Order ID \tNote\tPrice\tItem\n1\t5\" nail\t2.5\t\"p\nq\"\n2.0\t\t 3 \tr\n",
		"OrderID,Item,Price\r1,\"p\rq\",2.5\r2,r,3\r",
		"sep=|\nOrderID|Item|Price||\n1|\"p\nq\"|2.5\n2|r|3|||\n",
		"OrderID, Item, Price\n1, \"p\nq\" , 2.5\n2, r, 3\n",
		"OrderID,Item,Price\n1,\"p\nq\",2.5\n\ufeffOrderID,Item,Price\n\"2\",\"r\",\"3\"\n",
	} {
		checkEverySplit(t, reader(abi.CSV, sale, abi.Dialect{}), text, `{1, "p\nq", 2.5}`, `{2, "r", 3}`)
	}
	for _, empty := range []string{"\ufeff", "\n\r\n", "OrderID,Item,Price"} {
		checkEverySplit(t, reader(abi.CSV, sale, abi.Dialect{}), empty)
	}
}

func TestDialects(t *testing.T) {
	checkEverySplit(t, reader(abi.CSV, sale[:2], abi.Dialect{NoHeader: true}), "1,\"p\nq\"\n2,r\n", `{1, "p\nq"}`, `{2, "r"}`)
	checkEverySplit(t, reader(abi.TSV, sale[:2], abi.Dialect{NoHeader: true, NoQuotes: true}), "\ufeff1\t\"p\n2\tq\"\n", `{1, "\"p"}`, `{2, "q\""}`)
	checkEverySplit(t, reader(abi.CSV, sale[2:], abi.Dialect{Separator: ':', DecimalComma: true}), "Price\n1,234\n1.000,5\n", "1.234", "1000.5")
	checkEverySplit(t, reader(abi.CSV, sale[2:], abi.Dialect{Separator: ';'}), "Price\n\u22121\u00a0234,567\n1,234.5\n1,000,000\n0,125", "-1234.567", "1234.5", "1000000", "0.125")
	optional := abi.Schema{sale[1], {Name: "Count", Kind: abi.Int, Optional: true}, {Name: "Paid", Kind: abi.Bool, Optional: true}}
	checkEverySplit(t, reader(abi.CSV, optional, abi.Dialect{}), "Item,Paid\na,\nb,YES\n", `{"a", 0, false}`, `{"b", 0, true}`)
}

func TestEveryRowArrivesOnceWhereverSplitsFall(t *testing.T) {
	cell := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "\n", "\n", `"`, ",", " "}), 0, 6), func(p []string) string { return strings.Join(p, "") })
	columns := abi.Schema{{Name: "a", Kind: abi.String}, {Name: "b", Kind: abi.String}}
	rapid.Check(t, func(t *rapid.T) {
		var text bytes.Buffer
		var want []string
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 2, 2), 0, 30).Draw(t, "rows")
		rows = slices.DeleteFunc(rows, func(row []string) bool { return row[0]+row[1] == "" })
		for _, row := range rows {
			want = append(want, fmt.Sprintf("{%q, %q}", row[0], row[1]))
		}
		if err := csv.NewWriter(&text).WriteAll(append([][]string{{"a", "b"}}, rows...)); err != nil {
			t.Fatal(err)
		}
		r := reader(abi.CSV, columns, abi.Dialect{})
		r.MaxRecord = rapid.SampledFrom([]int{29, 64, 1 << 20}).Draw(t, "limit") // no row is longer than the first
		if got, err := readAll(r, text.String(), rapid.IntRange(1, 60).Draw(t, "split size")); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q: got %q, %v; want %q", &text, got, err, want)
		}
	})
}

func TestJSONLines(t *testing.T) {
	columns := abi.Schema{{Name: "id", Kind: abi.Uint, Optional: true}, {Name: "User.Name", Kind: abi.String}, {Name: "tags", Kind: abi.Bytes}}
	text := "\ufeff" + `{"ID": 9, "id": 1, "x": {"id": [2, "}\""]}, "user": {"name": "a\n\u00e9"}, "tags": [1, {}] }` + "\r\n\n" +
		`{"user.name":7,"id":"2","tags":null}` + "\n" + `{"user": null}`
	checkEverySplit(t, reader(abi.JSONLines, columns, abi.Dialect{}), text, `{1, "a\né", "[1, {}]"}`, `{2, "7", ""}`, `{0, "", ""}`)
}

func TestFixedRecords(t *testing.T) {
	r := reader(abi.Raw, nil, abi.Dialect{})
	r.Source.Size = 3
	checkEverySplit(t, r, "\ufeffa\r\nbcd", `"\ufeff"`, `"a\r\n"`, `"bcd"`)
}

func TestWhatIsWrongIsNamed(t *testing.T) {
	const header = "OrderID,Item,Price\n1,a,2\n"
	for _, c := range []struct {
		format     abi.Format
		text, want string
	}{
		{abi.CSV, header + "2,b\n", "in:3 (byte 25): the row has 2 columns between commas, and the header has 3"},
		{abi.CSV, header + "2,b,c,3\n", "the row has 4 columns"},
		{abi.CSV, header + "x,b,3\n", `in:3 (byte 25): column "OrderID" holds "x", which is not a whole number`},
		{abi.CSV, header + "40000,b,3\n", "too large for its field"},
		{abi.CSV, header + "2.000,b,3\n", "not a whole number"},
		{abi.CSV, header + "2,b,\n", `column "Price" is empty`},
		{abi.CSV, header + "2,b,\"1,234\"\n", "which may be 1234 or 1.234"},
		{abi.CSV, header + "2,\"b\"c,3\n", "column 2 goes on after its closing quotation mark"},
		{abi.CSV, header + "2,\"b,3\n3,c,4\n", "in:3 (byte 25): a quotation mark in this row is never closed"},
		{abi.CSV, header + "2,\"b" + strings.Repeat("\n", 300), "not closed before the row is longer than 256B"},
		{abi.CSV, "OrderID,Item,Cost\n", `in: no header names the column "Price"; the nearest is "OrderID,Item,Cost"`},
		{abi.CSV, "1,a,2\n", "WithoutHeader()"},
		{abi.CSV, "OrderID,Item,Price\r1,a,2\r1 2,b,3", `in:3 (byte 25): column "OrderID" holds "1 2"`},
		{abi.CSV, "order id,Item,Price,ORDER_ID\n", `in:1 (byte 0): columns 1 and 4 of the header`},
		{abi.JSONLines, "\n{\"Item\": \n", "in:2 (byte 1): the line is not JSON"},
		{abi.JSONLines, `{"OrderID": null}`, `"OrderID" is missing or null`},
		{abi.JSONLines, "[\n{}\n]\n", "may be JSON and not JSON Lines"},
		{abi.JSONLines, "7\n", "not an object"},
		{abi.JSONLines, `{"OrderID": 1, "Item": [1]}`, "needs a field that is a struct or a json.RawMessage"},
		{abi.JSONLines, `{"OrderID": 1, "price": 1, "PRICE": 2}`, `"price" and "PRICE" could both be "Price"`},
	} {
		_, err := readAll(reader(c.format, sale, abi.Dialect{}), c.text, 1000)
		if _, ok := errors.AsType[*DataError](err); !ok || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestNothingIsDroppedSilently(t *testing.T) {
	const text = "Title\n\nOrderID,Item,Price\n1,a,2\n,,\nx,\"b\nc\",3\nOrderID,Item,Price\n2,d,4\n"
	for size := 1; size <= len(text); size++ {
		var skipped []string
		r := reader(abi.CSV, sale, abi.Dialect{})
		r.Skip = func(bad BadRecord) (bool, error) {
			skipped = append(skipped, fmt.Sprintf("%d %s", bad.Offset, bad.Text))
			return true, nil
		}
		got, err := readAll(r, text, size)
		if len(got) != 2 || !slices.Equal(skipped, []string{"35 x,\"b\nc\",3"}) || r.Passed != (Passed{Titles: 1, Blanks: 2, Headers: 1}) {
			t.Fatalf("sections of %d: got %q, %v; skipped %q and passed over %+v", size, got, err, skipped, r.Passed)
		}
	}
}

// Whatever a file holds, cutting it changes neither its records nor whether it is refused.
func FuzzSplitsChangeNothing(f *testing.F) {
	f.Add("Item\n\"\n\"\n\"\n\"\n\"a\"b\n \"c\"\n", uint8(2))
	f.Add("{\"Item\":\"a\",\"b\":[{}]}\n{\"item\" : -1e3 }\n\r\n{", uint8(5))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		for _, format := range []abi.Format{abi.CSV, abi.JSONLines} {
			r := reader(format, sale[1:2], abi.Dialect{})
			r.MaxRecord, r.Skip = 24, func(BadRecord) (bool, error) { return true, nil }
			want, wantErr := readAll(r, text, len(text))
			if got, err := readAll(r, text, int(size)+1); (err == nil) != (wantErr == nil) || !slices.Equal(got, want) {
				t.Errorf("%v: got %q, %v; in one section %q, %v", format, got, err, want, wantErr)
			}
		}
	})
}
