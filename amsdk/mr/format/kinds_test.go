package format

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func write(format abi.Format, schema abi.Schema, records ...string) (string, error) {
	var text strings.Builder
	w, err := NewWriter(&text, abi.Stage{Sink: abi.Sink{Format: format, Header: format == abi.CSV}, Value: schema})
	if err != nil {
		return "", err
	}
	for _, record := range records {
		err = errors.Join(err, w.Add(abi.AppendRecord(nil, nil, []byte(record))))
	}
	err = errors.Join(err, w.Flush())
	return text.String(), err
}

var visit = abi.Schema{
	nullable(field("note", abi.String)), field("day", abi.Date), nullable(field("at", abi.Time)), field("paid", abi.Decimal),
	nullable(field("from", abi.Struct, field("city", abi.String), nullable(field("zip", abi.Int)))),
	listOf("tags", field("", abi.String)), mapOf("counts", abi.Int, field("", abi.Bool)),
}

func TestHowEachKindIsWritten(t *testing.T) {
	const objects = `{"note":"","day":"2026-03-01","at":"2026-03-01T14:30:00.5Z","paid":1.50,"from":{"city":"","zip":null},` +
		`"tags":["a","b"],"counts":{"-1":true,"2":false}}` + "\n" +
		`{"note":null,"day":"1969-12-31","at":null,"paid":-12345678901234567890.123,"from":null,"tags":[],"counts":null}` + "\n"
	records, err := readEncoded(jsonReader(visit...), "in", objects, len(objects))
	if err != nil {
		t.Fatal(err)
	}
	for format, want := range map[abi.Format]string{
		abi.JSONLines: objects,
		abi.CSV: "note,day,at,paid,from.city,from.zip,tags,counts\n" +
			`"",2026-03-01,2026-03-01T14:30:00.5Z,1.50,"",,"[""a"",""b""]","{""-1"":true,""2"":false}"` + "\n" +
			",1969-12-31,,-12345678901234567890.123,,,[],\n",
		abi.TSV: "\"\"\t2026-03-01\t2026-03-01T14:30:00.5Z\t1.50\t\"\"\t\t[\"a\",\"b\"]\t{\"-1\":true,\"2\":false}\n" +
			"\t1969-12-31\t\t-12345678901234567890.123\t\t\t[]\t\n",
	} {
		if got, err := write(format, visit, records...); got != want {
			t.Errorf("%v: got %s, %v; want %s", format, got, err, want)
		}
	}
}

func TestNullableBytesAreWrittenAsBytes(t *testing.T) {
	for _, format := range []abi.Format{abi.CSV, abi.TSV, abi.JSONLines, abi.Raw} {
		want, _ := write(format, abi.Schema{field("b", abi.Bytes)}, "", "", "[1]")
		if got, err := write(format, abi.Schema{nullable(field("b", abi.Bytes))}, "\x00", "\x01", "\x01[1]"); got != want || err != nil {
			t.Errorf("%v: got %q, %v; want %q", format, got, err, want)
		}
	}
}

