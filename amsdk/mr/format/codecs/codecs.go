// Package codecs has the decoders of compressed text and of UTF-16. They are apart from
// package format because they need libraries, which a job that is not being tested does without.
package codecs

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"golang.org/x/text/encoding/unicode"

	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

// Decoders returns one for every codec, for the use of one reader. What they
// hold at a time is in proportion to the longest record that it takes.
func Decoders(maxRecord int) map[format.Codec]format.Decoder {
	memory := max(2*maxRecord, 8<<20) // at least the window of zstd -19
	return map[format.Codec]format.Decoder{
		format.Gzip:         gzipDecoder(),
		format.Bzip2:        func(from *bufio.Reader) (io.Reader, error) { return bzip2.NewReader(from), nil },
		format.Zstd:         zstdDecoder(memory),
		format.Zlib:         func(from *bufio.Reader) (io.Reader, error) { return zlib.NewReader(from) },
		format.Snappy:       func(from *bufio.Reader) (io.Reader, error) { return s2.NewReader(from), nil },
		format.LZ4:          func(from *bufio.Reader) (io.Reader, error) { return lz4.NewReader(from), nil },
		format.HadoopSnappy: hadoopDecoder(unpackSnappy, memory),
		format.HadoopLZ4:    hadoopDecoder(unpackLZ4, memory),
		format.UTF16: func(from *bufio.Reader) (io.Reader, error) {
			return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(from), nil
		},
	}
}

// gzipDecoder reads one member at a time, so that zero bytes may follow it. A
// file may have many small members, so they share one reader.
func gzipDecoder() format.Decoder {
	var member gzip.Reader
	return func(from *bufio.Reader) (io.Reader, error) {
		err := member.Reset(from)
		member.Multistream(false)
		return &member, err
	}
}

func zstdDecoder(memory int) format.Decoder {
	return func(from *bufio.Reader) (io.Reader, error) {
		// With one thread a decoder holds nothing that needs closing.
		frames, err := zstd.NewReader(from,
			zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(uint64(memory)))
		return zstdReader{frames}, err
	}
}

// A zstdReader tells a window that is too large from damage.
type zstdReader struct{ frames *zstd.Decoder }

func (z zstdReader) Read(p []byte) (int, error) {
	n, err := z.frames.Read(p)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = format.ErrDecoderMemory
	}
	return n, err
}
