package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

const benchmarkRows = 50_000

// orderLines returns CSV with 16 columns and about 127 bytes in a row, whose last cell is quoted.
func orderLines() []byte {
	random := rand.New(rand.NewPCG(1, 2))
	n := random.IntN
	day := func() string { return fmt.Sprintf("199%d-%02d-%02d", n(9), 1+n(12), 1+n(28)) }
	text := []byte("order,part,supplier,line,quantity,price,discount,tax,flag,status,shipped,promised,received,note,mode,comment\n")
	for range benchmarkRows {
		text = fmt.Appendf(text, "%d,%d,%d,%d,%d,%d.%02d,0.%02d,0.%02d,%c,%c,%s,%s,%s,%s,%s,%q\n",
			n(6e6), n(2e5), n(1e4), n(7), 1+n(50), n(1e5), n(100), n(11), n(9), "ANR"[n(3)], "FO"[n(2)], day(), day(), day(),
			"LEAVE AT THE DOOR"[n(11):], "AIRMAIL"[n(5):], "handle with care, and keep out of the rain "[n(33):])
	}
	return text
}

func orderColumns(number, day abi.Kind) abi.Schema {
	return abi.Schema{
		field("quantity", number), field("price", number), field("discount", number), field("tax", number),
		field("flag", abi.String), field("status", abi.String), field("shipped", day),
	}
}

var allOrderColumns = append(orderColumns(abi.Decimal, abi.Date),
	field("order", abi.Int), field("part", abi.Int), field("supplier", abi.Int), field("line", abi.Int), field("promised", abi.Date),
	field("received", abi.Date), field("note", abi.String), field("mode", abi.String), field("comment", abi.String))

// readFrom reads a text from an offset on, and returns its last batch.
func readFrom(b *testing.B, r *Reader, text, batch []byte, start, end, batchSize int) []byte {
	open := func(offset int64) io.Reader { return bytes.NewReader(text[offset:]) }
	err := r.Start(Section{"in", int64(start), int64(end), open})
	for records := 1; err == nil && records > 0; {
		var next []byte
		next, records, err = r.Fill(batch[:0], batchSize)
		if records > 0 {
			batch = next
		}
	}
	if err != nil {
		b.Fatal(err)
	}
	return batch
}

func orderRecords(b *testing.B) []byte {
	r, text := &Reader{Source: abi.Source{Format: abi.CSV, Columns: allOrderColumns}, MaxRecord: 8 << 20}, orderLines()
	return readFrom(b, r, text, nil, 0, len(text), 1<<30)
}

func writeOrders(b *testing.B, to io.Writer, format abi.Format, records []byte) {
	w, err := NewWriter(to, abi.Stage{Sink: abi.Sink{Format: format}, Value: allOrderColumns})
	if err := errors.Join(err, w.Add(records), w.Flush()); err != nil {
		b.Fatal(err)
	}
}

func reportRows(b *testing.B) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/benchmarkRows, "ns/row")
}

func BenchmarkRead(b *testing.B) {
	var objects bytes.Buffer
	writeOrders(b, &objects, abi.JSONLines, orderRecords(b))
	rows := orderLines()
	for _, c := range []struct {
		name    string
		format  abi.Format
		text    []byte
		columns abi.Schema
	}{
		{"CSV/decimals", abi.CSV, rows, orderColumns(abi.Decimal, abi.Date)},
		{"CSV/floats", abi.CSV, rows, orderColumns(abi.Float64, abi.String)},
		{"CSV/all", abi.CSV, rows, allOrderColumns},
		{"JSON/decimals", abi.JSONLines, objects.Bytes(), orderColumns(abi.Decimal, abi.Date)},
		{"JSON/floats", abi.JSONLines, objects.Bytes(), orderColumns(abi.Float64, abi.String)},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := &Reader{Source: abi.Source{Format: c.format, Columns: c.columns}, MaxRecord: 8 << 20}
			var batch []byte
			b.SetBytes(int64(len(c.text)))
			for b.Loop() {
				batch = readFrom(b, r, c.text, batch, 0, len(c.text), abi.BatchSize)
			}
			reportRows(b)
		})
	}
}

// Without quotation marks, only the limit on a row shows that a split does not start within a quoted cell.
func BenchmarkFindFirstRow(b *testing.B) {
	quoted := orderLines()
	for name, text := range map[string][]byte{"quotes": quoted, "no quotes": bytes.ReplaceAll(quoted, []byte(`"`), nil)} {
		text = bytes.Repeat(text, 8)
		b.Run(name, func(b *testing.B) {
			r := &Reader{Source: abi.Source{Format: abi.CSV, Columns: allOrderColumns}, MaxRecord: 8 << 20}
			open := func(offset int64) io.Reader { return bytes.NewReader(text[offset:]) }
			for b.Loop() {
				if err := r.Start(Section{"in", int64(len(text) - 1000), int64(len(text)), open}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkWrite(b *testing.B) {
	records := orderRecords(b)
	for _, format := range []abi.Format{abi.CSV, abi.TSV, abi.JSONLines} {
		b.Run(format.String(), func(b *testing.B) {
			for b.Loop() {
				writeOrders(b, io.Discard, format, records)
			}
			reportRows(b)
		})
	}
}
