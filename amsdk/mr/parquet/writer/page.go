package writer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A Codec compresses pages. It is "gzip", "zstd", "none", or empty for Snappy.
type Codec string

// A compressor may use the memory of scratch, which is empty, for its result.
type compressor func(scratch, body []byte) ([]byte, error)

func (c Codec) compressor() (format.CompressionCodec, compressor, error) {
	switch c {
	case "":
		return format.Snappy, func(scratch, body []byte) ([]byte, error) { return s2.EncodeSnappy(scratch[:cap(scratch)], body), nil }, nil
	case "none":
		return format.Uncompressed, func(scratch, body []byte) ([]byte, error) { return append(scratch, body...), nil }, nil
	case "zstd":
		encoder, err := zstd.NewWriter(nil,
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true), zstd.WithEncoderCRC(false))
		return format.Zstd, func(scratch, body []byte) ([]byte, error) { return encoder.EncodeAll(body, scratch), nil }, err
	case "gzip":
		encoder := gzip.NewWriter(nil)
		return format.Gzip, func(scratch, body []byte) ([]byte, error) {
			packed := bytes.NewBuffer(scratch)
			encoder.Reset(packed)
			if _, err := encoder.Write(body); err != nil {
				return nil, err
			}
			err := encoder.Close()
			return packed.Bytes(), err
		}, nil
	}
	return 0, nil, fmt.Errorf("%q is no codec for Parquet", string(c))
}

// A pageEncoder has the buffers that all columns share to make their pages. Those are
// data pages of version 1, which every reader knows.
type pageEncoder struct {
	codec    format.CompressionCodec
	compress compressor

	body    []byte // of the data page that is being made
	indexes []int32
	scratch []byte
}

// startData starts the body with a page's levels.
func (e *pageEncoder) startData(p *page, most levels) error {
	e.body, e.scratch = emptied(e.body), emptied(e.scratch)
	if err := e.addLevels(p.repetitions, most.repetition); err != nil {
		return err
	}
	return e.addLevels(p.definitions, most.definition)
}

func (e *pageEncoder) addLevels(levels []byte, most uint8) (err error) {
	if most == 0 {
		return nil
	}
	e.scratch, err = (&rle.Encoding{BitWidth: bits.Len8(most)}).EncodeLevels(e.scratch, levels)
	e.body = append(binary.LittleEndian.AppendUint32(e.body, uint32(len(e.scratch))), e.scratch...)
	return err
}

func (e *pageEncoder) addIndexes() (err error) {
	e.scratch, err = (&rle.DictionaryEncoding{}).EncodeInt32(e.scratch, e.indexes)
	e.body = append(e.body, e.scratch...)
	return err
}

func (e *pageEncoder) addBools(values []byte) {
	for eight := range slices.Chunk(values, 8) {
		var packed byte
		for i, value := range eight {
			packed |= value << i
		}
		e.body = append(e.body, packed)
	}
}

// pack returns a page as it is stored, and the size that it would have without compression.
func (e *pageEncoder) pack(header format.PageHeader, body []byte) (page []byte, uncompressed int, err error) {
	if e.scratch, err = e.compress(e.scratch[:0], body); err != nil {
		return nil, 0, err
	}
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(body)), int32(len(e.scratch))
	header.CRC = int32(crc32.ChecksumIEEE(e.scratch))
	encoded, err := thrift.Marshal(&thrift.CompactProtocol{}, &header)
	return slices.Concat(encoded, e.scratch), len(encoded) + len(body), err
}
