// Package aggregate does the work of Hadoop Streaming's -reducer aggregate. A
// mapper prints keys of the form FUNCTION:ID, and each gives one result.
//
// Every value becomes an item and a number. The numbers of equal items are merged,
// before the shuffle and after it, and a function then sees each item once:
//
//	shuffled value  uvarint(len(ITEM)) ITEM varint(NUMBER) [varint(CARRY)]
//
// A carry follows only a partial sum that has passed 64 bits: see [abi.Total].
package aggregate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// entryCost is about what a map takes for an entry, beside the bytes of its key.
const entryCost = 64

// lookup returns the function that a key names, and the key's id.
func lookup(key []byte) (*function, []byte, error) {
	name, id, ok := bytes.Cut(key, []byte{':'})
	for i := range functions {
		if f := &functions[i]; ok && len(name) == len(f.name) && strings.EqualFold(string(name), f.name) {
			return f, id, nil
		}
	}
	var names []string
	for _, f := range functions {
		names = append(names, f.name+":")
	}
	return nil, nil, fmt.Errorf("the key %.80q does not start with one of %s", key, strings.Join(names, " "))
}

// A Combiner merges what a mapper prints, on its way to the shuffle.
type Combiner struct {
	// Memory is about how many bytes it may hold.
	Memory int
	// Emit does not keep its arguments.
	Emit func(key, value []byte)

	numbers map[string]*abi.Total // by the key and the item, each after its length
	used    int
	scratch []byte
}

// Add takes one line's key and value.
func (c *Combiner) Add(key, value []byte) error {
	f, _, err := lookup(key)
	if err != nil {
		return err
	}
	item, n, err := f.parse(value)
	if err != nil {
		return fmt.Errorf("the value %.80q of the key %.80q %w", value, key, err)
	}
	c.scratch = appendSized(appendSized(c.scratch[:0], key), item)
	if held := c.numbers[string(c.scratch)]; held != nil {
		*held = f.merge(*held, abi.Total{Value: n})
		return nil
	}
	if c.numbers == nil {
		c.numbers = map[string]*abi.Total{}
	}
	c.numbers[string(c.scratch)] = &abi.Total{Value: n}
	c.used += entryCost + len(c.scratch)
	if c.used > c.Memory {
		c.Flush()
	}
	return nil
}

// Flush emits all that is held.
func (c *Combiner) Flush() {
	for entry, n := range c.numbers {
		c.scratch = binary.AppendVarint(append(c.scratch[:0], entry...), n.Value)
		if n.Carry != 0 {
			c.scratch = binary.AppendVarint(c.scratch, n.Carry)
		}
		key, value, _ := cutSized(c.scratch)
		c.Emit(key, value)
	}
	clear(c.numbers)
	c.used = 0
}

// A Reducer takes what Combiners emitted, sorted by key and then by value.
type Reducer struct {
	// Memory is about how many bytes a histogram may hold.
	Memory int
	// Emit does not keep its arguments.
	Emit func(id, result []byte)

	function      *function // nil between keys
	key, id, item []byte
	number        abi.Total
	total         total
}

var errDamaged = errors.New("a shuffled record is damaged")

// Add takes one record.
func (r *Reducer) Add(key, value []byte) (err error) {
	item, rest, ok := cutSized(value)
	n, valid := parseNumber(rest)
	switch {
	case !ok || !valid:
		return errDamaged
	case r.function == nil || !bytes.Equal(key, r.key):
		if err := r.Flush(); err != nil {
			return err
		}
		r.key = append(r.key[:0], key...)
		r.function, r.id, err = lookup(r.key)
	case bytes.Equal(item, r.item):
		r.number = r.function.merge(r.number, n)
		return nil
	default:
		err = r.endItem()
	}
	r.item, r.number = append(r.item[:0], item...), n
	return err
}

func parseNumber(data []byte) (n abi.Total, ok bool) {
	var size int
	n.Value, size = binary.Varint(data)
	if 0 < size && size < len(data) {
		n.Carry, size = binary.Varint(data[size:])
	}
	return n, size > 0
}

func (r *Reducer) endItem() error {
	if r.number.Carry != 0 {
		return fmt.Errorf("the sum for the key %.80q does not fit in 64 bits: print smaller numbers, or use DoubleValueSum", r.key)
	}
	r.function.take(&r.total, r.item, r.number.Value)
	r.total.items++
	if limit := r.Memory / entryCost; len(r.total.counts) > limit {
		return fmt.Errorf("the values of the key %.80q have more than %d different counts, the limit at this --memory", r.key, limit)
	}
	return nil
}

// Flush emits the result of the last key.
func (r *Reducer) Flush() error {
	if r.function == nil {
		return nil
	}
	if err := r.endItem(); err != nil {
		return err
	}
	r.Emit(r.id, r.function.result(&r.total))
	r.function, r.total = nil, total{}
	return nil
}

func appendSized(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

func cutSized(from []byte) (data, rest []byte, ok bool) {
	size, n := binary.Uvarint(from)
	if n <= 0 || size > uint64(len(from)-n) {
		return nil, nil, false
	}
	return from[n:][:size], from[n:][size:], true
}
