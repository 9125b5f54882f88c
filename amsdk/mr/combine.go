package mr

import (
	"iter"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Combine returns one pair for every key, with its values merged two at a time.
//
// Most of the merging is done before the shuffle, which then has less to carry
// than for [Reduce]. So merge must give the same result in any order and
// grouping, as adding integers does and adding floats does not quite. It may
// change a, and return it.
func Combine[K, V any](in Dataset[Pair[K, V]], merge func(a, b V) V) Dataset[Pair[K, V]] {
	s := newStep(in.job, "Combine")
	c := newPairCodec[K, V](s)
	merged := newDataset[Pair[K, V]](s.add(abi.Node{Op: abi.Step, Drops: true}))
	merged.partition = in.partition
	u := pairUse(func(abi.Route) func(K, V) { return newMerger(s.job.task, c, merge, pairEmitter(merged.flow)).add })
	u.reads = true
	connect(merged.flow.node, in, pairCodec{}, u)
	return reduce(s, merged, func(key K, values iter.Seq[V], emit func(K, V)) error {
		var total V
		first := true
		for v := range values {
			if first {
				total, first = v, false
			} else {
				total = merge(total, v)
			}
		}
		emit(key, total)
		return nil
	})
}

// A merger holds one value for each key that it has met, until it runs short of memory.
type merger[K, V any] struct {
	task  *task
	merge func(a, b V) V
	emit  func(K, V)
	// shared are the parts of a value that the step before might change later, and so must be copied.
	shared places
	// refers says that a value can keep other memory alive: the batch that its strings
	// point into, or what merge has added to it.
	refers bool

	keys    *keyIndex
	values  []V // by the numbers of their keys
	room    int // in bytes
	flushed int // the task's input at the last flush

	held row[K, V] // the pair in hand
}

// A merger whose values refer to other memory also starts afresh after so many bytes of input, or of values that it has copied.
const mostReferred = 2 << 20

func newMerger[K, V any](t *task, c pairCodec, merge func(a, b V) V, emit func(K, V)) *merger[K, V] {
	m := &merger[K, V]{task: t, keys: newKeyIndex(c.key), merge: merge, emit: emit}
	m.shared = c.value.places.where(func(at *place) bool { return at.nullable || at.kind == abi.Bytes && !at.array })
	m.refers = len(c.value.outside()) > 0
	m.room = int(t.wiring.Memory) / 8 / max(t.outputs, 1) // each of the other outputs may be combined too
	t.atEnd = append(t.atEnd, m.flush)
	return m
}

func (m *merger[K, V]) add(key K, value V) {
	if m.refers && m.task.taken-m.flushed > mostReferred {
		m.flush()
	}
	m.held.key = key
	if len(m.shared) > 0 {
		m.held.value = value
		copied := m.shared.append(nil, unsafe.Pointer(&m.held.value), false)
		m.shared.decode(unsafe.Pointer(&m.held.value), copied, false)
		value, m.flushed = m.held.value, m.flushed-len(copied)
	}
	if i := m.keys.number(unsafe.Pointer(&m.held.key)); i < len(m.values) {
		m.values[i] = m.merge(m.values[i], value)
		return
	}
	m.values = append(m.values, value)
	if m.keys.size()+len(m.values)*int(unsafe.Sizeof(value)) > m.room {
		m.flush()
	}
}

func (m *merger[K, V]) flush() {
	m.keys.drain(unsafe.Pointer(&m.held.key), func(i int) { m.emit(m.held.key, m.values[i]) })
	clear(m.values)
	m.values, m.flushed = m.values[:0], m.task.taken
}
