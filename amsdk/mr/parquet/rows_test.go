package parquet

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/rows"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

// layoutOf gives each field the slot that a guest would, without gaps between them.
func layoutOf(columns abi.Schema) *rows.Layout {
	sizes := map[abi.Kind]int{abi.String: 16, abi.Bytes: 24, abi.Bool: 1, abi.Float32: 4, abi.Date: 4, abi.Decimal: abi.DecimalSlotSize}
	layout := abi.Layout{Size: 1, NewKey: abi.None}
	for _, f := range columns {
		size := cmp.Or(sizes[f.Kind], f.Bits/8, 8)
		layout.Value = append(layout.Value, abi.Slot{Field: f, Form: abi.FormOf(&f), Offset: layout.Size, Size: size})
		layout.Size += size
	}
	return rows.New(layout)
}

// describeRows spells out each row of b, with the data that lies outside it.
func describeRows(b *rows.Batch) (described []string) {
	encoded := b.Encoded
	for row := range slices.Chunk(slices.Clone(b.Rows), b.Layout.Size) {
		var outside [][]byte
		for _, slot := range b.Layout.Value {
			switch at := row[slot.Offset:]; slot.Form {
			case abi.InText:
				outside = append(outside, b.Texts[binary.LittleEndian.Uint64(at):][:binary.LittleEndian.Uint64(at[8:])])
				clear(at[:8])
			case abi.Encoded:
				end := 4 + binary.LittleEndian.Uint32(encoded)
				outside, encoded = append(outside, encoded[:end]), encoded[end:]
			}
		}
		described = append(described, fmt.Sprintf("%x %q", row, outside))
	}
	return described
}

func TestRowsAreThoseThatRecordsWouldBecome(t *testing.T) {
	const path = "day=2026-03-01/share=-1.50/place=a%00b/count=-3/ratio=0.25/f"
	random := rand.New(rand.NewPCG(9, 10))
	stored := append(slices.Clone(everyShape), abi.Field{Name: "word", Kind: abi.String, Nullable: true})
	choices := append(slices.Clone(everyShape), abi.Schema{
		{Name: "int", Kind: abi.Int, Bits: 32, Optional: true}, {Name: "int", Kind: abi.Float32, Optional: true},
		{Name: "int", Kind: abi.Int, Bits: 16, Optional: true}, {Name: "bool", Kind: abi.Bool, Optional: true},
		{Name: "word", Kind: abi.String, Optional: true}, {Name: "text", Kind: abi.Bytes}, {Name: "none", Kind: abi.Uint, Optional: true},
		{Name: "day", Kind: abi.Date}, {Name: "share", Kind: abi.Decimal}, {Name: "place", Kind: abi.String},
		{Name: "count", Kind: abi.Int, Bits: 8}, {Name: "ratio", Kind: abi.Float64}, {Name: "count", Kind: abi.Int, Nullable: true},
	}...)
	files := [][]byte{
		written(stored, 64<<10, randomRows(random, stored, 1500)...),
		written(stored, 1<<20, slices.Repeat(randomRows(random, stored, 15), 100)...), // with dictionaries
	}
	for range 60 {
		columns := abi.Schema{{Name: "date", Kind: abi.Date}}
		for range random.IntN(6) {
			columns = append(columns, choices[random.IntN(len(choices))])
		}
		r, layout := newReader(columns, condition(columns[0], abi.Above, "1969-10-10")), layoutOf(columns)
		r.Skip = func(format.BadRecord) (bool, error) { return true, nil }
		s, size := whole(path, files[random.IntN(2)]), 50<<random.IntN(12)

		var b rows.Batch
		must(0, r.Start(s))
		records, _, err := r.Fill(nil, 1<<30)
		must(0, cmp.Or(err, b.Convert(layout, records)))
		want := describeRows(&b)
		for i := range want {
			want[i] += r.Locate(i)
		}

		var got []string
		for must(0, r.Start(s)); b.Count > 0; {
			must(0, r.FillRows(&b, layout, size))
			for i, row := range describeRows(&b) {
				got = append(got, row+r.Locate(i))
			}
		}
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Fatalf("%+v in batches of %d gave %d rows, which are not the %d wanted", columns, size, len(got), len(want))
		}
	}
}
