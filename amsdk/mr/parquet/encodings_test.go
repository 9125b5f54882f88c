package parquet

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/compress/brotli"
	"github.com/parquet-go/parquet-go/compress/gzip"
	"github.com/parquet-go/parquet-go/compress/lz4"
	"github.com/parquet-go/parquet-go/compress/snappy"
	"github.com/parquet-go/parquet-go/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/alp"
	"github.com/parquet-go/parquet-go/encoding/bytestreamsplit"
	"github.com/parquet-go/parquet-go/encoding/delta"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A sample is a file, with the field to read it into and what that gives.
type sample struct {
	*draft
	field abi.Field
	want  string
}

func encodingSamples() []sample {
	three := func(stored elements, encoding meta.Encoding, data []byte, kind abi.Kind, want string) sample {
		p := encodedPage(encoding, 3, data)
		p.CRC = 0 // so that a fuzzer's changes reach the decoder
		return sample{oneColumn(3, stored, p), column(kind), want}
	}
	of := func(physical meta.Type) elements { return leaf("a", required, physical, nil) }
	var (
		deltas   delta.BinaryPackedEncoding
		lengths  delta.LengthByteArrayEncoding
		prefixes delta.ByteArrayEncoding
		streams  bytestreamsplit.Encoding
		text     = []byte("abacad")
		offsets  = []uint32{0, 2, 2, 6}
		floats   = []float64{1.5, -2, 0.25}
	)
	samples := []sample{
		three(of(meta.Boolean), meta.Plain, []byte{0b101}, abi.Bool, "true false true"),
		three(of(meta.Boolean), meta.RLE, levels("011"), abi.Bool, "false true true"),
		three(of(meta.Int32), meta.DeltaBinaryPacked, must(deltas.EncodeInt32(nil, []int32{5, -9, 70})), abi.Int, "5 -9 70"),
		three(of(meta.Int64), meta.DeltaBinaryPacked, must(deltas.EncodeInt64(nil, []int64{5, -9, 1e12})), abi.Int, "5 -9 1000000000000"),
		three(of(meta.ByteArray), meta.DeltaLengthByteArray, must(lengths.EncodeByteArray(nil, text, offsets)),
			abi.String, `"ab" "" "acad"`),
		three(of(meta.ByteArray), meta.DeltaByteArray, must(prefixes.EncodeByteArray(nil, text, offsets)), abi.String, `"ab" "" "acad"`),
		three(fixed(2, nil), meta.DeltaByteArray, must(prefixes.EncodeFixedLenByteArray(nil, text, 2)), abi.String, `"ab" "ac" "ad"`),
		three(fixed(2, nil), meta.ByteStreamSplit, []byte("aaabcd"), abi.String, `"ab" "ac" "ad"`),
		three(of(meta.Double), meta.ByteStreamSplit, must(streams.EncodeDouble(nil, floats)), abi.Float64, "1.5 -2 0.25"),
		three(of(meta.Double), meta.ALP, must(new(alp.Encoding).EncodeDouble(nil, floats)), abi.Float64, "1.5 -2 0.25"),
	}

	// The first writers packed levels from the high bit: these are 2, 1, 0 and 2.
	inStruct := group("s", optional, nil, leaf("a", optional, meta.Int32, nil))
	old := plainPage(4, []byte{0b10_01_00_10}, plain[int32](1, 2))
	old.DataPageHeader.V.DefinitionLevelEncoding = meta.BitPacked
	samples = append(samples, sample{oneColumn(4, inStruct, old), pointer(named("s.a", column(abi.Int))), "1 null null 2"})

	// A writer may give up its dictionary in the middle of a chunk.
	fallback := oneColumn(5, of(meta.ByteArray), dictionaryPage(2, plain("x", "y")),
		encodedPage(meta.PlainDictionary, 3, []byte{1, 1<<1 | 1, 0b110}), plainPage(2, plain("z", "x")))
	return append(samples, sample{fallback, column(abi.String), `"x" "y" "y" "z" "x"`})
}

// codecSamples are pages of the second version, whose levels are not compressed.
func codecSamples() (samples []sample) {
	values, defined := plain(slices.Repeat([]string{"abcd"}, 4)...), levels("10111")[4:]
	add := func(codec meta.CompressionCodec, packed []byte) {
		p := plainPage(0, defined, packed)
		p.Type, p.CRC, p.UncompressedPageSize = meta.DataPageV2, 0, int32(len(defined)+len(values))
		p.DataPageHeader.Reset()
		p.DataPageHeaderV2.Set(meta.DataPageHeaderV2{NumValues: 5, DefinitionLevelsByteLength: int32(len(defined))})
		d := oneColumn(5, leaf("a", optional, meta.ByteArray, nil), p)
		d.chunk().Codec = codec
		samples = append(samples, sample{d, pointer(column(abi.String)), `"abcd" null "abcd" "abcd" "abcd"`})
	}
	for _, codec := range []compress.Codec{new(snappy.Codec), new(gzip.Codec), new(brotli.Codec), new(zstd.Codec), new(lz4.Codec)} {
		add(codec.CompressionCodec(), must(codec.Encode(nil, values)))
	}
	block := must(new(lz4.Codec).Encode(nil, values))
	add(meta.Lz4, block)
	var hadoop bytes.Buffer
	must(0, binary.Write(&hadoop, binary.BigEndian, []uint32{uint32(len(values)), uint32(len(block))}))
	add(meta.Lz4, append(hadoop.Bytes(), block...))
	return samples
}

func TestEncodingsAndCodecs(t *testing.T) {
	for _, s := range slices.Concat(encodingSamples(), codecSamples()) {
		expect(t, s.bytes(), newReader(abi.Schema{s.field}), s.want)
	}
}
