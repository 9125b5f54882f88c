package format

import (
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func tagged(name string, kind abi.Kind) abi.Field {
	return abi.Field{Name: name, Kind: kind, Path: []abi.Member{{Name: name, Tagged: true}}}
}

func jsonReader(columns ...abi.Field) *Reader { return reader(abi.JSONLines, columns, abi.Dialect{}) }

func TestJSONLines(t *testing.T) {
	r := jsonReader(
		abi.Field{Name: "id", Kind: abi.Uint, Optional: true},
		abi.Field{Name: "User.Name", Kind: abi.String},
		abi.Field{Name: "tags", Kind: abi.Bytes},
	)
	text := "\ufeff" + `{"ID": 9, "id": 1, "x": {"id": [2, "}\""]}, "user": {"name": "a\n\u00e9"}, "tags": [1, {}] }` + "\r\n" +
		"\n" +
		`{"user.name":7,"id":"2","tags":null}` + "\n" +
		`{"id":1e+05,"user":{"name":"` + "\xe9" + `\t"}}` + "\n" +
		`{"user": null}`
	checkEverySplit(t, r, text, `{1, "a\né", "[1, {}]"}`, `{2, "7", ""}`, `{100000, "\xe9\t", ""}`, `{0, "", ""}`)
}

func TestATagMatchesOnlyItsOwnName(t *testing.T) {
	r := jsonReader(tagged("id", abi.String), tagged("name", abi.String))
	checkEverySplit(t, r, `{"_id":"65f0","name":"x"}`, `{"", "x"}`)
	checkEverySplit(t, r, `{"_id":"65f0","ID":"7","Name":"x"}`, `{"7", "x"}`)

	r = jsonReader(tagged("http.method", abi.String))
	checkEverySplit(t, r, `{"http":{"method":"PUT"},"http.method":"GET"}`, `"GET"`)
}

func TestTheClosestMemberWins(t *testing.T) {
	r := jsonReader(abi.Field{Name: "ID", Kind: abi.String})
	checkEverySplit(t, r, `{"_id":"65f0","id":"7"}`+"\n"+`{"id":"8","_id":"65f1","i_d":"9"}`, `"7"`, `"8"`)

	r = jsonReader(abi.Field{Name: "Source.ID", Kind: abi.Int})
	checkEverySplit(t, r, `{"_source":{"ID":1},"source":{"id":2}}`, "2")
}

func TestNumbersAsPythonWritesThem(t *testing.T) {
	r := jsonReader(
		abi.Field{Name: "k", Kind: abi.String},
		abi.Field{Name: "f", Kind: abi.Float64},
		abi.Field{Name: "n", Kind: abi.Int, Optional: true},
	)
	checkEverySplit(t, r, `{"k":"x NaN","other":[NaN,Infinity],"f":-Infinity,"n":NaN}`, `{"x NaN", -Inf, 0}`)
	checkEverySplit(t, r, `{"f": NaN, "n": "NA"}`, `{"", NaN, 0}`)
	for _, line := range []string{`{"f":1NaN}`, `{"f":NaN1}`, `{NaN:1}`, `{"f":nan}`, `{"f":NaN,"k":"\NaN"}`} {
		checkEverySplitFails(t, r, line, "the line is not JSON")
	}
}

func TestAFileMustHaveSomeField(t *testing.T) {
	name := abi.Field{Name: "Name", Kind: abi.String}
	const others = "\n{}\n" + `{"title":"a"}` + "\n" + `{"title":"b"}` + "\n"
	r := jsonReader(name)
	skipping(r)
	checkEverySplitFails(t, r, others, `in: no member matches any field: the file has members such as "title"`)
	checkEverySplit(t, r, others+`{"name":"c"}`, `""`, `""`, `""`, `"c"`)
	checkEverySplit(t, r, "{}\n", `""`)

	name.Optional = true
	checkEverySplit(t, jsonReader(name), others, `""`, `""`, `""`)
}

func TestWhatIsWrongWithJSONIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"\n{\"Item\": \n":                        "in:2 (byte 1): the line is not JSON",
		`{"OrderID": null}`:                      `"OrderID" is missing or null`,
		"[\n{}\n]\n":                             "may be JSON and not JSON Lines",
		"7\n":                                    "not an object",
		`{"OrderID": 1, "Item": [1]}`:            "needs a field that is a slice or a json.RawMessage",
		`{"OrderID": 1, "price": 1, "PRICE": 2}`: `"price" and "PRICE" could both be "Price"`,
	} {
		checkEverySplitFails(t, jsonReader(sale...), text, want)
	}
	checkEverySplitFails(t, jsonReader(sale[1], sale[1]), `{"Item":"a"}`, `two fields are called "Item"`)
}
