package mr

import (
	"bytes"
	"reflect"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A probe joins pairs with a table that the host holds. The pairs wait in
// the guest while the host looks up a batch of their keys, so only keys and matches cross over.
type probe[K, V, W any] struct {
	task    *task
	matches *reader[Pair[uint64, marked[W]]] // each with the position of its pair
	emit    func(*K, *V, *marked[W])
	// changed are the parts of a pair that a shuffle would not leave as they are. They wait encoded, so
	// the step before may change its own, and results are the same as those of a join by shuffle.
	changed places

	waiting []waiting[K, V]
	encoded []byte
	size    int // of the texts of the waiting pairs
	own     waiting[K, V]
}

type waiting[K, V any] struct {
	key        K
	value      V
	record     int32 // the task's, for a failure to name
	start, end int32 // in encoded
}

// newProbe returns the function that takes a pair. The codecs are those of the pairs, and of the table's values.
func newProbe[K, V, W any](t *task, port int, c pairCodec, held codec, emit func(*K, *V, *marked[W])) func(K, V) {
	position, _ := tryCodec("key", reflect.TypeFor[uint64](), fieldRules{})
	match := pairCodec{position, held.at(unsafe.Offsetof(Pair[uint64, marked[W]]{}.Value))}
	p := &probe[K, V, W]{task: t, emit: emit, matches: newReader[Pair[uint64, marked[W]]](t, port, match, abi.None)}
	value := c.value.at(unsafe.Offsetof(p.own.value))
	p.changed = c.key.then(value).places.changedByShuffle()
	texts := value.places.where(func(at *place) bool { return at.kind == abi.String && !at.nullable })

	keys := t.newOutput(port, pairCodec{key: c.key}, unsafe.Sizeof(row[K, struct{}]{}))
	keys.sent, t.beforeBatch = p.join, append(t.beforeBatch, keys.flush)
	// So many keys are enough to make the calls cheap, and their pairs still fit in the processor's cache.
	const mostBytes, mostReferred = 128 << 10, 1 << 20
	send, most := newEmitter[K, struct{}](keys), max(mostBytes/int(unsafe.Sizeof(p.own)), 1)
	p.waiting = make([]waiting[K, V], 0, most)
	return func(key K, value V) {
		p.waiting = p.waiting[:len(p.waiting)+1]
		w := &p.waiting[len(p.waiting)-1]
		w.key, w.value, w.record = key, value, int32(t.record)
		for i := range texts {
			p.size += len(*(*string)(unsafe.Add(unsafe.Pointer(w), texts[i].offset)))
		}
		if len(p.changed) > 0 {
			w.start = int32(len(p.encoded))
			p.encoded = p.changed.append(p.encoded, unsafe.Pointer(w), false)
			w.end = int32(len(p.encoded))
		}
		send(key, struct{}{})
		if len(p.waiting) == most || p.size+len(p.encoded) > mostReferred {
			keys.flush()
		}
	}
}

// join emits the results for the waiting pairs, once their keys are sent.
func (p *probe[K, V, W]) join() {
	t, record := p.task, p.task.record
	for rows := p.matches.next(); len(rows) > 0; rows = p.matches.next() {
		for i := range rows {
			w := &p.waiting[rows[i].Key]
			if len(p.changed) > 0 {
				p.own = *w
				p.changed.decode(unsafe.Pointer(&p.own), bytes.Clone(p.encoded[w.start:w.end]), false)
				w = &p.own
			}
			t.record = int(w.record)
			p.emit(&w.key, &w.value, &rows[i].Value)
		}
	}
	clear(p.waiting)
	t.record, p.waiting, p.encoded, p.size = record, p.waiting[:0], p.encoded[:0], 0
}
