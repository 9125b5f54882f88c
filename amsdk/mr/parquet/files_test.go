package parquet

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/writer"
)

// This file makes Parquet by hand, in forms that Bobbin's writer does not use.

const required, optional, repeated = meta.Required, meta.Optional, meta.Repeated

type elements = []meta.SchemaElement

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func leaf(name string, repetition meta.FieldRepetitionType, physical meta.Type, logical meta.LogicalTypeValue) elements {
	return elements{{
		Name: name, RepetitionType: thrift.New(repetition), Type: thrift.New(physical), LogicalType: meta.LogicalType{Value: logical},
	}}
}

func fixed(length int32, logical meta.LogicalTypeValue) elements {
	e := leaf("a", required, meta.FixedLenByteArray, logical)
	e[0].TypeLength.Set(length)
	return e
}

func group(name string, repetition meta.FieldRepetitionType, logical meta.LogicalTypeValue, children ...elements) elements {
	e := leaf(name, repetition, 0, logical)
	e[0].Type.Reset()
	e[0].NumChildren.Set(int32(len(children)))
	return append(e, slices.Concat(children...)...)
}

// plain encodes numbers, and strings with their lengths.
func plain[T any](values ...T) (data []byte) {
	for _, value := range values {
		if text, ok := any(value).(string); ok {
			data = append(binary.LittleEndian.AppendUint32(data, uint32(len(text))), text...)
		} else {
			data = must(binary.Append(data, binary.LittleEndian, value))
		}
	}
	return data
}

// levels encodes digits, each as a run.
func levels(digits string) []byte {
	data := plain(uint32(2 * len(digits)))
	for _, digit := range []byte(digits) {
		data = append(data, 1<<1, digit-'0')
	}
	return data
}

type page struct {
	meta.PageHeader
	data []byte
}

func encodedPage(encoding meta.Encoding, entries int, parts ...[]byte) page {
	p := page{data: slices.Concat(parts...)}
	p.UncompressedPageSize, p.CompressedPageSize = int32(len(p.data)), int32(len(p.data))
	p.CRC = int32(crc32.ChecksumIEEE(p.data))
	p.DataPageHeader.Set(meta.DataPageHeader{
		NumValues: int32(entries), Encoding: encoding, DefinitionLevelEncoding: meta.RLE, RepetitionLevelEncoding: meta.RLE,
	})
	return p
}

func plainPage(entries int, parts ...[]byte) page { return encodedPage(meta.Plain, entries, parts...) }

func dictionaryPage(entries int, data []byte) page {
	p := plainPage(0, data)
	p.Type = meta.DictionaryPage
	p.DataPageHeader.Reset()
	p.DictionaryPageHeader.Set(meta.DictionaryPageHeader{NumValues: int32(entries)})
	return p
}

// A draft is a file of one row group, which a test may change before it is encoded.
type draft struct {
	meta.FileMetaData
	body []byte
}

func newDraft(rows int, columns []elements, chunks ...[]page) *draft {
	d := &draft{body: []byte("PAR1")}
	d.Schema, d.RowGroups = group("root", required, nil, columns...), []meta.RowGroup{{NumRows: int64(rows)}}
	for _, pages := range chunks {
		chunk := meta.ColumnMetaData{DataPageOffset: int64(len(d.body))}
		for _, p := range pages {
			d.body = append(append(d.body, must(thrift.Marshal(new(thrift.CompactProtocol), &p.PageHeader))...), p.data...)
			chunk.NumValues += int64(p.DataPageHeader.V.NumValues + p.DataPageHeaderV2.V.NumValues)
		}
		chunk.TotalCompressedSize = int64(len(d.body)) - chunk.DataPageOffset
		d.RowGroups[0].Columns = append(d.RowGroups[0].Columns, meta.ColumnChunk{MetaData: chunk})
	}
	return d
}

func oneColumn(rows int, column elements, pages ...page) *draft {
	return newDraft(rows, []elements{column}, pages)
}

func (d *draft) chunk() *meta.ColumnMetaData { return &d.RowGroups[0].Columns[0].MetaData }

func (d *draft) with(change func(*draft)) *draft {
	change(d)
	return d
}

func (d *draft) bytes() []byte {
	return withFooter(d.body, must(thrift.Marshal(new(thrift.CompactProtocol), &d.FileMetaData)))
}

func withFooter(body, footer []byte) []byte {
	return slices.Concat(body, footer, plain(uint32(len(footer))), []byte("PAR1"))
}

// written returns the file that Bobbin's writer makes of some values, in row groups of about the given memory.
func written(schema abi.Schema, memory int, values ...[]byte) []byte {
	w := must(writer.New(abi.Output{Value: schema}, writer.Options{Memory: memory}))
	var file bytes.Buffer
	w.Start(&file)
	for _, value := range values {
		must(0, w.Add(abi.AppendRecord(nil, nil, value)))
	}
	must(0, w.Flush())
	return file.Bytes()
}

func newReader(columns abi.Schema, where ...abi.Condition) *Reader {
	return &Reader{Source: abi.Source{Format: abi.Parquet, Columns: columns, Where: where}, MaxRecord: 1 << 20}
}

func whole(path string, file []byte) Section {
	return Section{Path: path, Size: int64(len(file)), End: int64(len(file)), File: bytes.NewReader(file)}
}

func readValues(r *Reader, s Section) (values [][]byte, _ error) {
	if err := r.Start(s); err != nil {
		return nil, err
	}
	for {
		batch, records, err := r.Fill(nil, 1000)
		if records == 0 || err != nil {
			return values, err
		}
		for range records {
			var value []byte
			_, value, batch, _ = abi.CutRecord(batch)
			values = append(values, value)
		}
	}
}

// outcome returns the rows of a file with spaces between them, or the error.
func outcome(r *Reader, s Section) string {
	values, err := readValues(r, s)
	if err != nil {
		return err.Error()
	}
	var rows []string
	for _, value := range values {
		rows = append(rows, format.Describe(r.Source.Columns, value))
	}
	return strings.Join(rows, " ")
}

// expect reads a file called f. A wanted error may be given in part.
func expect(t *testing.T, file []byte, r *Reader, want string) {
	t.Helper()
	isError := strings.HasPrefix(want, "f: ") || strings.HasPrefix(want, "f, row ")
	if got := outcome(r, whole("f", file)); got != want && (!isError || !strings.HasPrefix(got, want)) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func column(kind abi.Kind, fields ...abi.Field) abi.Field {
	return abi.Field{Name: "a", Kind: kind, Fields: fields, Nullable: kind.IsNested()}
}

func named(name string, f abi.Field) abi.Field {
	f.Name = name
	return f
}

func pointer(f abi.Field) abi.Field {
	f.Nullable = true
	return f
}

func condition(field abi.Field, test abi.Test, literals ...string) abi.Condition {
	c := abi.Condition{Test: test}
	for _, literal := range literals {
		c.Values = append(c.Values, must(format.ParseLiteral(&field, literal)))
	}
	return c
}
