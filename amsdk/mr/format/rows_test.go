package format

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func TestTablesAsPeopleHaveThemReadAsCleanOnes(t *testing.T) {
	r := reader(abi.CSV, sale, abi.Dialect{})
	for _, text := range []string{
		"OrderID,Item,Price\n1,\"p\nq\",2.5\n2,r,3\n",
		"\ufeffOrderID,Item,Price\r\n1,\"p\r\nq\",2.5\r\n2,r,3",
		"\n\norder_id;ITEM;price\n;;\n1;\"p\nq\";2,5\n \n2;r;3\n\n",
		"Sales, \"May\"\n\"as of\ntoday\"\n Order ID \tNote\tPrice\tItem\n1\t5\" nail\t2.5\t\"p\nq\"\n2.0\t\t 3 \tr\n",
		"OrderID,Item,Price\r1,\"p\rq\",2.5\r2,r,3\r",
		"OrderID,Price,Item\r\r\n1,2.5,\"p\r\nq\"\r\r\n2,3,r\r\r\n",
		"sep=|\nOrderID|Item|Price||\n1|\"p\nq\"|2.5\n2|r|3|||\n",
		"OrderID, Item, Price\n1, \"p\nq\" , 2.5\n2, r, 3\n",
		"OrderID,Item,Price\n1,\"p\nq\",2.5\n\ufeffOrderID,Item,Price\n\"2\",\"r\",\"3\"\n",
	} {
		checkEverySplit(t, r, text, `{1, "p\nq", 2.5}`, `{2, "r", 3}`)
	}
	for _, empty := range []string{"\ufeff", "\n\r\n", "OrderID,Item,Price"} {
		checkEverySplit(t, r, empty)
	}
}

func TestTablesWithoutAHeader(t *testing.T) {
	r := reader(abi.CSV, sale[:2], abi.Dialect{NoHeader: true})
	checkEverySplit(t, r, "1,\"p\nq\"\n2,r\n", `{1, "p\nq"}`, `{2, "r"}`)

	r = reader(abi.TSV, sale[:2], abi.Dialect{NoHeader: true, NoQuotes: true})
	checkEverySplit(t, r, "\ufeff1\t\"p\n2\tq\"\n", `{1, "\"p"}`, `{2, "q\""}`)
	checkEverySplitFails(t, r, "1\tp\tq\n", "Verbatim()")
}

func TestTheClosestNameInAHeaderWins(t *testing.T) {
	r := reader(abi.CSV, abi.Schema{{Name: "ID", Kind: abi.String}}, abi.Dialect{})
	checkEverySplit(t, r, "_id,id,ID\n1,2,3\n", `"3"`)
	checkEverySplit(t, r, "_id,id\n1,2\n", `"2"`)
	checkEverySplit(t, r, "_id,x\n1,2\n", `"1"`)

	r = reader(abi.CSV, abi.Schema{tagged("user_id", abi.String)}, abi.Dialect{})
	checkEverySplit(t, r, "User ID,x\n1,2\n", `"1"`)
	checkEverySplitFails(t, r, "_user_id,x\n1,2\n", `no header names the column "user_id"`)
}

func TestQuotationMarksThatCouldBeDataNeedAnOption(t *testing.T) {
	for _, separator := range []string{"\t", "|"} {
		text := strings.ReplaceAll("a,b\n1,\"open\n2,mid\n3,size 9\"\n4,end\n", ",", separator)
		r := reader(abi.TSV, twoStrings, abi.Dialect{})
		skipping(r)
		checkEverySplitFails(t, r, text, "in:2 (byte 4): a quotation in this row runs over lines that could each be a row")

		r.Source.Dialect = abi.Dialect{NoQuotes: true}
		checkEverySplit(t, r, text, `{"1", "\"open"}`, `{"2", "mid"}`, `{"3", "size 9\""}`, `{"4", "end"}`)

		r.Source.Dialect = abi.Dialect{Quotes: true}
		checkEverySplit(t, r, text, fmt.Sprintf(`{"1", %q}`, "open\n2"+separator+"mid\n3"+separator+"size 9"), `{"4", "end"}`)
	}
	checkEverySplitFails(t, reader(abi.TSV, twoStrings[:1], abi.Dialect{}), "a\n\"x\ny\"\n", "WithQuotes()")
	checkEverySplitFails(t, reader(abi.TSV, twoStrings, abi.Dialect{NoHeader: true}), "\"hi\"\t1\n", "WithoutQuotes()")
}

