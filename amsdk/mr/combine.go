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
	keys  places
	merge func(a, b V) V
	emit  func(K, V)
	// shared are the parts of a value that the step before might change later, and so must be copied.
	shared places
	// refers says that a value can keep other memory alive: the batch that its strings
	// point into, or what merge has added to it.
	refers bool

	index   map[string]int32 // by encoded key
	entries []mergedEntry[V]
	used    int // about how many bytes those take
	room    int
	flushed int // the task's input at the last flush

	pair Pair[K, V] // the one in hand
	key  []byte
}

type mergedEntry[V any] struct {
	key   string
	value V
}

// A merger whose values refer to other memory also starts afresh after so many bytes of input, or of values that it has copied.
const mostReferred = 2 << 20

func newMerger[K, V any](t *task, c pairCodec, merge func(a, b V) V, emit func(K, V)) *merger[K, V] {
	m := &merger[K, V]{task: t, keys: c.key.places, merge: merge, emit: emit, index: map[string]int32{}}
	m.shared = c.value.places.where(func(at *place) bool { return at.nullable || at.kind == abi.Bytes && !at.array })
	m.refers = len(c.value.outside()) > 0
	m.room = int(t.wiring.Memory) / 8 / max(t.outputs, 1) // each of the other outputs may be combined too
	t.atEnd = append(t.atEnd, m.flush)
	return m
}

func (m *merger[K, V]) add(key K, value V) {
	if m.used > m.room || m.refers && m.task.taken-m.flushed > mostReferred {
		m.flush()
	}
	m.pair = Pair[K, V]{key, value}
	if len(m.shared) > 0 {
		copied := m.shared.append(nil, unsafe.Pointer(&m.pair.Value), false)
		m.shared.decode(unsafe.Pointer(&m.pair.Value), copied, false)
		m.flushed -= len(copied)
	}
	m.key = m.keys.append(m.key[:0], unsafe.Pointer(&m.pair.Key), true)
	if i, ok := m.index[string(m.key)]; ok {
		e := &m.entries[i]
		e.value = m.merge(e.value, m.pair.Value)
		return
	}
	const inIndex = 48
	e := mergedEntry[V]{string(m.key), m.pair.Value}
	m.index[e.key], m.entries = int32(len(m.entries)), append(m.entries, e)
	m.used += inIndex + len(e.key) + 2*int(unsafe.Sizeof(e))
}

func (m *merger[K, V]) flush() {
	key := new(K)
	for _, e := range m.entries {
		m.keys.decode(unsafe.Pointer(key), []byte(e.key), true)
		m.emit(*key, e.value)
	}
	clear(m.index)
	clear(m.entries)
	m.entries, m.used, m.flushed = m.entries[:0], 0, m.task.taken
}
