package advice

import "testing"

func TestIn(t *testing.T) {
	for message, want := range map[string][2]string{
		"read the file WithDayFirst() or WithMonthFirst()": {
			"read the file with options(day_first=True) or with options(day_first=False)",
			"read the file with_day_first() or with_month_first()",
		},
		"with mr.WriteCSV or mr.WriteJSONLines": {"with write_csv or write_json_lines", "with write_csv or write_json_lines"},
		"\"a\" is null: declare it as the pointer *int64, or tag it `parquet:\",optional\"` to read null as zero\n  input": {
			"\"a\" is null: let its type be None too\n  input", "\"a\" is null: make it an Option\n  input",
		},
		"tag the field with `csv:\"another name\"` or `csv:\",optional\"`": {pythonRename, rustRename},
	} {
		if got := [2]string{In("python", message), In("rust", message)}; got != want || In("", message) != message {
			t.Errorf("%s: got %q", message, got)
		}
	}
}
