package parquet

import (
	"testing"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func TestListsOfEveryWriter(t *testing.T) {
	var (
		list    = &meta.ListType{}
		x       = leaf("x", required, meta.Int32, nil)
		number  = abi.Field{Kind: abi.Int}
		numbers = column(abi.List, number)
		structs = func(member abi.Field) abi.Field {
			return column(abi.List, abi.Field{Kind: abi.Struct, Fields: abi.Schema{member}})
		}
		values = plain[int32](1, 2, 3)
		// The rows are [1, 2], [], null and [3]. The first spans two pages.
		pages = []page{plainPage(1, levels("0"), levels("2"), values[:4]), plainPage(4, levels("1000"), levels("2102"), values[4:])}
	)
	for _, c := range []struct {
		repeated elements
		field    abi.Field
		want     string
	}{
		{group("list", repeated, nil, x), numbers, "[1, 2] [] null [3]"},
		{leaf("x", repeated, meta.Int32, nil), numbers, "[1, 2] [] null [3]"},
		{group("array", repeated, nil, x), structs(named("x", number)), "[{1}, {2}] [] null [{3}]"},
		{group("a_tuple", repeated, nil, x), structs(named("x", number)), "[{1}, {2}] [] null [{3}]"},
		{group("array", repeated, nil, x), structs(pointer(named("new", number))), "[{null}, {null}] [] null [{null}]"},
		{group("array", repeated, nil, x), structs(named("y", number)), `f: no column is called "a.y"; there are "x"`},
		{group("list", repeated, nil, x), column(abi.Int),
			`f: column "a" is a list, which cannot be read as int64: declare its field as []int32`},
	} {
		expect(t, oneColumn(4, group("a", optional, list, c.repeated), pages...).bytes(), newReader(abi.Schema{c.field}), c.want)
	}

	bare := oneColumn(2, leaf("a", repeated, meta.Int32, nil), plainPage(3, levels("010"), levels("110"), values[:8]))
	expect(t, bare.bytes(), newReader(abi.Schema{numbers}), "[1, 2] []")

	twice := group("a", required, list, group("array", repeated, list, leaf("array", repeated, meta.Int32, nil)))
	file := oneColumn(1, twice, plainPage(4, levels("0211"), levels("2212"), values)).bytes()
	expect(t, file, newReader(abi.Schema{column(abi.List, named("", numbers))}), "[[1, 2], [], [3]]")

	withNull := group("a", required, list, group("list", repeated, nil, leaf("element", optional, meta.Int32, nil)))
	file = oneColumn(1, withNull, plainPage(2, levels("01"), levels("21"), values[:4])).bytes()
	expect(t, file, newReader(abi.Schema{column(abi.List, pointer(number))}), "[1, null]")
	expect(t, file, newReader(abi.Schema{numbers}), `f, row 1: column "a.list.element" is null: declare it as the pointer *int64`)
}

func TestAMapIsSortedAndKeepsTheLastOfAKey(t *testing.T) {
	entry := group("key_value", repeated, nil, leaf("key", required, meta.ByteArray, nil), leaf("value", required, meta.Int32, nil))
	file := func(valueRepeats string) []byte {
		return newDraft(2, []elements{group("a", required, &meta.MapType{}, entry)},
			[]page{plainPage(4, levels("0110"), levels("1111"), plain("b", "a", "b", "c"))},
			[]page{plainPage(4, levels(valueRepeats), levels("1111"), plain[int32](1, 2, 3, 4))}).bytes()
	}
	schema := abi.Schema{column(abi.Map, abi.Field{Kind: abi.String}, abi.Field{Kind: abi.Int})}
	expect(t, file("0110"), newReader(schema), `{"a": 2, "b": 3} {"c": 4}`)
	expect(t, file("0101"), newReader(schema), `f: column "a.key_value.value": the Parquet data is damaged: its levels disagree`)
}

func TestAStructIsReadWholeOrByItsMembers(t *testing.T) {
	stored := group("a", optional, nil, leaf("x", optional, meta.Int32, nil))
	file := oneColumn(3, stored, plainPage(3, levels("210"), plain[int32](7))).bytes()
	x := pointer(named("x", column(abi.Int)))
	whole := abi.Schema{column(abi.Struct, x)}
	expect(t, file, newReader(whole), "{7} {null} null")
	expect(t, file, newReader(whole, abi.Condition{Test: abi.IsNotNull}), "{7} {null}")
	expect(t, file, newReader(abi.Schema{named("A.X", x)}), "7 null null")
}
