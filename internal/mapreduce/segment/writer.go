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
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"
)

const (
	version     = 1
	blockSize   = 64 << 10
	headerSize  = 8
	trailerSize = 8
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
}

// A Writer writes the segments of consecutive partitions. Like a bufio.Writer
// it keeps its first error.
type Writer struct {
	w         *bufio.Writer
	err       error
	partition int
	sum       uint32
	block     []byte
	offsets   []int64
	stats     Stats
}

// NewWriter starts a file whose first segment is of the given partition.
func NewWriter(w io.Writer, partition int) *Writer {
	return &Writer{w: bufio.NewWriterSize(w, 2*blockSize), partition: partition, sum: firstChecksum(partition), offsets: []int64{0}}
}

// Add appends a record to the current segment.
func (w *Writer) Add(key, value []byte) error {
	block := binary.AppendUvarint(w.block, uint64(len(key)))
	block = binary.AppendUvarint(block, uint64(len(value)))
	w.block = append(append(block, key...), value...)
	w.stats.Records++
	if len(w.block) >= blockSize {
		w.writeBlock()
	}
	return w.err
}

// EndSegment ends the current segment, and starts that of the next partition.
func (w *Writer) EndSegment() {
	if len(w.block) > 0 {
		w.writeBlock()
	}
	w.writeBlock()
	w.offsets = append(w.offsets, w.stats.Bytes)
	w.partition++
	w.sum = firstChecksum(w.partition)
}

func (w *Writer) writeBlock() {
	w.sum = checksum(w.sum, w.block)
	w.write(binary.LittleEndian.AppendUint64(w.w.AvailableBuffer(), uint64(len(w.block))|uint64(w.sum)<<32))
	w.write(w.block)
	w.stats.Widest = max(w.stats.Widest, len(w.block))
	w.block = w.block[:0]
}

func (w *Writer) write(data []byte) {
	_, w.err = w.w.Write(data)
	w.stats.Bytes += int64(len(data))
}

// Finish writes the index of the segments that were ended, and flushes.
func (w *Writer) Finish() (Stats, error) {
	var index []byte
	for _, offset := range w.offsets {
		index = binary.LittleEndian.AppendUint64(index, uint64(offset))
	}
	index = binary.LittleEndian.AppendUint32(index, uint32(len(w.offsets)-1))
	w.write(binary.LittleEndian.AppendUint32(index, version))
	return w.stats, w.w.Flush()
}