func TestWhatIsOmittedReadsBack(t *testing.T) {
	var schema abi.Schema
	for _, f := range append(visit[:6:6], field("when", abi.Time)) {
		f.Path = []abi.Member{{Name: f.Name, Omit: true}}
		schema = append(schema, f)
	}
	const objects = "{}\n" + `{"note":"","paid":0.0,"tags":[]}` + "\n"
	records, _ := readEncoded(jsonReader(schema...), "in", objects, len(objects))
	if got, err := write(abi.JSONLines, schema, records...); got != objects {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestNullsInCells(t *testing.T) {
	r := reader(abi.CSV, abi.Schema{nullable(field("s", abi.String)), nullable(field("d", abi.Date))}, abi.Dialect{})
	checkEverySplit(t, r, "s,d\n,NA\n\"\",\"\"\n\n,\nNULL,\\N\n ,NaT\n,,,\n",
		"{null, null}", `{"", null}`, "{null, null}", `{"NULL", null}`, `{" ", null}`)
	checkEverySplitFails(t, r, "s,day\nx,2026-03-01\n", `no header names the column "d"`)
	r.Source.Columns[1].Optional = true
	checkEverySplit(t, r, "s,day\nx,2026-03-01\n", `{"x", null}`)

	r = reader(abi.CSV, abi.Schema{nullable(field("s", abi.String)), field("d", abi.Date)}, abi.Dialect{})
	checkEverySplit(t, r, "s,d\n,\nx,1 Mar 2026\n", `{"x", 2026-03-01}`)
	checkEverySplitFails(t, r, "s,d\nx,\n", "make it a pointer")
}

func TestDecimalsHaveTheMarksOfFloats(t *testing.T) {
	r := reader(abi.CSV, abi.Schema{field("n", abi.Decimal)}, abi.Dialect{})
	checkEverySplit(t, r, "k;n\nx;1.299,90\nx;-2,50\nx;1 000\nx;1e2\nx;0.125\n", "1299.90", "-2.50", "1000", "100", "0.125")
	checkEverySplitFails(t, r, "k;n\nx;1,299\n", "may be 1299 or 1.299")
	checkEverySplitFails(t, r, "k;n\nx;1.299\nx;2,5\n", "its point may separate thousands")
	checkEverySplitFails(t, r, "k;n\nx;1e40\n", "has more than 38 digits")
}

func TestWhatIsWrongInANestedValueIsNamed(t *testing.T) {
	for members, want := range map[string]string{
		`"tags":["a",null]`:             `"tags" has an element, number 2, that is null: make the elements pointers`,
		`"tags":"a"`:                    "is not an array",
		`"from":[]`:                     "is not an object",
		`"from":{"zip":"x"}`:            `"from" is an object in which the member "zip" holds "x", which is not a whole number`,
		`"counts":{"x":true}`:           `has the key "x", which is not a whole number`,
		`"counts":{"1":2}`:              `has a value for "1" that holds "2", which is not true or false`,
		`"counts":{"1":true,"01":true}`: "has the key 1 twice",
		`"at":1772375400`:               "WithTimeUnit(unit)",
	} {
		checkEverySplitFails(t, jsonReader(visit...), `{"day":"2026-03-01","paid":"1",`+members+"}", want)
	}
	checkEverySplitFails(t, reader(abi.CSV, visit[5:6], abi.Dialect{}), "tags\n['a']\n", "is not JSON, as the cell of a list must be")
}

func TestFoldersFillTheColumnsThatAFileLacks(t *testing.T) {
	columns := abi.Schema{field("n", abi.Int), field("a", abi.String), field("b", abi.String)}
	verbatim := abi.Dialect{NoHeader: true, NoQuotes: true, Verbatim: true}
	for _, c := range []struct {
		r                *Reader
		path, text, want string
	}{
		{reader(abi.CSV, columns, abi.Dialect{}), "n=7/f", "Title\nb;a\ny;x\n", `[{7, "x", "y"}]`},
		{reader(abi.CSV, columns, abi.Dialect{}), "n=seven/f", "b,a,n\ny,x,1\n", `[{1, "x", "y"}]`},
		{reader(abi.CSV, columns, abi.Dialect{}), "n=seven/f", "b,a\ny,x\n", `the folder n=seven holds "seven"`},
		{reader(abi.CSV, columns[:1], abi.Dialect{}), "n=7/f", "b;a\n1,5;x\n2;y\n", "[7 7]"},
		{reader(abi.CSV, columns, abi.Dialect{NoHeader: true}), "n=7/f", "\nx,y\n", `[{7, "x", "y"}]`},
		{reader(abi.CSV, columns, abi.Dialect{NoHeader: true}), "n=7/f", "1,x,y\n", `[{1, "x", "y"}]`},
		{reader(abi.TSV, columns, verbatim), "n=7/f", "x\ty\nv\tw\n", `[{7, "x", "y"} {7, "v", "w"}]`},
		{jsonReader(columns...), "n=7/b=/f", `{"a":"x"}` + "\n" + `{"n":1,"b":"y"}`, `[{7, "x", ""} {1, "", "y"}]`},
		{jsonReader(columns[:1]...), "n=7/f", `{"a":"x"}`, "[7]"},
		{jsonReader(columns[:1]...), "n=seven/f", `{"n":1}`, "[1]"},
		{jsonReader(columns[:1]...), "n=seven/f", `{"a":"x"}`, `the folder n=seven holds "seven"`},
	} {
		for size := 1; size <= len(c.text); size++ {
			if got := fmt.Sprint(readPath(c.r, c.path, c.text, size)); !strings.Contains(got, c.want) {
				t.Errorf("%q at %s in sections of %d: got %s, want %s", c.text, c.path, size, got, c.want)
				break
			}
		}
	}
}

func TestPartitionedTSVHoldsNoTabs(t *testing.T) {
	router, _ := NewRouter(abi.Output{Sink: abi.Sink{Format: abi.TSV, Folders: []int{0}}, Value: twoStrings})
	w, _ := NewWriter(io.Discard, abi.Stage{}.Writing(router.Files()))
	if err := w.Add(abi.AppendRecord(nil, nil, []byte("x\ty"))); !strings.Contains(fmt.Sprint(err), "holds a tab") {
		t.Errorf("got %v", err)
	}
}

func TestFlattenedMembersFillAStructThatCanBeNull(t *testing.T) {
	r := jsonReader(nullable(field("a.ShipTo", abi.Struct, field("city", abi.String), visit[4])))
	text := `{"a.ship_to.city":"x","a.ship_to.from.zip":7}` + "\n" + `{"a.ShipTo.city":null,"a.b":1}` + "\n" + `{"a":{"shipTo.city":"y"}}`
	checkEverySplit(t, r, text, `{"x", {"", 7}}`, "null", `{"y", null}`)
}

func TestOnlyRowsThatMeetTheConditionsAreRead(t *testing.T) {
	columns := abi.Schema{field("id", abi.Int), nullable(field("s", abi.String)), field("m", abi.Decimal), listOf("l", field("", abi.Int))}
	texts := map[abi.Format]string{
		abi.CSV:       "id,s,m,l\n1,a,1.50,[]\n2,,1.5,\n3,a\x00,2,[1]\n",
		abi.JSONLines: `{"id":1,"s":"a","m":1.50,"l":[]}` + "\n" + `{"id":2,"m":1.5}` + "\n" + `{"id":3,"s":"a\u0000","m":2,"l":[1]}`,
	}
	where := func(column int, test abi.Test, literals ...string) []abi.Condition {
		return []abi.Condition{condition(t, columns, column, test, literals...)}
	}
	for _, c := range []struct {
		path  string
		where []abi.Condition
		want  string
	}{
		{"f", where(1, abi.In, "a"), "1"}, {"f", where(1, abi.In, "a\x00"), "3"}, {"f", where(1, abi.NotIn, "a"), "3"},
		{"f", where(1, abi.IsNull), "2"}, {"f", where(3, abi.IsNotNull), "13"}, {"f", where(2, abi.AtMost, "1.500"), "12"},
		{"f", append(where(0, abi.Above, "1"), where(2, abi.Below, "2")...), "2"},
		{"id=1/f", where(0, abi.Above, "1"), ""}, {"id=2/f", where(0, abi.Above, "1"), "23"},
	} {
		for format, text := range texts {
			r := reader(format, columns, abi.Dialect{})
			r.Source.Where, r.Source.ZeroBytes = c.where, true
			records, err := readPath(r, c.path, text, 10)
			got := ""
			for _, record := range records {
				got += record[1:2]
			}
			if got != c.want || err != nil {
				t.Errorf("%v at %s where %+v: got the rows %s, %v; want %s", format, c.path, c.where, got, err, c.want)
			}
		}
	}
}

func TestAConditionHidesNoFaultOfAFile(t *testing.T) {
	r := reader(abi.CSV, sale, abi.Dialect{})
	r.Source.Where = []abi.Condition{condition(t, sale, 1, abi.In, "a")}
	checkEverySplitFails(t, r, "OrderID;Item;Price\n1;a;1.299\n2;b;2,5\n", "its point may separate thousands")
	checkEverySplitFails(t, r, "OrderID,Item,Price\n1,a,2\nprice,item,order_id\n4,a,3\n", "a header whose columns differ")
}
