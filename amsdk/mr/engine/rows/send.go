package rows

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// mostRecords bounds the records that are made from one batch of rows, apart from the last. Slots
// may overlap, so without it a few rows could ask for a great deal of the host's memory.
const mostRecords = 16 * abi.BatchSize

// shortText is the length up to which a text is copied as a whole block, whatever follows it.
const shortText = 16

// AppendRecords adds to batch the records of the rows that a guest has sent.
func (l *Layout) AppendRecords(batch, rows []byte) ([]byte, error) {
	for len(rows) > 0 {
		if len(rows) < l.Size || len(batch) > mostRecords {
			return nil, errMalformed
		}
		if cap(batch)-len(batch) < l.fixed+shortText {
			batch = slices.Grow(batch, l.fixed+abi.BatchSize)
		}
		row, start := rows[:l.Size], len(batch)+abi.HeaderSize
		batch, rows = l.appendFields(batch[:start], l.key, row, rows[l.Size:])
		keyEnd := len(batch)
		batch, rows = l.appendFields(batch, l.value, row, rows)
		if rows == nil {
			return nil, errMalformed
		}
		binary.LittleEndian.PutUint64(batch[start-abi.HeaderSize:], uint64(keyEnd-start)|uint64(len(batch)-keyEnd)<<32)
	}
	return batch, nil
}

// appendFields takes the slots' data off the start of outside. The rest that it returns is nil if the row is malformed.
func (l *Layout) appendFields(dst []byte, slots []slot, row, outside []byte) (_, rest []byte) {
	for i := range slots {
		var word uint64
		switch s := &slots[i]; s.op {
		case signed64:
			word = binary.LittleEndian.Uint64(row[s.offset:]) ^ abi.SignBit
		case signed:
			spare := 64 - 8*s.size
			word = uint64(int64(load(row[s.offset:], s.size)<<spare)>>spare) ^ abi.SignBit
		case unsigned:
			word = load(row[s.offset:], s.size)
		case float64s:
			word = s.floatBits(math.Float64frombits(binary.LittleEndian.Uint64(row[s.offset:])))
		case float32s:
			word = s.floatBits(float64(math.Float32frombits(binary.LittleEndian.Uint32(row[s.offset:]))))
		case boolean:
			dst = append(dst, row[s.offset]&1)
			continue
		case decimals:
			in := (*[abi.DecimalSlotSize]byte)(row[s.offset:])
			d, ok := decimal.FromParts(int64(binary.LittleEndian.Uint64(in[8:])), binary.LittleEndian.Uint64(in[:]), int(in[16]))
			if !ok {
				return dst, nil
			}
			if s.normal {
				d = d.Trim()
			}
			dst = abi.AppendDecimal(dst, d)
			continue
		case text:
			size := binary.LittleEndian.Uint64(row[s.offset+8:])
			if size > uint64(len(outside)) {
				return dst, nil
			}
			end := len(dst) + int(size)
			if size <= shortText && len(outside) >= shortText && cap(dst)-len(dst) >= shortText {
				*(*[shortText]byte)(dst[len(dst):cap(dst)]) = [shortText]byte(outside)
				dst = dst[:end]
			} else {
				dst = append(dst, outside[:size]...)
			}
			if !s.last {
				dst = endText(dst, outside[:size])
			}
			outside = outside[size:]
			continue
		case encoded:
			if len(outside) < 4 || uint64(binary.LittleEndian.Uint32(outside)) > uint64(len(outside)-4) {
				return dst, nil
			}
			end := 4 + binary.LittleEndian.Uint32(outside)
			dst, outside = append(dst, outside[4:end]...), outside[end:]
			continue
		}
		dst = binary.BigEndian.AppendUint64(dst, word)
	}
	return dst, outside
}

// endText makes the text that dst ends with one that other fields can follow.
func endText(dst, text []byte) []byte {
	if bytes.IndexByte(text, 0) >= 0 {
		return abi.AppendEscaped(dst[:len(dst)-len(text)], text)
	}
	return append(dst, 0, 1)
}

func (s *slot) floatBits(f float64) uint64 {
	if s.normal || math.IsNaN(f) {
		return abi.KeyFloatBits(f)
	}
	return abi.FloatBits(f)
}

func load(from []byte, size int) uint64 {
	switch size {
	case 1:
		return uint64(from[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(from))
	case 4:
		return uint64(binary.LittleEndian.Uint32(from))
	}
	return binary.LittleEndian.Uint64(from)
}
