package format

import (
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// readCell returns the value of a file's one cell, or the error.
func readCell(column abi.Field, dialect abi.Dialect, cell string) string {
	column.Name, dialect.Separator = "n", ';'
	got, err := readAll(reader(abi.CSV, abi.Schema{column}, dialect), "k;n\nx;"+cell+"\n", 1000)
	if err != nil {
		return err.Error()
	}
	return strings.Join(got, " and ")
}

func TestCells(t *testing.T) {
	var (
		integer, float = abi.Field{Kind: abi.Int}, abi.Field{Kind: abi.Float64}
		unnamed        = abi.Dialect{}
		comma, point   = abi.Dialect{DecimalComma: true}, abi.Dialect{DecimalPoint: true}
	)
	for _, c := range []struct {
		column  abi.Field
		dialect abi.Dialect
		values  map[string]string
		refused map[string]string
	}{
		{integer, unnamed, map[string]string{
			"1e+05": "100000", "-1.5E3": "-1500", "12.0": "12", "1200e-2": "12", "0e999": "0", "+007": "7",
			"9.223372036854775807e18": "9223372036854775807", "9007199254740993e0": "9007199254740993",
			"1,000,000": "1000000", "1.000.000": "1000000", "1'234": "1234", "1 234": "1234",
		}, map[string]string{
			"9.223372036854775808e18": "too large", "1e999999999": "too large", "1e99999999999": "too large",
			"1e-1": "not a whole", "1.5": "not a whole", "e5": "not a whole", "1e": "not a whole", "0x10": "not a whole",
			"2.000": "may be 2000 or 2.000", "1,234": "WithDecimalPoint() or WithDecimalComma()",
			"": "is empty", "NA": `stands for no value: to read that as zero, tag its field`,
		}},
		{abi.Field{Kind: abi.Uint, Bits: 8}, unnamed, map[string]string{"2.55e2": "255", "+1": "1", "-0": "0"},
			map[string]string{"256": "too large", "2.56e2": "too large", "-1": "from zero up"}},
		{float, unnamed, map[string]string{
			"2,5": "2.5", "0,125": "0.125", "1.299": "1.299", "1.299,99": "1299.99", "1,234.5": "1234.5",
			"\u22121\u00a0234,567": "-1234.567", "1234,567": "1234.567", "1,5e3": "1500", "NaN": "NaN",
		}, map[string]string{
			"1,234": "may be 1234 or 1.234", "1,23.4": "not a number", "1.2.3": "not a number", "1 2": "not a number",
			"1 234.567,8": "not a number", "1e999": "too large",
		}},
		{float, comma, map[string]string{"1,234": "1.234", "1.299": "1299", "1.000,5": "1000.5"},
			map[string]string{"2.5": "not a number", "0.125": "not a number", "1 234.5": "not a number"}},
		{float, point, map[string]string{"1,234": "1234", "1.299": "1.299"},
			map[string]string{"2,5": "not a number", "1.299,99": "not a number"}},
		// This float32 comes out wrong if it is rounded to a float64 first.
		{abi.Field{Kind: abi.Float32}, unnamed, map[string]string{"7.038531e-26": "7.038531e-26"},
			map[string]string{"1e39": "too large"}},
		{abi.Field{Kind: abi.Int, Optional: true}, unnamed, map[string]string{
			"": "0", "NA": "0", "NULL": "0", "null": "0", `\N`: "0", "#N/A": "0", "None": "0", "nan": "0",
		}, map[string]string{"soon": "not a whole"}},
		{abi.Field{Kind: abi.Bool, Optional: true}, unnamed, map[string]string{"YES": "true", "n": "false", "NA": "false"},
			map[string]string{"2": "not true or false"}},
		{abi.Field{Kind: abi.String, Optional: true}, unnamed, map[string]string{"NA": `"NA"`, "1,0": `"1,0"`}, nil},
	} {
		for cell, want := range c.values {
			if got := readCell(c.column, c.dialect, cell); got != want {
				t.Errorf("%q as %+v: got %s, want %s", cell, c.column, got, want)
			}
		}
		for cell, want := range c.refused {
			if got := readCell(c.column, c.dialect, cell); !strings.Contains(got, want) {
				t.Errorf("%q as %+v: got %s, want an error with %q", cell, c.column, got, want)
			}
		}
	}
}

func TestAnInputHasOneDecimalMark(t *testing.T) {
	r := reader(abi.CSV, sale[2:], abi.Dialect{})
	const mixed = "k;Price\nx;1.299,99\ny;1.299\n"
	checkEverySplitFails(t, r, mixed, `"1.299" at in, byte 19: its point may separate thousands, `+
		`since the input also has "1.299,99" at in, byte 8: read it WithDecimalComma() or WithDecimalPoint()`)
	checkEverySplitFails(t, r, "k;Price\ny;-1.299\nx;2,5\n", "WithDecimalComma()")
	checkEverySplit(t, r, "k;Price\nx;2,5\ny;0.125\nz;2.5\n", "2.5", "0.125", "2.5")

	r.Source.Dialect.DecimalComma = true
	checkEverySplit(t, r, mixed, "1299.99", "1299")
}
