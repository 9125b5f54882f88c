package decode

import (
	"encoding/binary"

	"github.com/parquet-go/bitpack"
)

// runs reads Parquet's mix of repeated and bit-packed numbers, which holds levels and the indexes of a dictionary.
// The library's decoder expands a whole page at once, and a few bytes can stand for billions of numbers.
type runs struct {
	data  []byte // what follows the current run
	width int    // of a number, in bits

	left   int    // numbers in the current run, with those in spare
	value  int32  // of a repeated run
	packed []byte // the rest of a packed run, or nil
	// Packed numbers come in eights. spare has the end of an eight that was read in part.
	eight [8]int32
	spare []int32
}

// packedRun returns runs of numbers that are all packed, with no header.
func packedRun(data []byte, width int) runs {
	return runs{width: width, packed: data, left: len(data) * 8 / width}
}

func (r *runs) nextRun() bool {
	header, size := binary.Uvarint(r.data)
	if size <= 0 || header>>33 != 0 {
		return false
	}
	count, data := int(header>>1), r.data[size:]
	r.value, r.packed = 0, nil
	switch size = (r.width + 7) / 8; {
	case header&1 == 0 && size > len(data):
		return false
	case header&1 == 0:
		for i, b := range data[:size] {
			r.value |= int32(b) << (8 * i)
		}
		r.left = count
	case r.width == 0:
		r.left = count * 8
	default:
		size = min(count*r.width, len(data)) // some writers leave out the end of the last eight
		r.packed, r.left = data[:size], size*8/r.width
	}
	r.data = data[size:]
	return true
}

// read fills dst, or reports that there are too few numbers.
func (r *runs) read(dst []int32) bool {
	for len(dst) > 0 {
		if r.left == 0 && !r.nextRun() {
			return false
		}
		n := min(r.left, len(dst))
		switch {
		case r.packed == nil:
			Fill(dst[:n], r.value)
		case len(r.spare) > 0:
			n = copy(dst[:n], r.spare)
			r.spare = r.spare[n:]
		case n >= 8:
			n &^= 7
			bitpack.Unpack(dst[:n], r.packed, uint(r.width))
			r.packed = r.packed[n/8*r.width:]
		case n > 0:
			bitpack.Unpack(r.eight[:], r.packed, uint(r.width))
			r.packed, r.spare = r.packed[min(r.width, len(r.packed)):], r.eight[:]
			n = 0
		}
		r.left, dst = r.left-n, dst[n:]
	}
	return true
}

// skipRepeats passes n numbers if they are one run of the given value, and reports whether they were.
func (r *runs) skipRepeats(value int32, n int) bool {
	if r.left == 0 && !r.nextRun() || r.packed != nil || r.value != value || r.left < n {
		return false
	}
	r.left -= n
	return true
}

// Fill sets all of dst to value.
func Fill(dst []int32, value int32) {
	for ; len(dst) >= 4; dst = dst[4:] {
		*(*[4]int32)(dst) = [4]int32{value, value, value, value}
	}
	for i := range dst {
		dst[i] = value
	}
}
