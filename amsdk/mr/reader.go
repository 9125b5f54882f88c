package mr

import (
	"encoding/binary"
	"iter"
	"slices"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// The loops in this file run once for every record. In Go's wasm a call or the store of a
// pointer costs as much as dozens of plain instructions, so they call as little as they can.

// A reader turns the batches of a port into rows of type R.
type reader[R any] struct {
	task   *task
	port   int
	codec  pairCodec
	newKey int // see [abi.Layout]
	layout int
	// keys and values are the fields that the host leaves encoded.
	keys, values []outside

	rows []R
	data []byte // that the rows point into
}

func newReader[R any](t *task, port int, c pairCodec, newKey int) *reader[R] {
	isConverted := func(o outside) bool { return !o.isEncoded }
	return &reader[R]{
		task: t, port: port, codec: c, newKey: newKey, layout: t.declare(c, unsafe.Sizeof(*new(R)), newKey),
		keys: slices.DeleteFunc(c.key.outside(), isConverted), values: slices.DeleteFunc(c.value.outside(), isConverted),
	}
}

// next returns the rows of the next batch, or none at the end. They are valid until the next call.
func (r *reader[R]) next() []R {
	switch t := r.task; {
	case r.layout == abi.None && r.port == inputPort:
		r.decode(t.nextBatch())
	case r.layout == abi.None:
		r.decode(t.host.Receive(r.port))
	case r.port != inputPort:
		r.receive()
	case !t.ended:
		t.leaveBatch()
		r.receive()
		t.ended, t.taken = len(r.rows) == 0, t.taken+len(r.data)
	}
	return r.rows
}

// receive has the host write the rows. The collector does not see those writes. That is
// safe, since all that the old and the new rows point to is r.data, whose change it does see.
func (r *reader[R]) receive() {
	count, texts, encoded := r.task.rows.receiveRows(r.port, r.layout)
	hasOtherPointers := len(r.keys)+len(r.values) > 0
	if hasOtherPointers {
		clear(r.rows)
	}
	clear(r.rows[min(count, len(r.rows)):]) // which the host will not write over
	r.rows = slices.Grow(r.rows[:0], count)[:count]
	if count == 0 {
		return
	}
	data := make([]byte, texts+encoded)
	r.task.rows.takeRows(unsafe.Pointer(&r.rows[0]), data)
	r.data, data = data, data[texts:]
	for i := 0; hasOtherPointers && i < count; i++ {
		row := unsafe.Pointer(&r.rows[i])
		if r.newKey == abi.None || *(*bool)(unsafe.Add(row, r.newKey)) {
			data = decodeOutside(r.keys, row, data)
		}
		data = decodeOutside(r.values, row, data)
	}
}

func decodeOutside(fields []outside, row unsafe.Pointer, data []byte) []byte {
	for _, f := range fields {
		end := 4 + binary.LittleEndian.Uint32(data)
		f.decode(row, data[4:end], f.last)
		data = data[end:]
	}
	return data
}

func (r *reader[R]) decode(batch []byte) {
	clear(r.rows)
	for r.rows = r.rows[:0]; len(batch) > 0; {
		r.rows = append(r.rows, *new(R))
		row := unsafe.Pointer(&r.rows[len(r.rows)-1])
		header := binary.LittleEndian.Uint64(batch)
		batch = batch[abi.HeaderSize:]
		if size := uint32(header); size != abi.SameKey {
			r.codec.key.places.decode(row, batch[:size], true)
			batch = batch[size:]
			if r.newKey != abi.None {
				*(*bool)(unsafe.Add(row, r.newKey)) = true
			}
		}
		r.codec.value.places.decode(row, batch[:header>>32], true)
		batch = batch[header>>32:]
	}
}

func (t *task) eachLine(yield func(string)) {
	for batch := t.nextBatch(); len(batch) > 0; batch = t.nextBatch() {
		text := unsafe.String(unsafe.SliceData(batch), len(batch))
		for end := 0; end < len(text); {
			start := end + abi.HeaderSize
			end = start + int(binary.LittleEndian.Uint64(batch[end:start])>>32)
			t.record++
			yield(text[start:end])
		}
	}
}

// eachRecord reads an input whose records each have their own key, if any.
func eachRecord[T any](t *task, c pairCodec, yield func(T)) {
	r := newReader[T](t, inputPort, c, abi.None)
	for rows := r.next(); len(rows) > 0; rows = r.next() {
		for i := range rows {
			t.record = i + 1
			yield(rows[i])
		}
	}
}

// A grouped is a record of a shuffle. Only the first of a group has its key.
type grouped[K, V any] struct {
	key   K
	value V
	isNew bool
}

// groups is a place in a shuffle.
type groups[K, V any] struct {
	*reader[grouped[K, V]]
	at int // the next row to be taken
}

// newGroups takes codecs that each start at offset zero.
func newGroups[K, V any](t *task, c pairCodec) *groups[K, V] {
	var g grouped[K, V]
	return &groups[K, V]{
		reader: newReader[grouped[K, V]](t, inputPort, c.valueAt(unsafe.Offsetof(g.value)), int(unsafe.Offsetof(g.isNew))),
	}
}

// more reports whether there is a row to be taken.
func (g *groups[K, V]) more() bool {
	if g.at == len(g.rows) {
		g.at = 0
		g.next()
	}
	return g.at < len(g.rows)
}

// nextGroup takes the first row of the next group, and passes over those before it.
func (g *groups[K, V]) nextGroup() bool {
	for g.more() {
		g.at++
		if g.rows[g.at-1].isNew {
			g.task.record = g.at
			return true
		}
	}
	return false
}

// nextValue takes the next row, if that is in the current group.
func (g *groups[K, V]) nextValue() bool {
	if g.at == len(g.rows) && !g.more() || g.rows[g.at].isNew {
		return false
	}
	g.at++
	g.task.record = g.at
	return true
}

func (g *groups[K, V]) current() *grouped[K, V] { return &g.rows[g.at-1] }

// eachPair reads a shuffle, one record at a time.
func eachPair[K, V any](t *task, c pairCodec, yield func(K, V)) {
	shared := c.key.places.where(func(at *place) bool { return at.nullable || at.kind == abi.Bytes })
	key, own := new(K), new(K)
	for g := newGroups[K, V](t, c); g.more(); {
		for i := range g.rows {
			row := &g.rows[i]
			if row.isNew {
				*key = row.key
			}
			t.record = i + 1
			if len(shared) == 0 {
				yield(*key, row.value)
				continue
			}
			*own = *key // so that a step may change it
			shared.renew(unsafe.Pointer(own))
			yield(*own, row.value)
		}
		g.at = len(g.rows)
	}
}

// eachGroup reads a shuffle, and passes every key to yield with its values.
func eachGroup[K, V any](t *task, c pairCodec, yield func(K, iter.Seq[V])) {
	g, read := newGroups[K, V](t, c), false
	values := func(yield func(V) bool) {
		readOnce(&read)
		for yield(g.rows[g.at-1].value) {
			if g.at < len(g.rows) && !g.rows[g.at].isNew {
				g.at++
			} else if !g.nextValue() {
				return
			}
		}
	}
	for g.nextGroup() {
		read = false
		yield(g.current().key, values)
	}
}

func readOnce(read *bool) {
	if *read {
		panic("a key's values can be read only once: keep what you need, or collect them with slices.Collect")
	}
	*read = true
}
