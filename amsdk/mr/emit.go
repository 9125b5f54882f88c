package mr

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A row is a key and a value in memory. Its size is a multiple of eight.
type row[K, V any] struct {
	_     [0]uint64
	key   K
	value V
}

// An output gathers what goes to one port into batches: of rows if it has a layout, and else of records.
type output struct {
	// batch[:size] is not handed over yet. Between records size is below limit,
	// and batch is longer than that, so a row with short texts fits without a check.
	batch       []byte
	size, limit int

	task         *task
	port, layout int
	codec        pairCodec
	rowSize      uintptr
	outside      []outside
	sent         func() // if set, it is called after each batch
}

// A text of up to shortText bytes is copied without a call, in whole chunks.
const shortText, chunk = 128, 16

// newOutput gives each of the stage's outputs an equal share of one batch's memory.
func (t *task) newOutput(port int, c pairCodec, rowSize uintptr) *output {
	const leastLimit, leastSlack = 4 << 10, 4 << 10
	o := &output{task: t, port: port, layout: abi.None, codec: c, rowSize: rowSize, outside: append(c.key.outside(), c.value.outside()...)}
	o.limit = max(abi.BatchSize/max(t.outputs, 2), leastLimit)
	slack := leastSlack
	if !c.key.isText() || !c.value.isText() {
		o.layout = t.declare(c, rowSize, abi.None)
	}
	if o.layout != abi.None {
		slack += int(rowSize) + len(o.outside)*shortText
	}
	o.batch = make([]byte, o.limit+slack)
	t.atEnd = append(t.atEnd, o.flush)
	return o
}

func (o *output) flush() {
	if o.size > 0 {
		o.send(o.batch[:o.size])
	}
}

func (o *output) send(batch []byte) {
	o.size = 0
	if o.layout == abi.None {
		o.task.host.Send(o.port, batch)
	} else {
		o.task.rows.sendRows(o.port, o.layout, batch)
	}
	if o.sent != nil {
		o.sent()
	}
}

// commit takes the result of appending to o.batch.
func (o *output) commit(batch []byte) {
	o.size = len(batch)
	if o.size >= o.limit { // also when append outgrew o.batch and made a copy
		o.send(batch)
	}
}

// put adds a row of any types and any size.
func (o *output) put(row unsafe.Pointer) {
	if o.layout == abi.None {
		o.commit(o.codec.appendRecord(o.batch[:o.size], row))
		return
	}
	batch := append(o.batch[:o.size], unsafe.Slice((*byte)(row), o.rowSize)...)
	for _, f := range o.outside {
		if !f.isEncoded {
			batch = append(batch, *(*string)(unsafe.Add(row, f.places[0].offset))...)
			continue
		}
		start := len(batch) + 4
		batch = f.append(append(batch, 0, 0, 0, 0), row, f.last)
		binary.LittleEndian.PutUint32(batch[start-4:], uint32(len(batch)-start))
	}
	o.commit(batch)
}

func (c pairCodec) appendRecord(batch []byte, row unsafe.Pointer) []byte {
	start := len(batch) + abi.HeaderSize
	batch = c.key.places.append(binary.LittleEndian.AppendUint64(batch, 0), row, true)
	keyEnd := len(batch)
	batch = c.value.places.append(batch, row, true)
	binary.LittleEndian.PutUint64(batch[start-abi.HeaderSize:], uint64(keyEnd-start)|uint64(len(batch)-keyEnd)<<32)
	return batch
}

// newEmitter returns the function that adds a key and a value to o, whose codec is for a row[K, V].
func newEmitter[K, V any](o *output) func(K, V) {
	held := new(row[K, V]) // on the heap, so that the arguments of an emitter need not be
	anyRow := func(key K, value V) {
		held.key, held.value = key, value
		o.put(unsafe.Pointer(held))
	}
	switch c := o.codec; {
	case c.key.isText() && c.value.isText(): // which need no encoding
		keyAt, valueAt := c.key.places[0].offset, c.value.places[0].offset
		return func(k K, v V) {
			r := row[K, V]{key: k, value: v} // a slice starts as a string does
			key, value := *(*string)(unsafe.Add(unsafe.Pointer(&r), keyAt)), *(*string)(unsafe.Add(unsafe.Pointer(&r), valueAt))
			batch := binary.LittleEndian.AppendUint64(o.batch[:o.size], uint64(len(key))|uint64(len(value))<<32)
			o.commit(append(append(batch, key...), value...))
		}
	case o.layout == abi.None || slices.ContainsFunc(o.outside, func(f outside) bool { return f.isEncoded }):
		return anyRow
	}
	return flatEmitter(o, anyRow)
}

// flatEmitter is for rows of numbers and texts, in wasm. There a call costs as much as dozens of
// plain instructions, so it copies a row and its texts word by word. That reads past a text's end,
// which is harmless within one page of linear memory. Other texts are left to anyRow.
func flatEmitter[K, V any](o *output, anyRow func(K, V)) func(K, V) {
	const page = 64 << 10
	var texts []uintptr
	for _, f := range o.outside {
		texts = append(texts, f.places[0].offset)
	}
	return func(key K, value V) {
		r := row[K, V]{key: key, value: value}
		from, to := unsafe.Pointer(&r), unsafe.Add(unsafe.Pointer(unsafe.SliceData(o.batch)), o.size)
		size := unsafe.Sizeof(r)
		for i := uintptr(0); i < unsafe.Sizeof(r); i += 8 {
			*(*uint64)(unsafe.Add(to, i)) = *(*uint64)(unsafe.Add(from, i))
		}
		for _, offset := range texts {
			text := *(*string)(unsafe.Add(from, offset)) // a slice starts as a string does
			data, length := unsafe.Pointer(unsafe.StringData(text)), uintptr(len(text))
			isLong, nearsPageEnd := length/shortText, (uintptr(data)%page+shortText)/page
			if isLong|nearsPageEnd != 0 { // one branch in place of two
				anyRow(r.key, r.value)
				return
			}
			for i := uintptr(0); i < length; i += chunk {
				*(*uint64)(unsafe.Add(to, size+i)) = *(*uint64)(unsafe.Add(data, i))
				*(*uint64)(unsafe.Add(to, size+i+8)) = *(*uint64)(unsafe.Add(data, i+8))
			}
			size += length
		}
		o.size += int(size)
		if o.size >= o.limit {
			o.flush()
		}
	}
}
