package format

import (
	"bytes"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func nullable(f abi.Field) abi.Field {
	f.Nullable = true
	return f
}

func field(name string, kind abi.Kind, fields ...abi.Field) abi.Field {
	return abi.Field{Name: name, Kind: kind, Fields: fields}
}

func condition(t *testing.T, columns abi.Schema, column int, test abi.Test, literals ...string) abi.Condition {
	t.Helper()
	c := abi.Condition{Column: column, Test: test}
	for _, literal := range literals {
		value, err := ParseLiteral(&columns[column], literal)
		if err != nil {
			t.Fatal(err)
		}
		c.Values = append(c.Values, value)
	}
	return c
}

func TestFolderValues(t *testing.T) {
	columns := abi.Schema{field("ShipDay", abi.Date), nullable(field("n", abi.Int)), field("city", abi.String)}
	for path, want := range map[string]string{
		"ship_day=2026-03-01/n=7/city=a%2Fb%3d+%zz%4/f":                     `{2026-03-01, 7, "a/b=+%zz%4"}`,
		"s3://b/n=1/city=x/n=" + NullFolder + "/city=/ShipDay=20260301/n=2": `{2026-03-01, null, ""}`,
		"shipday=1970-01-01/n=NULL/city=NULL/f":                             `{1970-01-01, null, "NULL"}`,
		"in/n=x/f":                                                          `in/n=x/f: for the column "n", the folder n=x holds "x"`,
		"n=/f":                                                              `holds "", which is not a whole number`,
		"city=" + NullFolder + "/f":                                         "make its field a pointer",
	} {
		values, err := FolderValues(abi.Source{Columns: columns}, path)
		got := Describe(columns, bytes.Join(values, nil))
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
	if values, err := FolderValues(abi.Source{Columns: columns}, "city=/other=1/f"); err != nil || values[0] != nil || values[2] == nil {
		t.Errorf("got %q, %v; want a value for the city alone", values, err)
	}
}

func TestPassesOver(t *testing.T) {
	columns := abi.Schema{field("city", abi.String), nullable(field("n", abi.Int))}
	source := abi.Source{Columns: columns, Where: []abi.Condition{
		condition(t, columns, 0, abi.In, "Oslo", "Rome"), condition(t, columns, 1, abi.Below, "10"),
	}}
	for path, want := range map[string]bool{
		"f": false, "city=Oslo/n=9/f": false, "n=x/f": false, "city=Bern": false,
		"city=Bern/f": true, "city=Oslo/n=10/f": true, "n=" + NullFolder + "/f": true,
	} {
		if got := PassesOver(source, path); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
}

func TestDescribe(t *testing.T) {
	descending := nullable(field("", abi.String))
	descending.Descending = true
	schema := abi.Schema{
		descending,
		field("", abi.Map, field("", abi.Bool), nullable(field("", abi.List, field("", abi.Bool)))),
		field("", abi.Struct, field("", abi.Bool), field("", abi.String)),
	}
	data := append(abi.Flip([]byte("\x01a\x00\x01")), "\x01\x00\x00\x01\x01\x01\x01\x01\x01\x00\x00\x00\x01z"...)
	for length, want := range map[int]string{
		len(data): `{"a", {false: null, true: [true, false]}, {true, "z"}}`, 9: `{"a", {false: null, true: ...}}`, 2: "{...}",
	} {
		if got := Describe(schema, data[:length]); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
