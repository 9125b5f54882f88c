package parquet

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

var everyShape = abi.Schema{
	{Name: "int", Kind: abi.Int, Nullable: true},
	{Name: "uint", Kind: abi.Uint},
	{Name: "bool", Kind: abi.Bool, Nullable: true},
	{Name: "float", Kind: abi.Float64},
	{Name: "date", Kind: abi.Date},
	{Name: "time", Kind: abi.Time, Precision: 6, Nullable: true},
	{Name: "price", Kind: abi.Decimal, Precision: 15, Scale: 2},
	{Name: "long", Kind: abi.Decimal, Precision: 38, Scale: 2},
	{Name: "inner.duration", Kind: abi.Int, Duration: true},
	named("lists", column(abi.List, named("", column(abi.List, abi.Field{Kind: abi.String, Nullable: true})))),
	named("map", column(abi.Map, abi.Field{Kind: abi.Int}, named("", column(abi.Struct, column(abi.List, abi.Field{Kind: abi.Bool}))))),
	{Name: "text", Kind: abi.String},
}

func randomRows(random *rand.Rand, schema abi.Schema, count int) (rows [][]byte) {
	for range count {
		rows = append(rows, appendRandom(nil, random, schema, true))
	}
	return rows
}

func appendInt(dst []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(n)^abi.SignBit)
}

func appendRandom(dst []byte, random *rand.Rand, schema abi.Schema, last bool) []byte {
	for i, f := range schema {
		n, last := random.Int64N(1<<random.IntN(20))-100, last && i == len(schema)-1
		if f.Nullable && random.IntN(8) == 0 {
			dst = append(dst, abi.Null)
			continue
		} else if f.Nullable {
			dst = append(dst, abi.Present)
		}
		switch text := strings.Repeat(fmt.Sprint(n, "\x00"), random.IntN(9)); f.Kind {
		case abi.String:
			if last {
				dst = append(dst, text...)
			} else {
				dst = abi.AppendEscaped(dst, []byte(text))
			}
		case abi.Bool:
			dst = append(dst, byte(n&1))
		case abi.Float64:
			dst = binary.BigEndian.AppendUint64(dst, abi.FloatBits(float64(n)/3))
		case abi.Time:
			dst = abi.AppendTime(dst, n, 1000*random.IntN(1e6))
		case abi.Decimal:
			dst = abi.AppendDecimal(dst, decimal.New(n, 2).Mul(decimal.New(1<<f.Precision/64, 0)).Mul(decimal.New(1<<f.Precision/256, 0)))
		case abi.Struct:
			dst = appendRandom(dst, random, f.Fields, last)
		case abi.List, abi.Map:
			for key := range random.Int64N(4) {
				dst = append(dst, abi.Present)
				if f.Kind == abi.Map {
					dst = appendInt(dst, key)
				}
				dst = appendRandom(dst, random, f.Fields[len(f.Fields)-1:], false)
			}
			dst = append(dst, abi.Null)
		default:
			dst = appendInt(dst, n)
		}
	}
	return dst
}

func TestEveryRowArrivesOnceWhereverSectionsFall(t *testing.T) {
	want := randomRows(rand.New(rand.NewPCG(1, 2)), everyShape, 5000)
	file := written(everyShape, 64<<10, want...)
	for _, sections := range []int64{1, 2, 7, 100} {
		var got [][]byte
		r, s := newReader(everyShape), whole("f", file)
		for i := range sections {
			s.Start, s.End = s.Size*i/sections, s.Size*(i+1)/sections
			got = append(got, must(readValues(r, s))...)
		}
		if !slices.EqualFunc(got, want, slices.Equal) || r.Counts[groupsRead] < 3 || r.Counts[filesRead] != 1 {
			t.Errorf("%d sections gave %d rows, which differ from those written, or counted %v", sections, len(got), r.Counts)
		}
	}
}

func TestFlatRowsOfAnyFieldsComeBackAsWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	flat := slices.DeleteFunc(slices.Clone(everyShape), func(f abi.Field) bool { return f.Kind.IsNested() })
	for range 100 {
		var schema abi.Schema
		for i := range 1 + random.IntN(5) {
			field := named(fmt.Sprint(i), flat[random.IntN(len(flat))])
			field.Nullable = random.IntN(3) == 0
			schema = append(schema, field)
		}
		// Few different rows make dictionaries.
		rows, want := randomRows(random, schema, 1+random.IntN(1<<random.IntN(10))), make([][]byte, 1500)
		for i := range want {
			want[i] = rows[random.IntN(len(rows))]
		}
		got := must(readValues(newReader(schema), whole("f", written(schema, 1<<20, want...))))
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("the rows of %+v differ", schema)
		}
	}
}

type meteredFile struct {
	io.ReaderAt
	reads, bytes int
}

func (m *meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	m.reads, m.bytes = m.reads+1, m.bytes+len(p)
	return m.ReaderAt.ReadAt(p, offset)
}

