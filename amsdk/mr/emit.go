package mr

import (
	"encoding/binary"
	"math/bits"
	"runtime"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// An output gathers the records for one of a stage's sinks into batches.
type output struct {
	task   *task
	number int // in its stage
	// batch[:size] is not handed over yet. Between records size is below limit,
	// and batch is longer than that, so a short record fits without a check.
	size, limit int
	batch       []byte
}

// newOutput gives each of the stage's outputs an equal share of one batch's memory.
func newOutput(t *task, number int) *output {
	const leastLimit, slack = 4 << 10, 4 << 10
	limit := max(abi.BatchSize/len(t.stage.sinks), leastLimit)
	return &output{task: t, number: number, limit: limit, batch: make([]byte, limit+slack)}
}

func (o *output) flush() {
	if o.size > 0 {
		o.write(o.batch[:o.size])
	}
}

func (o *output) write(batch []byte) {
	if t := o.task; t.selected != o.number {
		t.selected = o.number
		t.host.Select(o.number)
	}
	o.size = 0
	o.task.host.Write(batch)
}

// put adds a record of any types and any size.
func (o *output) put(keys, values *codec, key, value unsafe.Pointer) {
	start := o.size
	batch := keys.append(o.batch[:start+abi.HeaderSize], key)
	keyEnd := len(batch)
	batch = values.append(batch, value)
	binary.LittleEndian.PutUint64(batch[start:], uint64(keyEnd-start-abi.HeaderSize)|uint64(len(batch)-keyEnd)<<32)
	o.commit(batch)
}

// putTexts is put for two types that need no encoding.
func (o *output) putTexts(key, value string) {
	batch := binary.LittleEndian.AppendUint64(o.batch[:o.size], uint64(len(key))|uint64(len(value))<<32)
	o.commit(append(append(batch, key...), value...))
}

// commit takes the result of appending to o.batch.
func (o *output) commit(batch []byte) {
	o.size = len(batch)
	if o.size >= o.limit { // also when append outgrew o.batch and made a copy
		o.write(batch)
	}
}

// newEmitter returns the function that a stage's last step emits with.
func newEmitter[K, V any](o *output, c pairCodec) func(K, V) {
	if runtime.GOARCH == "wasm" && c.key.isScalar(abi.String) && c.value.isWord() {
		emit := newCountEmitter(o, c.key, c.value)
		return *(*func(K, V))(unsafe.Pointer(&emit)) // the two differ only in their types' names
	}
	if c.key.isText() && c.value.isText() {
		return func(key K, value V) { // a slice starts as a string does
			o.putTexts(*(*string)(unsafe.Pointer(&key)), *(*string)(unsafe.Pointer(&value)))
		}
	}
	return func(key K, value V) { o.put(c.key, c.value, unsafe.Pointer(&key), unsafe.Pointer(&value)) }
}

// newCountEmitter serves the commonest pair, a string and an integer. In Go's
// wasm a call costs as much as dozens of plain instructions, so a short key is
// copied as two whole words. That reads past the key's end, which is
// harmless within one page of linear memory.
//
//go:noinline
func newCountEmitter(o *output, keys, values *codec) func(string, uint64) {
	const shortKey, page = 16, 64 << 10
	flip := values.signFlip()
	return func(key string, value uint64) {
		n, from := uintptr(len(key)), unsafe.Pointer(unsafe.StringData(key))
		emptyOrLong := (n - 1) / shortKey
		crossesPage := (uintptr(from)%page + shortKey) / page
		if emptyOrLong|crossesPage != 0 { // one branch in place of two
			key, value := key, value // only these copies need an address
			o.put(keys, values, unsafe.Pointer(&key), unsafe.Pointer(&value))
			return
		}
		words, to := (*[2]uint64)(from), unsafe.Add(unsafe.Pointer(unsafe.SliceData(o.batch)), o.size)
		record := (*[3]uint64)(to)
		header := uint64(n) | 8<<32 // the lengths of the key and of the value
		record[0], record[1], record[2] = header, words[0], words[1]
		*(*uint64)(unsafe.Add(to, abi.HeaderSize+n)) = bits.ReverseBytes64(value ^ flip)
		o.size += abi.HeaderSize + int(n) + 8
		if o.size >= o.limit {
			o.flush()
		}
	}
}
