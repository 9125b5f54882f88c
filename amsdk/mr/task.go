package mr

import (
	"encoding/binary"
	"iter"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A task is one run of the job's program, with its place in its input.
type task struct {
	host    abi.Host
	started bool // the plan was handed over, and a stage is running

	// batch is what remains of the latest batch. No batch is ever written to
	// or used again, which is why a job may keep the strings that point into it.
	batch  []byte
	ended  bool
	record int    // records taken from the latest batch
	key    []byte // of the current group
}

// more reports whether a record is left, and makes it the first of t.batch.
func (t *task) more() bool { return len(t.batch) > 0 || t.refill() }

func (t *task) refill() bool {
	if !t.ended {
		t.batch, t.record = t.host.Read(), 0
		t.ended = len(t.batch) == 0
	}
	return !t.ended
}

// inGroup reports whether a record is left that has the current key.
func (t *task) inGroup() bool {
	return t.more() && binary.LittleEndian.Uint32(t.batch) == abi.SameKey
}

// takeKey takes a record that starts a group.
func (t *task) takeKey() (key, value []byte) {
	t.key, value, t.batch, _ = abi.CutRecord(t.batch)
	t.record++
	return t.key, value
}

// takeValue takes a record that has no key of its own.
func (t *task) takeValue() []byte {
	end := abi.HeaderSize + int(binary.LittleEndian.Uint32(t.batch[4:]))
	value := t.batch[abi.HeaderSize:end]
	t.batch = t.batch[end:]
	t.record++
	return value
}

func (t *task) eachLine(yield func(string)) {
	for t.refill() {
		// Offsets in place of slices spare the loop its write barriers.
		batch := t.batch
		text := unsafe.String(unsafe.SliceData(batch), len(batch))
		for end := 0; end < len(text); {
			start := end + abi.HeaderSize
			end = start + int(binary.LittleEndian.Uint64(batch[end:start])>>32)
			t.record++
			yield(text[start:end])
		}
	}
}

// eachPair reads a combined shuffle, in which every key has one value.
func eachPair[K, V any](t *task, c pairCodec[K, V], yield func(K, V)) {
	for t.more() {
		var pair Pair[K, V]
		key, value := t.takeKey()
		c.key.decode(unsafe.Pointer(&pair.Key), key)
		c.value.decode(unsafe.Pointer(&pair.Value), value)
		yield(pair.Key, pair.Value)
	}
}

// eachGroup reads a shuffle, and passes every key to yield with its values.
func eachGroup[K, V any](t *task, c pairCodec[K, V], yield func(K, iter.Seq[V])) {
	var (
		first []byte // the group's first value
		read  bool   // the group's values were asked for
	)
	values := func(yield func(V) bool) {
		if read {
			panic("a key's values can be read only once: keep what you need, or collect them with slices.Collect")
		}
		read = true
		for data := first; ; data = t.takeValue() {
			var value V
			c.value.decode(unsafe.Pointer(&value), data)
			if !yield(value) || !t.inGroup() {
				return
			}
		}
	}
	for t.more() {
		var key K
		var data []byte
		data, first = t.takeKey()
		c.key.decode(unsafe.Pointer(&key), data)
		read = false
		yield(key, values)
		for t.inGroup() {
			t.takeValue()
		}
	}
}
