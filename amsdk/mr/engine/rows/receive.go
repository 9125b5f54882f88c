package rows

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// A Batch is rows on their way to a guest. The address of each text is still its offset in Texts.
type Batch struct {
	Layout               *Layout
	Count                int
	Rows, Texts, Encoded []byte
}

// mostRows bounds the bytes of a batch's rows. Only a struct with a vast field that is not read comes near it.
const mostRows = 256 * abi.BatchSize

// Reset empties b, for rows of a layout.
func (b *Batch) Reset(l *Layout) {
	*b = Batch{Layout: l, Rows: b.Rows[:0], Texts: b.Texts[:0], Encoded: b.Encoded[:0]}
}

// AddRows adds rows that are all zeros, and returns them.
func (b *Batch) AddRows(count int) []byte {
	start := len(b.Rows)
	b.Rows = slices.Grow(b.Rows, count*b.Layout.Size)[:start+count*b.Layout.Size]
	b.Count += count
	clear(b.Rows[start:])
	return b.Rows[start:]
}

// Convert makes b the rows of a batch of the host's own records.
func (b *Batch) Convert(l *Layout, records []byte) error {
	b.Reset(l)
	count := 0
	for rest := records; len(rest) > 0; count++ {
		keySize, valueSize, _ := sizes(rest)
		rest = rest[abi.HeaderSize+keySize+valueSize:]
	}
	if count*l.Size > mostRows {
		return errMalformed
	}
	for rows := b.AddRows(count); len(rows) > 0; rows = rows[l.Size:] {
		keySize, valueSize, hasKey := sizes(records)
		key, value := records[abi.HeaderSize:][:keySize], records[abi.HeaderSize+keySize:][:valueSize]
		records = records[abi.HeaderSize+keySize+valueSize:]
		if hasKey && l.NewKey != abi.None {
			rows[l.NewKey] = 1
		}
		if hasKey && !b.setFields(rows, l.key, key) || !b.setFields(rows, l.value, value) {
			return errMalformed
		}
	}
	return nil
}

func sizes(records []byte) (key, value uint64, hasKey bool) {
	header := binary.LittleEndian.Uint64(records)
	if uint32(header) == abi.SameKey {
		return 0, header >> 32, false
	}
	return uint64(uint32(header)), header >> 32, true
}

// setFields reports whether data holds just the slots' fields.
func (b *Batch) setFields(row []byte, slots []slot, data []byte) bool {
	for i := range slots {
		s := &slots[i]
		to := row[s.offset:]
		switch s.op {
		case encoded:
			rest, ok := s.field.Skip(data, s.last)
			if !ok {
				return false
			}
			size := len(data) - len(rest)
			b.Encoded, data = append(binary.LittleEndian.AppendUint32(b.Encoded, uint32(size)), data[:size]...), rest
			continue
		case text:
			text, _, rest, ok := abi.String.Cut(data, s.last)
			if !ok {
				return false
			}
			PutText(to[:s.size], len(b.Texts), len(text))
			b.Texts, data = append(b.Texts, text...), rest
			continue
		case decimals:
			d, ok := decimal.Decode(data)
			if !ok {
				return false
			}
			PutDecimal(to, d)
			data = data[decimal.EncodedSize:]
			continue
		case boolean:
			if len(data) == 0 {
				return false
			}
			to[0], data = data[0]&1, data[1:]
			continue
		}
		if len(data) < 8 {
			return false
		}
		word := binary.BigEndian.Uint64(data)
		data = data[8:]
		switch s.op {
		case signed64:
			binary.LittleEndian.PutUint64(to, word^abi.SignBit)
		case float64s:
			binary.LittleEndian.PutUint64(to, math.Float64bits(abi.FloatFromBits(word)))
		case float32s:
			binary.LittleEndian.PutUint32(to, math.Float32bits(float32(abi.FloatFromBits(word))))
		default: // the lower bytes of a signed number are as they were
			store(to, s.size, word)
		}
	}
	return len(data) == 0
}

// PutText fills a slot that is InText, for a text at an offset in a batch's Texts.
func PutText(slot []byte, offset, length int) {
	binary.LittleEndian.PutUint64(slot, uint64(offset))
	binary.LittleEndian.PutUint64(slot[8:], uint64(length))
	binary.LittleEndian.PutUint64(slot[len(slot)-8:], uint64(length))
}

// PutDecimal fills the slot that to starts with.
func PutDecimal(to []byte, d decimal.Decimal) {
	slot := (*[abi.DecimalSlotSize]byte)(to)
	high, low, scale := d.Parts()
	binary.LittleEndian.PutUint64(slot[:], low)
	binary.LittleEndian.PutUint64(slot[8:], uint64(high))
	binary.LittleEndian.PutUint64(slot[16:], uint64(scale))
}

func store(to []byte, size int, word uint64) {
	switch size {
	case 1:
		to[0] = byte(word)
	case 2:
		binary.LittleEndian.PutUint16(to, uint16(word))
	case 4:
		binary.LittleEndian.PutUint32(to, uint32(word))
	default:
		binary.LittleEndian.PutUint64(to, word)
	}
}

// CopyTo copies b into a guest's memory, in which data has the given address.
func (b *Batch) CopyTo(rows, data []byte, address uint64) {
	copy(rows, b.Rows)
	copy(data[copy(data, b.Texts):], b.Encoded)
	if b.Count == 0 {
		return
	}
	for _, offset := range b.Layout.texts {
		for at := offset; at < len(rows); at += b.Layout.Size {
			slot := (*[16]byte)(rows[at:])
			start := binary.LittleEndian.Uint64(slot[:])
			if binary.LittleEndian.Uint64(slot[8:]) == 0 {
				start = 0 // an address at the end of data would be that of something else
			}
			binary.LittleEndian.PutUint64(slot[:], address+start)
		}
	}
}
