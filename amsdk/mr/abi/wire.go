package abi

import (
	"encoding/binary"
	"errors"
	"strconv"
)

// A coder writes or reads a message: a sequence of little-endian 32-bit numbers, and of
// texts that each follow their length. One function describes a message for both
// directions, and so takes pointers. A reader keeps its first error, and yields zeros after.
type coder struct {
	data    []byte // written so far, or still to read
	reading bool
	depth   int // of the schema in hand
	err     error
}

func encode(message func(*coder)) []byte {
	var c coder
	message(&c)
	return c.data
}

func decode(data []byte, message func(*coder)) error {
	c := coder{data: data, reading: true}
	message(&c)
	if len(c.data) > 0 {
		c.fail("bytes follow its end")
	}
	return c.err
}

func (c *coder) fail(problem string) {
	if c.reading && c.err == nil {
		c.data, c.err = nil, errors.New(problem)
	}
}

// take returns nil if the message has fewer bytes left.
func (c *coder) take(what string, size int) (data []byte) {
	if len(c.data) < size {
		c.fail("it ends within " + what)
		return nil
	}
	data, c.data = c.data[:size], c.data[size:]
	return data
}

func number[N ~int | ~uint32 | ~uint8](c *coder, what string, n *N, limit N) {
	if !c.reading {
		c.data = binary.LittleEndian.AppendUint32(c.data, uint32(*n))
		return
	}
	switch data := c.take(what, 4); {
	case data == nil:
		*n = 0
	case binary.LittleEndian.Uint32(data) > uint32(limit):
		*n = 0
		c.fail(what + " is past its limit of " + strconv.Itoa(int(limit)))
	default:
		*n = N(binary.LittleEndian.Uint32(data))
	}
}

// index is a number that may also be [None]. It is written as one more.
func (c *coder) index(what string, n *int, limit int) {
	next := *n + 1
	number(c, what, &next, limit+1)
	*n = next - 1
}

func (c *coder) size(n *int64) {
	if !c.reading {
		c.data = binary.LittleEndian.AppendUint64(c.data, uint64(*n))
	} else if data := c.take("a size", 8); data != nil {
		*n = int64(binary.LittleEndian.Uint64(data))
	}
}

func text[T string | []byte](c *coder, what string, s *T, limit int) {
	size := len(*s)
	number(c, what, &size, limit)
	if c.reading {
		*s = T(string(c.take(what, size)))
	} else {
		c.data = append(c.data, *s...)
	}
}

// list is a count, and then that many items.
func list[S ~[]T, T any](c *coder, what string, all *S, limit int, item func(*T)) {
	count := len(*all)
	number(c, what, &count, limit)
	for i := 0; i < count && c.err == nil; i++ {
		if c.reading {
			*all = append(*all, *new(T))
		}
		item(&(*all)[i])
	}
}

func (c *coder) numbers(what string, all *[]int, limit int) {
	list(c, "the length of a list", all, limit, func(n *int) { number(c, what, n, limit) })
}

// flags is one number, with the first flag as its lowest bit.
func (c *coder) flags(all ...*bool) {
	n := 0
	for i, set := range all {
		if *set {
			n |= 1 << i
		}
	}
	number(c, "a set of flags", &n, 1<<len(all)-1)
	for i, flag := range all {
		*flag = n>>i&1 == 1
	}
}
