package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBadFilesAreRefusedInLittleMemory(t *testing.T) {
	numbers := leaf("a", required, meta.Int32, nil)
	withPage := func(change func(*page)) []byte {
		p := plainPage(2, plain[int32](1, 2))
		change(&p)
		return oneColumn(2, numbers, p).bytes()
	}
	withDraft := func(change func(*draft)) []byte {
		return oneColumn(2, numbers, plainPage(2, plain[int32](1, 2))).with(change).bytes()
	}
	sound := withDraft(func(*draft) {})
	deep := numbers
	for range 300 {
		deep = group("a", required, nil, deep)
	}
	billions := binary.AppendUvarint(nil, math.MaxInt32)
	indexes := encodedPage(meta.RLEDictionary, 2, []byte{2, 2 << 1, 3})
	for _, c := range []struct {
		file []byte
		want string
	}{
		{nil, "the file is empty"},
		{[]byte("a,b\n1,2\n"), "the file is not Parquet"},
		{[]byte("\x1f\x8b\x08 and so on"), "compressed as a whole"},
		{sound[:len(sound)-1], "cut short"},
		{append(slices.Clone(sound[:len(sound)-1]), 'E'), "encrypted"},
		{withDraft(func(d *draft) { d.RowGroups[0].Columns[0].CryptoMetadata.Value = &meta.EncryptionWithFooterKey{} }), "encrypted"},
		{[]byte("PAR1\xff\xff\xff\xffPAR1"), "its footer claims 4294967295 bytes"},
		{withFooter(sound, make([]byte, 7<<20)), "the footer needs 7.1MiB"},
		{withFooter(sound, bytes.Repeat([]byte{0x1c}, 1<<20)), "its footer cannot be read"}, // structs in structs
		{withFooter(sound, slices.Concat([]byte{0x29, 0xfc}, billions)), "its footer cannot be read"},
		{oneColumn(0, deep).bytes(), "nested more than 200 deep"},
		{withDraft(func(d *draft) { d.Schema[0].NumChildren.Set(math.MaxInt32) }), "its schema cannot be read"},
		{withDraft(func(d *draft) { d.RowGroups[0].NumRows = 1 << 60 }), "has 2 values in a row group of"},
		{withDraft(func(d *draft) { d.RowGroups[0].NumRows, d.chunk().NumValues = 1<<60, 1<<60 }), "values early"},
		{withDraft(func(d *draft) { d.chunk().TotalCompressedSize = 1 << 60 }), "lies outside the file"},
		{withDraft(func(d *draft) { d.chunk().Codec = meta.LZO }), "compressed with LZO"},
		{withDraft(func(d *draft) { d.chunk().Codec = meta.Zstd }), "a page is not 8 bytes in the codec ZSTD"},
		{withPage(func(p *page) { p.data[0]++ }), "checksum"},
		{withPage(func(p *page) { p.UncompressedPageSize = 1 << 30 }), "a page needs 1024.1MiB"},
		{withPage(func(p *page) { p.CompressedPageSize = 1 << 30 }), "a page claims 1073741824 bytes"},
		{oneColumn(2, numbers, plainPage(2, plain[int32](1))).bytes(), "fewer values than it claims"},
		{oneColumn(2, numbers, dictionaryPage(1<<30, plain[int32](1)), indexes).bytes(), "claims 1073741824 values"},
		{oneColumn(2, numbers, dictionaryPage(1, plain[int32](1)), indexes).bytes(), "that its dictionary lacks"},
		{oneColumn(2, numbers, encodedPage(meta.DeltaBinaryPacked, 2, []byte{0x80, 1, 4}, billions, []byte{0})).bytes(),
			"not in the encoding"},
	} {
		var err error
		memory := allocated(func() { _, err = readValues(newReader(abi.Schema{column(abi.Int)}), whole("f", c.file)) })
		bad, ok := errors.AsType[*format.DataError](err)
		if !ok || bad.Place != "f" || !strings.Contains(bad.Problem, c.want) || memory > 2<<20 {
			t.Errorf("got %v in %d bytes of memory, want %q", err, memory, c.want)
		}
	}
}

func TestOversizedRowsAreRefused(t *testing.T) {
	text := oneColumn(2, leaf("a", required, meta.ByteArray, nil), plainPage(2, plain("", strings.Repeat("x", 1<<20+1))))
	expect(t, text.bytes(), newReader(abi.Schema{column(abi.String)}), `f, row 2: column "a" has 1048577 bytes, and the limit`)

	// These few bytes are one list of a billion nulls.
	const entries = 1e9
	runs := func(first []byte, count uint64) []byte {
		data := append(binary.AppendUvarint(first, count<<1), 1)
		return append(plain(uint32(len(data))), data...)
	}
	nulls := group("a", required, &meta.ListType{}, group("list", repeated, nil, leaf("element", optional, meta.Int32, nil)))
	file := oneColumn(1, nulls, plainPage(entries, runs([]byte{1 << 1, 0}, entries-1), runs(nil, entries))).bytes()
	expect(t, file, newReader(abi.Schema{column(abi.List, abi.Field{Kind: abi.Int, Nullable: true})}), "f, row 1: the row is longer than")
}

func soundFiles() (files [][]byte, schemas []abi.Schema) {
	for _, s := range slices.Concat(encodingSamples(), codecSamples()) {
		files, schemas = append(files, s.bytes()), append(schemas, abi.Schema{s.field})
	}
	everything := written(everyShape, 1<<20, randomRows(rand.New(rand.NewPCG(1, 2)), everyShape, 5)...)
	return append(files, everything), append(schemas, everyShape)
}

// checkAnyFile fails unless a file gives records of the right types, or an error with its name.
func checkAnyFile(t *testing.T, file []byte, schema abi.Schema) {
	r := newReader(schema, abi.Condition{Test: abi.IsNotNull})
	r.MaxRecord = 64 << 10
	err := r.Start(whole("f", file))
	// A sound file of a few bytes can have billions of rows.
	for batches, records := 0, 1; err == nil && records > 0 && batches < 5; batches++ {
		var batch, value []byte
		for batch, records, err = r.Fill(nil, 1000); err == nil && len(batch) > 0; {
			_, value, batch, _ = abi.CutRecord(batch)
			if rest, ok := schema.Skip(value, true); !ok || len(rest) > 0 {
				t.Fatalf("%q gave %q, which is not a record of the schema", file, value)
			}
		}
	}
	if _, ok := errors.AsType[*format.DataError](err); err != nil && !ok {
		t.Fatalf("%q: %v", file, err)
	}
}

func TestAnyByteMayBeDamaged(t *testing.T) {
	files, schemas := soundFiles()
	random := rand.New(rand.NewPCG(7, 8))
	for i, file := range files {
		for at := range file {
			changed := slices.Clone(file)
			changed[at] ^= byte(1 + random.IntN(255))
			checkAnyFile(t, changed, schemas[i])
		}
	}
}

func FuzzReader(f *testing.F) {
	files, schemas := soundFiles()
	for i, file := range files {
		f.Add(file, uint8(i))
	}
	f.Fuzz(func(t *testing.T, file []byte, choice uint8) {
		checkAnyFile(t, file, schemas[int(choice)%len(schemas)])
	})
}
