package mr

import (
	"encoding/binary"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A header is that of any slice.
type header struct {
	data             unsafe.Pointer
	length, capacity int
}

// markedWord is the size of a number in a list: it follows a byte that says that there is one.
const markedWord = 1 + 8

// holdsWords reports whether a list's elements are plain numbers of eight bytes. Those get loops
// without calls, since in wasm a call costs more than the rest of a number's work.
func (at *place) holdsWords() bool {
	element := &at.inner[0]
	return element.size == 8 && !element.unusual && abi.Uint <= element.kind && element.kind <= abi.Float64 && !element.normal
}

func (at *place) appendList(dst []byte, p unsafe.Pointer) []byte {
	list := *(*header)(p)
	if at.holdsWords() {
		return append(appendWords(dst, unsafe.Slice((*uint64)(list.data), list.length), at.inner[0].kind), abi.Null)
	}
	size := at.t.Elem().Size()
	for i := range uintptr(list.length) {
		dst = at.inner.append(append(dst, abi.Present), unsafe.Add(list.data, i*size), false)
	}
	return append(dst, abi.Null)
}

func appendWords(dst []byte, words []uint64, kind abi.Kind) []byte {
	start := len(dst)
	dst = slices.Grow(dst, markedWord*len(words)+1)[:start+markedWord*len(words)]
	for i, word := range words {
		switch f := math.Float64frombits(word); {
		case kind == abi.Int:
			word ^= abi.SignBit
		case kind == abi.Float64 && math.IsNaN(f):
			word = abi.KeyFloatBits(f)
		case kind == abi.Float64:
			word = abi.FloatBits(f)
		}
		to := (*[markedWord]byte)(dst[start+markedWord*i:])
		to[0] = abi.Present
		binary.LittleEndian.PutUint64(to[1:], bits.ReverseBytes64(word))
	}
	return dst
}

// emptyList has the header of any slice that is empty and not nil.
var emptyList = []byte{}

func (at *place) decodeList(p unsafe.Pointer, data []byte) []byte {
	if at.holdsWords() {
		return decodeWords((*[]uint64)(p), data, at.inner[0].kind)
	}
	*(*[]byte)(p) = emptyList
	list, size := (*header)(p), at.t.Elem().Size()
	for hasElement(&data) {
		if list.length == list.capacity {
			reflect.NewAt(at.t, p).Elem().Grow(4)
		}
		list.length++
		data = at.inner.decode(unsafe.Add(list.data, uintptr(list.length-1)*size), data, false)
	}
	return data
}

func decodeWords(list *[]uint64, data []byte, kind abi.Kind) []byte {
	end := 0
	for end < len(data) && data[end] == abi.Present {
		end += markedWord
	}
	mustBeWellFormed(end < len(data))
	words := make([]uint64, end/markedWord)
	for i := range words {
		word := bits.ReverseBytes64(binary.LittleEndian.Uint64(data[markedWord*i+1:]))
		switch kind {
		case abi.Int:
			word ^= abi.SignBit
		case abi.Float64:
			word = math.Float64bits(abi.FloatFromBits(word))
		}
		words[i] = word
	}
	*list = words
	return data[end+1:]
}
