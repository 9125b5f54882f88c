package decode

import (
	"encoding/binary"
	"fmt"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/encoding/alp"
	"github.com/parquet-go/parquet-go/encoding/bytestreamsplit"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"
)

// startValues prepares the values of a page, as indexes of a dictionary or in the plain encoding.
func (c *Column) startValues(encoding format.Encoding, data []byte) (err error) {
	isBool := c.Node.Type == format.Boolean
	c.ids, c.plain = runs{}, nil
	c.pageHasIDs = isBool || encoding == format.PlainDictionary || encoding == format.RLEDictionary
	switch {
	case c.LevelsOnly || len(data) == 0: // there may be only nulls
	case isBool && encoding == format.Plain:
		c.ids = packedRun(data, 1)
	case isBool && encoding == format.RLE:
		c.ids, _, err = cutRuns(data, 1)
	case c.pageHasIDs && (isBool || data[0] > 32):
		err = damaged("a page is not in the encoding %v, as its header says", encoding)
	case c.pageHasIDs:
		c.ids = runs{data: data[1:], width: int(data[0])}
	case encoding == format.Plain:
		c.plain = data
	default:
		err = c.expand(encoding, data)
	}
	return err
}

// expand has the library decode all values of a page. That allocates whatever the data claims, so the claim is checked first.
func (c *Column) expand(encoding format.Encoding, data []byte) error {
	kind, width := c.Node.Type, c.Node.Width
	invalid := damaged("a page is not in the encoding %v, as its header says", encoding)
	var count uint64
	switch {
	case encoding == format.ByteStreamSplit && width > 0:
		count = uint64(len(data) / width)
	case encoding == format.ALP && (kind == format.Float || kind == format.Double) && len(data) >= 7:
		count = uint64(binary.LittleEndian.Uint32(data[3:]))
	case encoding == format.DeltaBinaryPacked && (kind == format.Int32 || kind == format.Int64):
		count, _, _ = cutDeltas(data)
	case encoding == format.DeltaLengthByteArray && kind == format.ByteArray,
		encoding == format.DeltaByteArray && (kind == format.ByteArray || kind == format.FixedLenByteArray):
		return c.expandTexts(encoding == format.DeltaByteArray, data, invalid)
	default:
		return Problem(fmt.Sprintf("Bobbin does not read %v in the encoding %d: write the file with another", kind, encoding))
	}
	if count > uint64(c.inPage) {
		return invalid
	}
	if err := c.file.memory.resize(&c.plainPage, int64(count)*int64(width), "a page"); err != nil {
		return err
	}
	var err error
	switch dst := c.plainPage[:0]; {
	case encoding == format.ByteStreamSplit:
		c.plain, err = joinStreams(dst, data, width)
	case kind == format.Float:
		c.plain, err = decodeNumbers(new(alp.Encoding).DecodeFloat, dst, data)
	case kind == format.Double:
		c.plain, err = decodeNumbers(new(alp.Encoding).DecodeDouble, dst, data)
	case kind == format.Int32:
		c.plain, err = decodeNumbers(new(delta.BinaryPackedEncoding).DecodeInt32, dst, data)
	default:
		c.plain, err = decodeNumbers(new(delta.BinaryPackedEncoding).DecodeInt64, dst, data)
	}
	if err != nil {
		return invalid
	}
	return nil
}

func joinStreams(dst, data []byte, width int) ([]byte, error) {
	var streams bytestreamsplit.Encoding
	switch width {
	case 4:
		return decodeNumbers(streams.DecodeFloat, dst, data)
	case 8:
		return decodeNumbers(streams.DecodeDouble, dst, data)
	}
	return streams.DecodeFixedLenByteArray(dst, data, width)
}

func decodeNumbers[T any](decode func([]T, []byte) ([]T, error), dst, data []byte) ([]byte, error) {
	numbers, err := decode(unsafecast.Slice[T](dst), data)
	return unsafecast.Slice[byte](numbers), err
}

// cutDeltas finds the count and the end of numbers in the encoding DELTA_BINARY_PACKED. The count
// is too large for any page if they are damaged.
func cutDeltas(data []byte) (count uint64, rest []byte, ok bool) {
	const tooMany, largestBlock = 1 << 62, 1 << 20
	var header [4]uint64
	var err error
	for i := range header {
		if header[i], data, err = cutVarint(data); err != nil {
			return tooMany, nil, false
		}
	}
	perBlock, parts, count := header[0], header[1], header[2]
	if perBlock > largestBlock || parts == 0 || parts > perBlock {
		return tooMany, nil, false
	}
	for done := uint64(1); done < count; {
		if _, data, err = cutVarint(data); err != nil || parts > uint64(len(data)) {
			return tooMany, nil, false
		}
		widths, size := data[:parts], parts
		for ; len(widths) > 0 && done < count; widths = widths[1:] {
			if widths[0] > 64 {
				return tooMany, nil, false
			}
			size, done = size+perBlock/parts*uint64(widths[0])/8, done+perBlock/parts
		}
		data = data[min(size, uint64(len(data))):]
	}
	return count, data, true
}

// expandTexts decodes texts that come after their lengths. With prefixes, each starts with a part of the one before it.
func (c *Column) expandTexts(hasPrefixes bool, data []byte, invalid error) error {
	f := c.file
	var lengths [2][]int32 // of the prefixes, and of the rest
	for i := range lengths {
		if i == 0 && !hasPrefixes {
			continue
		}
		count, rest, ok := cutDeltas(data)
		if !ok || count > uint64(c.inPage) {
			return invalid
		}
		if err := f.memory.resize(&f.lengths[i], 4*int64(count), "a page"); err != nil {
			return err
		}
		var err error
		room := unsafecast.Slice[int32](f.lengths[i][:0])
		lengths[i], err = new(delta.BinaryPackedEncoding).DecodeInt32(room, data[:len(data)-len(rest)])
		if err != nil {
			return invalid
		}
		data = rest
	}
	prefixes, suffixes, width := lengths[0], lengths[1], c.Node.Width
	if hasPrefixes && len(prefixes) != len(suffixes) {
		return invalid
	}
	size, stored, previous := 0, 0, 0
	for i, suffix := range suffixes {
		prefix := 0
		if hasPrefixes {
			prefix = int(prefixes[i])
		}
		length := prefix + int(suffix)
		stored += int(suffix)
		if prefix < 0 || prefix > previous || suffix < 0 || stored > len(data) || width > 0 && length != width {
			return invalid
		}
		size, previous = size+4+length, length
	}
	if err := f.memory.resize(&c.plainPage, int64(size), "a page"); err != nil {
		return err
	}
	plain, start := c.plainPage[:0], 0
	for i, suffix := range suffixes {
		var prefix []byte
		if hasPrefixes {
			prefix = plain[start:][:prefixes[i]]
		}
		if width == 0 {
			plain = binary.LittleEndian.AppendUint32(plain, uint32(len(prefix))+uint32(suffix))
		}
		start = len(plain)
		plain, data = append(append(plain, prefix...), data[:suffix]...), data[suffix:]
	}
	c.plain = plain
	return nil
}
