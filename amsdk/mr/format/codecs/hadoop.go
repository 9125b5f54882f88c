package codecs

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"

	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

// hadoopBlocks reads the framing that Hadoop puts around snappy and lz4. A file
// is a sequence of blocks, with no magic and no checksum:
//
//	block = unpacked-length chunk...    as many chunks as make up that length
//	chunk = packed-length bytes
//
// Lengths are big-endian and have 32 bits. A block of length 0 has no chunks.
type hadoopBlocks struct {
	from   io.Reader
	unpack unpacker
	memory int // the most that a chunk may hold

	left     int64  // bytes of the block in chunks that are not read yet
	packed   []byte // the latest chunk
	unpacked []byte // what it holds
	unread   []byte // the end of unpacked
}

// An unpacker decodes a chunk, into buffer if that is large enough. It returns
// errLongChunk for one that holds more than limit bytes.
type unpacker func(buffer, chunk []byte, limit int) ([]byte, error)

var errLongChunk = errors.New("a chunk holds more than its block")

func hadoopDecoder(unpack unpacker, memory int) format.Decoder {
	return func(from *bufio.Reader) (io.Reader, error) {
		return &hadoopBlocks{from: from, unpack: unpack, memory: memory}, nil
	}
}

func (h *hadoopBlocks) Read(p []byte) (n int, err error) {
	for len(h.unread) == 0 && err == nil {
		if h.left == 0 {
			h.left, err = h.readLength()
		} else if err = h.readChunk(); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	n = copy(p, h.unread)
	h.unread = h.unread[n:]
	return n, err
}

func (h *hadoopBlocks) readLength() (int64, error) {
	var length uint32
	err := binary.Read(h.from, binary.BigEndian, &length)
	return int64(length), err
}

func (h *hadoopBlocks) readChunk() error {
	length, err := h.readLength()
	switch {
	case err != nil:
		return err
	case length > int64(h.memory):
		// Hadoop's chunks have 256 KiB unless a site has raised that, so this is hardly one.
		return errors.New("it is not in Hadoop's blocks, or they are too large for this --memory")
	}
	h.packed = resized(h.packed, int(length))
	if _, err := io.ReadFull(h.from, h.packed); err != nil {
		return err
	}
	h.unpacked, err = h.unpack(h.unpacked, h.packed, int(min(h.left, int64(h.memory))))
	if errors.Is(err, errLongChunk) && h.left > int64(h.memory) {
		return format.ErrDecoderMemory
	} else if err != nil {
		return err
	}
	h.unread = h.unpacked
	h.left -= int64(len(h.unpacked))
	return nil
}

func unpackSnappy(buffer, chunk []byte, limit int) ([]byte, error) {
	length, err := s2.DecodedLen(chunk)
	if err != nil {
		return nil, err
	}
	if length > limit {
		return nil, errLongChunk
	}
	return s2.Decode(resized(buffer, length), chunk)
}

// unpackLZ4 makes room for the most that a chunk can hold, since it does not say.
func unpackLZ4(buffer, chunk []byte, limit int) ([]byte, error) {
	const bestRatio = 255
	buffer = resized(buffer, int(min(int64(limit), bestRatio*int64(len(chunk)))))
	length, err := lz4.UncompressBlock(chunk, buffer)
	if err != nil {
		return nil, err
	}
	return buffer[:length], nil
}

func resized(buffer []byte, length int) []byte { return slices.Grow(buffer[:0], length)[:length] }
