package parquet

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func TestConditionsSelectExactlyTheirRows(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, field := range everyShape {
		if field.Kind.IsNested() {
			continue
		}
		// A list follows, so that rows of a nested field are passed over too.
		schema := abi.Schema{field, named("list", column(abi.List, abi.Field{Kind: abi.Int}))}
		rows := randomRows(random, schema, 3000)
		slices.SortFunc(rows, slices.Compare)
		file := written(schema, 1, rows...)
		cells := must(readValues(newReader(schema[:1]), whole("f", file)))
		pruned := int64(0)
		for test := range abi.IsNotNull + 1 {
			c, value := abi.Condition{Test: test}, cells[len(cells)/3+random.IntN(len(cells)/3)]
			if field.Nullable {
				value = value[1:]
			}
			if test < abi.IsNull {
				c.Values = [][]byte{value}
			}
			var want [][]byte
			for i, cell := range cells {
				isNull := field.Nullable && cell[0] == abi.Null
				if field.Nullable {
					cell = cell[1:]
				}
				if isNull && test == abi.IsNull || !isNull && c.Holds(field.Kind, cell) {
					want = append(want, rows[i])
				}
			}
			r := newReader(schema, c)
			if got := must(readValues(r, whole("f", file))); !slices.EqualFunc(got, want, slices.Equal) {
				t.Errorf("%s %v: got %d rows, want %d", field.Name, test, len(got), len(want))
			}
			if test < abi.IsNull {
				pruned += r.Counts[groupsPruned]
			}
		}
		if pruned == 0 {
			t.Errorf("%s: no row group of a sorted file was pruned", field.Name)
		}
	}
}

func TestOnlySoundStatisticsPrune(t *testing.T) {
	type stats = meta.Statistics
	var (
		floats  = oneColumn(2, leaf("a", required, meta.Double, nil), plainPage(2, plain(1, math.NaN())))
		texts   = oneColumn(2, leaf("a", required, meta.ByteArray, nil), plainPage(2, plain("apple", "é")))
		numbers = oneColumn(2, leaf("a", required, meta.Int32, nil), plainPage(2, plain[int32](-1, 5)))
		nulls   = oneColumn(2, leaf("a", optional, meta.Int32, nil), plainPage(2, levels("01"), plain[int32](5)))
		one     = stats{MinValue: plain(1.0), MaxValue: plain(1.0)}
		five    = stats{MinValue: plain[int32](5), MaxValue: plain[int32](5), NullCount: 1}

		float, text, number = column(abi.Float64), column(abi.String), column(abi.Int)
	)
	for i, c := range []struct {
		file     *draft
		stats    stats
		field    abi.Field
		test     abi.Test
		literal  string
		want     string
		isPruned bool
	}{
		{floats, one, float, abi.Above, "2", "NaN", false},
		{floats, one, float, abi.NotIn, "1", "NaN", false},
		{floats, one, float, abi.In, "2", "", true},
		{floats, stats{MinValue: plain(math.NaN()), MaxValue: plain(math.NaN())}, float, abi.Below, "2", "1", false},
		{texts, stats{Min: []byte("é"), Max: []byte("é")}, text, abi.Below, "b", `"apple"`, false},
		{texts, stats{MinValue: []byte("a"), MaxValue: []byte("\xc4")}, text, abi.In, "é", `"é"`, false},
		{texts, stats{MinValue: []byte("a"), MaxValue: []byte("\xc4")}, text, abi.Below, "a", "", true},
		{numbers, stats{Min: plain[int32](-1), Max: plain[int32](5)}, number, abi.Above, "5", "", true},
		{numbers, stats{MinValue: plain[int32](5), MaxValue: plain[int32](-1)}, number, abi.Above, "0", "5", false},
		{nulls, five, number, abi.Below, "1", "", true},
		{nulls, five, abi.Field{Name: "a", Kind: abi.Int, Optional: true}, abi.Below, "1", "0", false},
	} {
		c.file.chunk().Statistics, c.file.ColumnOrders = c.stats, []meta.ColumnOrder{{Value: &meta.TypeDefinedOrder{}}}
		r := newReader(abi.Schema{c.field}, condition(c.field, c.test, c.literal))
		if got := outcome(r, whole("f", c.file.bytes())); got != c.want || (r.Counts[groupsPruned] == 1) != c.isPruned {
			t.Errorf("case %d: got %q with %v", i, got, r.Counts)
		}
	}
}