func TestARowThatRepeatsTheHeader(t *testing.T) {
	const text = "a,b\nx,y\na,b\nz,w\n"
	r := reader(abi.CSV, twoStrings, abi.Dialect{})
	checkEverySplitFails(t, r, text, "in:3 (byte 8): the row repeats the header, but could be data")
	checkEverySplit(t, r, "a,b\nx,y\n\ufeffa,b\nz,w\n", `{"x", "y"}`, `{"z", "w"}`)

	r.Source.Dialect = abi.Dialect{OneHeader: true}
	checkEverySplit(t, r, text, `{"x", "y"}`, `{"a", "b"}`, `{"z", "w"}`)
	r.Source.Dialect = abi.Dialect{ManyHeaders: true}
	checkEverySplit(t, r, text, `{"x", "y"}`, `{"z", "w"}`)

	checkEverySplit(t, reader(abi.CSV, sale[2:], abi.Dialect{}), "Price\n1\nPrice\n2\n", "1", "2")
	checkEverySplitFails(t, reader(abi.CSV, sale[1:2], abi.Dialect{}), "Item\nx\nItem\n", "WithRepeatedHeaders()")
}

func TestBackslashEscapes(t *testing.T) {
	for row, cell := range map[string]string{
		`1,"say \"hi\" now"`:   `say "hi" now`,
		`1,"size 9\""`:         `size 9"`,
		`1,"\"a\", \"b\""`:     `"a", "b"`,
		`1,"a\", b"`:           `a", b`,
		"1,\"\\\"x\\\"\ny,z\"": "\"x\"\ny,z",
	} {
		text := "a,b\n" + row + "\n2,c:\\d\n3,\"\\\\ \\e \\\\\"\n4,\"\"\n"
		r := reader(abi.CSV, twoStrings, abi.Dialect{})
		checkEverySplitFails(t, r, text, "WithBackslashEscapes()")
		r.Source.Dialect.Backslashes = true
		checkEverySplit(t, r, text, fmt.Sprintf(`{"1", %q}`, cell), `{"2", "c:\\d"}`, `{"3", "\\ \\e \\"}`, `{"4", ""}`)
	}
	checkEverySplit(t, reader(abi.CSV, twoStrings, abi.Dialect{}), "a,b\n1,\"c:\\\"\n", `{"1", "c:\\"}`)
}

func TestNoGoodRowIsSkippedWithABadOne(t *testing.T) {
	r := reader(abi.CSV, twoStrings, abi.Dialect{})
	skipping(r)
	checkEverySplit(t, r, "a,b\n1,\"say \\\"hi\\\" now\"\n2,x\n3,\"y\"\n", `{"2", "x"}`, `{"3", "y"}`)
	for text, want := range map[string]string{
		"a,b\n1,\"size 9\\\"\"\n2,x\n3,\"y\"\n": `a quotation in it runs over "2,x"`,
		"a,b\n1,\"open\n2,x\n3,\"y\"\n":         `a quotation in it runs over "2,x"`,
		"a,b\n1,\"open\n2,9\",z\n3,\"y\"\"\n":   "never closed",
		"a,b\n1,\"\\\"x\\\"\ny,z\"\n":           "its last cell may go on in the next line",
	} {
		checkEverySplitFails(t, r, text, want)
	}
}

func TestNothingIsDroppedSilently(t *testing.T) {
	const text = "Title\n\nOrderID,Item,Price\n1,a,2\n,,\nx,\"b\nc, d\",3\nOrderID,Item,Price\n2,d,4\n"
	for size := 1; size <= len(text); size++ {
		r := reader(abi.CSV, sale, abi.Dialect{})
		skipped := skipping(r)
		got, err := readAll(r, text, size)
		wantSkipped, wantPassed := []string{"35 x,\"b\nc, d\",3"}, Passed{Titles: 1, Blanks: 2, Headers: 1}
		if len(got) != 2 || !slices.Equal(*skipped, wantSkipped) || r.Passed != wantPassed {
			t.Fatalf("sections of %d: got %q, %v; skipped %q and passed over %+v", size, got, err, *skipped, r.Passed)
		}
	}
}

