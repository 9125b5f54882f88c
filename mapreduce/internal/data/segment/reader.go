package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// ErrCorrupt is matched by the error for data that is damaged or cut short.
var ErrCorrupt = errors.New("the data is damaged")

// A Reader reads the segments of consecutive partitions. It hands out no record
// before its block's checksum has been checked.
type Reader struct {
	// Key and Value are the current record, until the next call of Next.
	Key, Value []byte

	r         io.Reader
	widest    int
	partition int
	sum       uint32
	header    [headerSize]byte
	buffer    []byte
	unread    []byte
}

// NewReader reads from the start of the given partition's segment. It takes a
// block larger than widest for damage.
func NewReader(r io.Reader, partition, widest int) *Reader {
	return &Reader{r: r, widest: widest, partition: partition, sum: firstChecksum(partition)}
}

// Next moves to the next record. It reports false once at the end of each
// segment, and then goes on to the next.
func (r *Reader) Next() (bool, error) {
	if len(r.unread) == 0 {
		if err := r.readBlock(); err != nil {
			return false, err
		}
		if len(r.unread) == 0 {
			r.partition++
			r.sum = firstChecksum(r.partition)
			return false, nil
		}
	}
	keySize, n := binary.Uvarint(r.unread)
	valueSize, m := binary.Uvarint(r.unread[max(n, 0):])
	if n <= 0 || m <= 0 {
		return false, fmt.Errorf("%w: a record has no lengths", ErrCorrupt)
	}
	data := r.unread[n+m:]
	if keySize > uint64(len(data)) || valueSize > uint64(len(data))-keySize {
		return false, fmt.Errorf("%w: a record is longer than its block", ErrCorrupt)
	}
	r.Key, r.Value, r.unread = data[:keySize], data[keySize:keySize+valueSize], data[keySize+valueSize:]
	return true, nil
}

func (r *Reader) readBlock() error {
	if err := r.readFull(r.header[:]); err != nil {
		return err
	}
	size := int(binary.LittleEndian.Uint32(r.header[:]))
	if size > r.widest {
		return fmt.Errorf("%w: a block is too long", ErrCorrupt)
	}
	if size > len(r.buffer) {
		r.buffer = make([]byte, min(2*size, r.widest))
	}
	block := r.buffer[:size]
	if err := r.readFull(block); err != nil {
		return err
	}
	r.sum = checksum(r.sum, block)
	if r.sum != binary.LittleEndian.Uint32(r.header[4:]) {
		return fmt.Errorf("%w: a block's checksum is wrong", ErrCorrupt)
	}
	r.unread = block
	return nil
}

func (r *Reader) readFull(p []byte) error {
	_, err := io.ReadFull(r.r, p)
	if err == io.EOF || err == io.ErrUnexpectedEOF { // a wrapped one is the source's failure, not the data's end
		return fmt.Errorf("%w: it is cut short", ErrCorrupt)
	}
	return err
}

// All in place of a partition stands for the segments of every one.
const All = -1

// Find returns where a partition's segment lies in a file, which may come from anyone.
func Find(file io.ReaderAt, size int64, partition int) (start, end int64, err error) {
	var trailer [trailerSize]byte
	if size < trailerSize {
		return 0, 0, fmt.Errorf("%w: it has no index", ErrCorrupt)
	}
	if _, err := file.ReadAt(trailer[:], size-trailerSize); err != nil {
		return 0, 0, err
	}
	if v := binary.LittleEndian.Uint32(trailer[4:]); v != version {
		return 0, 0, fmt.Errorf("the map output has format %d, and this node reads format %d", v, version)
	}
	partitions := int64(binary.LittleEndian.Uint32(trailer[:]))
	index := size - trailerSize - 8*(partitions+1)
	if index < 0 || partition < All || int64(partition) >= partitions {
		return 0, 0, fmt.Errorf("%w: it has no partition %d", ErrCorrupt, partition)
	}
	if partition == All {
		return 0, index, nil
	}
	var bounds [16]byte
	if _, err := file.ReadAt(bounds[:], index+8*int64(partition)); err != nil {
		return 0, 0, err
	}
	start, end = int64(binary.LittleEndian.Uint64(bounds[:])), int64(binary.LittleEndian.Uint64(bounds[8:]))
	if start < 0 || start > end || end > index {
		return 0, 0, fmt.Errorf("%w: its index points outside it", ErrCorrupt)
	}
	return start, end, nil
}

// EmptySize is that of a segment without records.
const EmptySize = headerSize

// IndexSize is that of the index of a file with so many partitions.
func IndexSize(partitions int) int64 { return 8*int64(partitions+1) + trailerSize }

// Bounds returns the start of each segment of a file, and the end of the last.
func Bounds(file io.ReaderAt, size int64) ([]int64, error) {
	_, index, err := Find(file, size, All)
	if err != nil {
		return nil, err
	}
	bounds := make([]int64, (size-trailerSize-index)/8)
	return bounds, binary.Read(io.NewSectionReader(file, index, size-index), binary.LittleEndian, bounds)
}