func TestOnlyTheNamedColumnsAreFetchedInFewReadsAndBoundedMemory(t *testing.T) {
	const columns, pages, pageRows = 6, 64, 2048
	const chunkSize = pages * pageRows * 8
	var schema abi.Schema
	var leaves []elements
	for i := range columns {
		schema = append(schema, abi.Field{Name: fmt.Sprint(i), Kind: abi.Int})
		leaves = append(leaves, leaf(fmt.Sprint(i), required, meta.Int64, nil))
	}
	chunk := slices.Repeat([]page{plainPage(pageRows, make([]byte, 8*pageRows))}, pages)
	file := newDraft(pages*pageRows, leaves, slices.Repeat([][]page{chunk}, columns)...).bytes()
	for _, c := range []struct {
		columns              abi.Schema
		maxRecord, mostReads int
	}{
		{nil, 8 << 20, 1},
		{schema[1:3], 8 << 20, 2},
		{abi.Schema{schema[4], schema[0]}, 8 << 20, 3},
		{schema, 256 << 10, 100}, // the row group is four times the memory
		{schema[:1], 16 << 10, 70},
	} {
		r, s, rows := newReader(c.columns), whole("f", file), 0
		metered := &meteredFile{ReaderAt: s.File}
		r.MaxRecord, s.File = c.maxRecord, metered
		memory := allocated(func() {
			must(0, r.Start(s))
			for batch, n := []byte(nil), 1; n > 0; rows += n {
				var err error
				batch, n, err = r.Fill(batch[:0], 4096)
				must(0, err)
			}
		})
		tooMuch := metered.bytes > len(c.columns)*chunkSize+100<<10 || memory > uint64(recordsOfMemory*c.maxRecord+200<<10)
		if rows != pages*pageRows || metered.reads > c.mostReads || tooMuch {
			t.Errorf("%d columns: %d rows took %d reads, of %d bytes, and %d of memory",
				len(c.columns), rows, metered.reads, metered.bytes, memory)
		}
	}
}

func TestColumnsAreFoundByName(t *testing.T) {
	number := func(name string) abi.Field { return named(name, column(abi.Int)) }
	var leaves []elements
	var chunks [][]page
	for i, name := range []string{"order_id", "ID", "Id", "day", "from.city"} {
		leaves, chunks = append(leaves, leaf(name, required, meta.Int32, nil)), append(chunks, []page{plainPage(1, plain(int32(i)))})
	}
	file := newDraft(1, leaves, chunks...).bytes()
	expect(t, file, newReader(abi.Schema{number("Id"), number("OrderID"), number("From.City")}), "{2, 0, 4}")
	expect(t, file, newReader(abi.Schema{number("id")}), `f: the columns "ID" and "Id" could both be "id"`)
	expect(t, file, newReader(abi.Schema{number("price")}), `f: no column is called "price"; there are "order_id", "ID"`)

	r := newReader(abi.Schema{pointer(number("price")), {Name: "tax", Kind: abi.Int, Optional: true}, number("day")})
	if got := outcome(r, whole("day=9/f", file)); got != "{null, 0, 9}" {
		t.Errorf("got %s", got)
	}
	if err := r.Counts.Check(); err == nil || !strings.Contains(err.Error(), `a column called "price"`) {
		t.Errorf("a column that every file lacks got %v", err)
	}
	if got := outcome(r, whole("price=1/f", file)); got != "{1, 0, 3}" || r.Counts.Check() != nil {
		t.Errorf("got %s, %v", got, r.Counts.Check())
	}
	expect(t, file, newReader(abi.Schema{pointer(number("price"))}, abi.Condition{Test: abi.IsNotNull}), "")
}

func TestNullsNeedAFieldThatTakesThem(t *testing.T) {
	file := oneColumn(3, leaf("a", optional, meta.Int32, nil), plainPage(3, levels("101"), plain[int32](1, 3))).bytes()
	number := abi.Schema{column(abi.Int)}
	expect(t, file, newReader(abi.Schema{pointer(number[0])}), "1 null 3")
	expect(t, file, newReader(abi.Schema{{Name: "a", Kind: abi.Int, Optional: true}}), "1 0 3")
	expect(t, file, newReader(number), `f, row 2: column "a" is null: declare it as the pointer *int64, or tag it`)
	expect(t, file, newReader(number, abi.Condition{Test: abi.IsNotNull}), "1 3")

	r, skipped := newReader(number), ""
	r.Skip = func(bad format.BadRecord) (bool, error) {
		skipped += string(bad.Text)
		return true, nil
	}
	must(0, r.Start(whole("f", file)))
	if _, n, err := r.Fill(nil, 100); n != 2 || err != nil || r.Locate(1) != "f, row 3" || skipped != "row 2" {
		t.Errorf("got %d records and %v, of which the second is at %q; skipped %q", n, err, r.Locate(1), skipped)
	}
}

func TestASampleIsSpreadOverARowGroup(t *testing.T) {
	var rows [][]byte
	for i := range int64(10_000) {
		rows = append(rows, appendInt(nil, i))
	}
	schema := abi.Schema{column(abi.Int)}
	r := newReader(schema)
	r.Sample = 10
	var byTenth, byLastDigit [10]int
	for _, value := range must(readValues(r, whole("f", written(schema, 1<<20, rows...)))) {
		n := binary.BigEndian.Uint64(value) ^ abi.SignBit
		byTenth[n/1000]++
		byLastDigit[n%10]++
	}
	if all := slices.Concat(byTenth[:], byLastDigit[:]); slices.Min(all) < 80 || slices.Max(all) > 120 {
		t.Errorf("got %v by tenth, and %v by last digit", byTenth, byLastDigit)
	}
}
