package mr

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"unsafe"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A task is one run of the job's program, with its place in its input.
//
// The loops in this file run once for every record. In Go's wasm a call or the
// store of a pointer costs as much as dozens of plain instructions, so they keep
// offsets in place of slices, and call as little as they can.
type task struct {
	host  abi.Host
	stage *stage // the one that runs; nil until the plan is handed over
	// counting is set while counters count: in any stage but one that samples.
	counting bool
	selected int // the output that the host's Write goes to

	// No batch is ever written to or used again, which is why a job may keep
	// the strings that point into it.
	batch      []byte
	start, end int // of the current record's value; the next record follows it
	ended      bool
	taken      int    // bytes in all batches so far
	file       string // that the batch came from, once the job has asked
	record     int    // records taken from batch
	key        []byte // of the current group
}

func (t *task) refill() bool {
	if !t.ended {
		t.batch, t.end, t.record = t.host.Read(), 0, 0
		t.ended, t.taken, t.file = len(t.batch) == 0, t.taken+len(t.batch), ""
	}
	return !t.ended
}

// nextValue moves to the next record, if that has no key of its own.
func (t *task) nextValue() bool {
	if t.end == len(t.batch) && !t.refill() {
		return false
	}
	header := binary.LittleEndian.Uint64(t.batch[t.end:])
	if uint32(header) != abi.SameKey {
		return false
	}
	t.start = t.end + abi.HeaderSize
	t.end = t.start + int(header>>32)
	t.record++
	return true
}

// nextGroup moves to the next record that has a key.
func (t *task) nextGroup() bool {
	for t.nextValue() {
		continue // the job did not ask for these
	}
	if t.ended {
		return false
	}
	header := binary.LittleEndian.Uint64(t.batch[t.end:])
	t.start = t.end + abi.HeaderSize + int(uint32(header))
	t.key, t.end = t.batch[t.end+abi.HeaderSize:t.start], t.start+int(header>>32)
	t.record++
	return true
}

func (t *task) eachLine(yield func(string)) {
	for t.refill() {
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

// eachRecord reads a source whose values are encoded records.
func eachRecord[T any](t *task, c *codec, yield func(T)) {
	for t.nextGroup() {
		var record T
		c.decode(unsafe.Pointer(&record), t.batch[t.start:t.end])
		yield(record)
	}
}

// eachPair reads a shuffle, one record at a time.
func eachPair[K, V any](t *task, c pairCodec, yield func(K, V)) {
	for t.nextValue() || t.nextGroup() {
		var pair Pair[K, V]
		c.key.decode(unsafe.Pointer(&pair.Key), t.key)
		c.value.decode(unsafe.Pointer(&pair.Value), t.batch[t.start:t.end])
		yield(pair.Key, pair.Value)
	}
}

// eachGroup reads a shuffle, and passes every key to yield with its values.
func eachGroup[K, V any](t *task, c pairCodec, yield func(K, iter.Seq[V])) {
	isWord, isString, flip := c.value.isWord(), c.value.isScalar(abi.String), c.value.signFlip()
	read := false // the group's values were asked for
	values := func(yield func(V) bool) {
		readOnce(&read)
		for {
			var value V
			switch p, data := unsafe.Pointer(&value), t.batch[t.start:t.end]; {
			case isWord:
				*(*uint64)(p) = bits.ReverseBytes64(binary.LittleEndian.Uint64(data)) ^ flip
			case isString:
				*(*string)(p) = unsafe.String(unsafe.SliceData(data), len(data))
			default:
				c.value.decode(p, data)
			}
			if !yield(value) || !t.nextValue() {
				return
			}
		}
	}
	for t.nextGroup() {
		var key K
		c.key.decode(unsafe.Pointer(&key), t.key)
		read = false
		yield(key, values)
	}
}

func readOnce(read *bool) {
	if *read {
		panic("a key's values can be read only once: keep what you need, or collect them with slices.Collect")
	}
	*read = true
}
