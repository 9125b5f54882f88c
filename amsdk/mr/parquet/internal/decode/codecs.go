package decode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// codecs has the decoders that are costly to make, once they have been needed.
type codecs struct {
	gzip   *gzip.Reader
	zstd   *zstd.Decoder
	brotli *brotli.Reader
}

// unpack fills dst, and fails unless src holds exactly as much.
func (c *codecs) unpack(codec format.CompressionCodec, dst, src []byte) error {
	var ok bool
	switch codec {
	case format.Uncompressed:
		ok = copy(dst, src) == len(dst) && len(dst) == len(src)
	case format.Snappy:
		if size, err := s2.DecodedLen(src); err == nil && size == len(dst) {
			_, err = s2.Decode(dst, src)
			ok = err == nil
		}
	case format.Gzip:
		if c.gzip == nil {
			c.gzip = new(gzip.Reader)
		}
		ok = c.gzip.Reset(bytes.NewReader(src)) == nil && readExactly(c.gzip, dst)
	case format.Brotli:
		if c.brotli == nil {
			c.brotli = brotli.NewReader(nil)
		}
		ok = c.brotli.Reset(bytes.NewReader(src)) == nil && readExactly(c.brotli, dst)
	case format.Zstd:
		if c.zstd == nil {
			// The options are valid, and with one thread the decoder holds nothing that needs closing.
			c.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
		}
		unpacked, err := c.zstd.DecodeAll(src, dst[:0])
		ok = err == nil && len(unpacked) == len(dst) && &unpacked[:1][0] == &dst[:1][0]
	case format.Lz4:
		ok = unpackHadoopLZ4(dst, src) || unpackLZ4(dst, src) // writers disagreed on what this codec is
	case format.Lz4Raw:
		ok = unpackLZ4(dst, src)
	default:
		return Problem(fmt.Sprintf("it is compressed with %v, which Bobbin does not read: write it with snappy or zstd", codec))
	}
	if !ok {
		return damaged("a page is not %d bytes in the codec %v, as its header says", len(dst), codec)
	}
	return nil
}

// readExactly reads to the end, where a codec has its checksum.
func readExactly(from io.Reader, dst []byte) bool {
	if _, err := io.ReadFull(from, dst); err != nil {
		return false
	}
	_, err := io.ReadFull(from, make([]byte, 1))
	return errors.Is(err, io.EOF)
}

func unpackLZ4(dst, src []byte) bool {
	size, err := lz4.UncompressBlock(src, dst)
	return err == nil && size == len(dst)
}

// unpackHadoopLZ4 reads blocks that each start with their unpacked length. Their chunks each start with their packed length.
func unpackHadoopLZ4(dst, src []byte) bool {
	for inBlock := 0; len(src) >= 4; {
		length := int(binary.BigEndian.Uint32(src))
		src = src[4:]
		if inBlock == 0 {
			inBlock = length
			continue
		}
		if length > len(src) || inBlock > len(dst) {
			return false
		}
		size, err := lz4.UncompressBlock(src[:length], dst[:inBlock])
		if err != nil {
			return false
		}
		src, dst, inBlock = src[length:], dst[size:], inBlock-size
	}
	return len(src) == 0 && len(dst) == 0
}
