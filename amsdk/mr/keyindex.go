package mr

import (
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A keyIndex numbers keys in the order that they first come. It takes the place of a map from encoded
// keys, which costs several times as much in wasm: it packs a key into words, without a call if the key
// has only numbers and strings. Keys that are equal but have other bits, as 0 and -0 do, get two numbers.
type keyIndex struct {
	numbers []maskedWord
	texts   []uintptr // the offsets of the strings
	others  places    // which are encoded, and packed as a further string

	words   []uint64 // of each key in turn: its number, its numbers, and the length and bytes of each string
	slots   []indexSlot
	count   int
	encoded []byte
}

// A maskedWord is the bits of one of a key's words that hold numbers.
type maskedWord struct {
	offset uintptr
	mask   uint64
}

// An indexSlot has the position in words that follows a key's number, or zero.
type indexSlot struct{ hash, start uint32 }

// newKeyIndex is for keys that lie in a [row], and so fill whole words.
func newKeyIndex(c codec) *keyIndex {
	const firstSlots = 64
	x := &keyIndex{slots: make([]indexSlot, firstSlots)}
	for i, at := range c.places {
		switch form := abi.FormOf(&c.schema[i]); {
		case form == abi.InPlace:
			for b := at.offset; b < at.offset+at.size; b++ {
				x.maskOf(b &^ 7).mask |= 0xFF << (b % 8 * 8)
			}
		case form == abi.InText && at.kind == abi.String:
			x.texts = append(x.texts, at.offset)
		default:
			x.others = append(x.others, at)
		}
	}
	return x
}

func (x *keyIndex) maskOf(offset uintptr) *maskedWord {
	if !slices.ContainsFunc(x.numbers, func(w maskedWord) bool { return w.offset == offset }) {
		x.numbers = append(x.numbers, maskedWord{offset: offset})
	}
	return &x.numbers[len(x.numbers)-1] // since fields are in the order of their offsets
}

// size returns about how many bytes x holds.
func (x *keyIndex) size() int { return 8 * (len(x.words) + len(x.slots)) }

// number returns that of a key, which is x.count before the call if the key is new.
func (x *keyIndex) number(key unsafe.Pointer) int {
	words := append(x.words, uint64(x.count))
	start := len(words)
	for _, w := range x.numbers {
		words = append(words, *(*uint64)(unsafe.Add(key, w.offset))&w.mask)
	}
	for _, offset := range x.texts {
		words = packText(words, *(*string)(unsafe.Add(key, offset)))
	}
	if len(x.others) > 0 {
		x.encoded = x.others.append(x.encoded[:0], key, true)
		words = packText(words, unsafe.String(unsafe.SliceData(x.encoded), len(x.encoded)))
	}
	packed, mixed := words[start:], uint64(0)
	for _, w := range packed {
		const goldenRatio = 0x9E3779B97F4A7C15
		mixed = (mixed>>29 ^ mixed ^ w>>32 ^ w) * goldenRatio
	}
	slots, hash := x.slots, uint32(mixed>>32)
	mask := uint32(len(slots) - 1)
	i := hash & mask
	for ; slots[i].start != 0; i = (i + 1) & mask {
		// No key's words start with those of another, so their count needs no check.
		if s := slots[i]; s.hash == hash && slices.Equal(words[s.start:][:len(packed)], packed) {
			if cap(words) > cap(x.words) {
				x.words = words[:start-1]
			}
			return int(words[s.start-1])
		}
	}
	slots[i], x.words = indexSlot{hash, uint32(start)}, words
	x.count++
	if 2*x.count > len(slots) {
		x.grow()
	}
	return x.count - 1
}

func packText(words []uint64, text string) []uint64 {
	words = append(words, uint64(len(text)))
	for ; len(text) >= 8; text = text[8:] {
		words = append(words, binary.LittleEndian.Uint64(unsafe.Slice(unsafe.StringData(text), 8)))
	}
	var rest uint64
	for i := range len(text) {
		rest |= uint64(text[i]) << (8 * i & 63)
	}
	return append(words, rest)
}

func unpackText(words []uint64) (text string, rest []uint64) {
	return strings.Clone(unsafe.String((*byte)(unsafe.Pointer(&words[1])), words[0])), words[2+words[0]/8:]
}

func (x *keyIndex) grow() {
	slots := make([]indexSlot, 2*len(x.slots))
	mask := uint32(len(slots) - 1)
	for _, s := range x.slots {
		i := s.hash & mask
		for s.start != 0 && slots[i].start != 0 {
			i = (i + 1) & mask
		}
		if s.start != 0 {
			slots[i] = s
		}
	}
	x.slots = slots
}

// drain sets key to each key in turn, and yields its number. It leaves x empty.
func (x *keyIndex) drain(key unsafe.Pointer, yield func(number int)) {
	words := x.words
	for number := range x.count {
		words = words[1:]
		for _, w := range x.numbers {
			to := (*uint64)(unsafe.Add(key, w.offset))
			*to, words = *to&^w.mask|words[0], words[1:]
		}
		for _, offset := range x.texts {
			*(*string)(unsafe.Add(key, offset)), words = unpackText(words)
		}
		if len(x.others) > 0 {
			var encoded string
			encoded, words = unpackText(words)
			x.others.decode(key, []byte(encoded), true)
		}
		yield(number)
	}
	clear(x.slots)
	x.words, x.count = x.words[:0], 0
}