func TestWhatIsWrongWithATableIsNamed(t *testing.T) {
	const start = "OrderID,Item,Price\n1,a,2\n"
	for _, c := range []struct{ text, want string }{
		{start + "2,b\n", "in:3 (byte 25): the row has 2 columns between commas, and the header has 3"},
		{start + "2,b,c,3\n", "the row has 4 columns"},
		{start + "x,b,3\n", `in:3 (byte 25): column "OrderID" holds "x", which is not a whole number`},
		{start + "2,\"b\"c,3\n", "column 2 goes on after its closing quotation mark"},
		{start + "2,\"b,3\n3,c,4\n", "in:3 (byte 25): a quotation mark in this row is never closed"},
		{start + "2,\"b" + strings.Repeat("\n", 300), "not closed before the row is longer than 256B"},
		{"OrderID,Item,Cost\n", `in: no header names the column "Price"; the nearest is "OrderID,Item,Cost"`},
		{"1,a,2\n", "WithoutHeader()"},
		{"1,a,2\n" + start, "in:1 (byte 0): the row could be data, but lies above the header"},
		{"OrderID,Item,Price,Note\r1,a,2,\"x\ny\"\r2,b,3,z\r", "lines end with CR, but the file also has an LF"},
		{start + "2\n", "the row has one column, and the header has 3"},
		{"OrderID,Item,Price\r1,a,2\r1 2,b,3", `in:3 (byte 25): column "OrderID" holds "1 2"`},
		{"order id,Item,Price,ORDER_ID\n", `in:1 (byte 0): columns 1 and 4 of the header`},
	} {
		checkEverySplitFails(t, reader(abi.CSV, sale, abi.Dialect{}), c.text, c.want)
	}
}

// textOf draws strings that are made of the given pieces.
func textOf(most int, pieces ...string) *rapid.Generator[string] {
	join := func(drawn []string) string { return strings.Join(drawn, "") }
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, most), join)
}

func TestEveryRowArrivesOnceWhereverSplitsFall(t *testing.T) {
	cell := textOf(6, "a", "\n", "\n", `"`, ",", " ", `\`)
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
		r := reader(abi.CSV, twoStrings, abi.Dialect{})
		r.MaxRecord = rapid.SampledFrom([]int{29, 64, 1 << 20}).Draw(t, "limit") // no row is longer than 29 bytes
		got, err := readAll(r, text.String(), rapid.IntRange(1, 60).Draw(t, "split size"))
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q: got %q, %v; want %q", &text, got, err, want)
		}
	})
}

func TestARowOfSeparatorsTakesBoundedMemory(t *testing.T) {
	r := reader(abi.CSV, twoStrings, abi.Dialect{})
	r.MaxRecord = 8000
	_, err := readAll(r, "a,b\nx"+strings.Repeat(",", 7000), 10_000)
	if want := "more than 1000 columns"; !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

// Random texts of these few pieces are dense in the cases that a fuzzer is slow to reach.
func TestSplitsChangeNothingInAMalformedTable(t *testing.T) {
	header := rapid.SampledFrom([]string{"a,b\n", "\ufeffb\ta\r\n", "x,1\n\na,b\n", "a\n", ""})
	body := textOf(40, "x", "1", ",", ",", "\t", "\n", "\n", "\r", `"`, `"`, `\`, " ", "a,b\n", "x,1\n", "1.000", `"2,5"`)
	rapid.Check(t, func(t *rapid.T) {
		r := tableReader(rapid.Uint8().Draw(t, "options"))
		checkSplits(t, r, header.Draw(t, "header")+body.Draw(t, "body"), rapid.IntRange(1, 12).Draw(t, "split size"))
	})
}
