// Package segment is the format of sorted records on disk and on the network:
// of map outputs, and of the runs that a task spills.
//
//	file    = segment... index
//	segment = block... end                one for each partition
//	block   = length:u32 checksum:u32 record...
//	end     = 0:u32 checksum:u32
//	record  = uvarint uvarint key value
//	index   = offset:u64... partitions:u32 version:u32
//
// Numbers are little-endian. The index holds the start of every segment and the
// end of the last. Each checksum is a CRC-32C that continues the one before it,
// starting from the partition's number plus one, so a reader also notices a
// block that is missing and a segment that is not the one it asked for.
package segment

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/bits"
)

const (
	version     = 1
	blockSize   = 64 << 10
	headerSize  = 8
	trailerSize = 8
	writeSize   = 4 * blockSize
)

// checksum makes its table on first use, which most runs of the binary never reach.
func checksum(sum uint32, data []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), data)
}

func firstChecksum(partition int) uint32 { return uint32(partition) + 1 }

// Stats describes a finished file.
type Stats struct {
	Records, Bytes int64
	Widest         int // the largest block, which is the memory that a reader needs
	// Digest tells this file from one with other records.
	Digest uint64
}

// A Writer writes the segments of consecutive partitions. Like a bufio.Writer
// it keeps its first error.
type Writer struct {
	w         io.Writer
	err       error
	partition int
	sum       uint32
	// pending is not written yet. It ends with the open block, whose header is blank.
	pending []byte
	block   int // where that starts
	offsets []int64
	stats   Stats
}

// NewWriter starts a file whose first segment is of the given partition.
func NewWriter(w io.Writer, partition int) *Writer {
	return &Writer{
		w: w, partition: partition, sum: firstChecksum(partition),
		pending: make([]byte, headerSize, writeSize+2*blockSize), offsets: []int64{0},
	}
}

// Add appends a record to the current segment.
func (w *Writer) Add(key, value []byte) error {
	pending := binary.AppendUvarint(w.pending, uint64(len(key)))
	pending = binary.AppendUvarint(pending, uint64(len(value)))
	w.pending = append(append(pending, key...), value...)
	w.stats.Records++
	if w.blockLength() >= blockSize {
		w.endBlock()
	}
	return w.err
}

// EndSegment ends the current segment, and starts that of the next partition.
func (w *Writer) EndSegment() {
	if w.blockLength() > 0 {
		w.endBlock()
	}
	w.endBlock()
	w.offsets = append(w.offsets, w.stats.Bytes)
	w.partition++
	w.sum = firstChecksum(w.partition)
}

func (w *Writer) blockLength() int { return len(w.pending) - w.block - headerSize }

func (w *Writer) endBlock() {
	length := w.blockLength()
	w.sum = checksum(w.sum, w.pending[w.block+headerSize:])
	header := uint64(length) | uint64(w.sum)<<32
	binary.LittleEndian.PutUint64(w.pending[w.block:], header)
	w.stats.Bytes += headerSize + int64(length)
	w.stats.Widest = max(w.stats.Widest, length)
	const odd = 0x9E3779B97F4A7C15
	w.stats.Digest = bits.RotateLeft64((w.stats.Digest^header)*odd, 32)
	if len(w.pending) >= writeSize {
		w.flush()
	}
	w.block = len(w.pending)
	w.pending = append(w.pending, make([]byte, headerSize)...)
}

func (w *Writer) flush() {
	if w.err == nil {
		_, w.err = w.w.Write(w.pending)
	}
	w.pending = w.pending[:0]
}

// Finish writes the index of the segments that were ended, and flushes.
func (w *Writer) Finish() (Stats, error) {
	w.pending = w.pending[:w.block]
	for _, offset := range w.offsets {
		w.pending = binary.LittleEndian.AppendUint64(w.pending, uint64(offset))
	}
	w.pending = binary.LittleEndian.AppendUint32(w.pending, uint32(len(w.offsets)-1))
	w.pending = binary.LittleEndian.AppendUint32(w.pending, version)
	w.stats.Bytes += int64(len(w.pending) - w.block)
	w.flush()
	return w.stats, w.err
}
