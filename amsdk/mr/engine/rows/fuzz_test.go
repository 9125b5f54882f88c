package rows

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// everyForm returns a layout with each kind of slot, and a row for it.
func everyForm() (abi.Layout, []byte) {
	layout := abi.Layout{NewKey: abi.None}
	add := func(to *[]abi.Slot, f abi.Field, size int) {
		*to = append(*to, abi.Slot{Field: f, Form: abi.FormOf(&f), Offset: layout.Size, Size: size, Normal: to == &layout.Key})
		layout.Size += size
	}
	add(&layout.Key, abi.Field{Kind: abi.String}, 16)
	add(&layout.Key, abi.Field{Kind: abi.Decimal}, abi.DecimalSlotSize)
	add(&layout.Key, abi.Field{Kind: abi.Float32}, 4)
	add(&layout.Value, abi.Field{Kind: abi.List, Nullable: true, Descending: true, Fields: abi.Schema{{Kind: abi.Bool}}}, 0)
	for kind, size := range []int{abi.Bytes: 24, abi.Bool: 1, abi.Uint: 2, abi.Int: 8, abi.Float64: 8, abi.Date: 4} {
		if size > 0 {
			add(&layout.Value, abi.Field{Kind: abi.Kind(kind)}, size)
		}
	}
	row := make([]byte, layout.Size)
	binary.LittleEndian.PutUint64(row[8:], 3) // the length of the string
	return layout, append(row, "a\x00b"+"\x01\x00\x00\x00\xff"...)
}

// A guest declares any layout and sends any rows. If the host takes them, it has made whole records, which it can hand back.
func FuzzLayoutsAndRows(f *testing.F) {
	layout, row := everyForm()
	if records, err := New(layout).AppendRecords(nil, row); err != nil || new(Batch).Convert(New(layout), records) != nil {
		f.Fatal("the sound row is refused: ", err)
	}
	f.Add(layout.Encode(), bytes.Repeat(row, 2))
	f.Add(layout.Encode(), row[:len(row)-1])
	f.Add(abi.Layout{Size: 1, NewKey: 0}.Encode(), []byte("rows"))
	f.Fuzz(func(t *testing.T, declared, sent []byte) {
		l, err := Parse(declared)
		if err != nil {
			return
		}
		if !bytes.Equal(l.Encode(), declared) {
			t.Errorf("the layout %+v encodes differently", l.Layout)
		}
		records, err := l.AppendRecords(nil, sent)
		if err != nil {
			return
		}
		count := 0
		for rest := records; len(rest) > 0; count++ {
			var ok bool
			if _, _, rest, ok = abi.CutRecord(rest); !ok {
				t.Fatalf("the rows became %q", records)
			}
		}
		var b Batch
		if b.Convert(l, records) != nil {
			return // The data of an Encoded slot is checked only here.
		}
		b.CopyTo(make([]byte, len(b.Rows)), make([]byte, len(b.Texts)+len(b.Encoded)), 1<<20)
		if b.Count != count || len(b.Rows) != count*l.Size {
			t.Errorf("%d records became %d rows in %d bytes", count, b.Count, len(b.Rows))
		}
	})
}
