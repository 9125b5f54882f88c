package abi

import (
	"encoding/binary"
	"errors"
	"strconv"
)

// An encoder builds a message: a sequence of little-endian 32-bit numbers, and
// of texts that each follow their length.
type encoder []byte

func (e *encoder) number(n int) { *e = binary.LittleEndian.AppendUint32(*e, uint32(n)) }

func (e *encoder) text(s string) {
	e.number(len(s))
	*e = append(*e, s...)
}

func (e *encoder) size(n int64) { *e = binary.LittleEndian.AppendUint64(*e, uint64(n)) }

func (e *encoder) numbers(all []int) {
	e.number(len(all))
	for _, n := range all {
		e.number(n)
	}
}

// flags writes one number, with the first flag as its lowest bit.
func (e *encoder) flags(all ...bool) {
	n := 0
	for i, set := range all {
		if set {
			n |= 1 << i
		}
	}
	e.number(n)
}

// flagsAt is flags for a list that a decoder shares.
func (e *encoder) flagsAt(all []*bool) {
	values := make([]bool, len(all))
	for i, flag := range all {
		values[i] = *flag
	}
	e.flags(values...)
}

// A decoder reads a message. It keeps its first error, and yields zeros after.
type decoder struct {
	data []byte
	err  error
}

func (d *decoder) fail(problem string) {
	if d.err == nil {
		d.data, d.err = nil, errors.New(problem)
	}
}

func (d *decoder) number(what string, limit int) int {
	if len(d.data) < 4 {
		d.fail("it ends before " + what)
		return 0
	}
	n := binary.LittleEndian.Uint32(d.data)
	if n > uint32(limit) {
		d.fail(what + " is past its limit of " + strconv.Itoa(limit))
		return 0
	}
	d.data = d.data[4:]
	return int(n)
}

func (d *decoder) text(what string, limit int) string {
	n := d.number(what, limit)
	if n > len(d.data) {
		d.fail("it ends within " + what)
		return ""
	}
	s := string(d.data[:n])
	d.data = d.data[n:]
	return s
}

func (d *decoder) size() int64 {
	if len(d.data) < 8 {
		d.fail("it ends before a size")
		return 0
	}
	n := binary.LittleEndian.Uint64(d.data)
	d.data = d.data[8:]
	return int64(n)
}

func (d *decoder) numbers(what string, limit int) (all []int) {
	for range d.number("the length of a list", limit) {
		all = append(all, d.number(what, limit))
	}
	return all
}

func (d *decoder) flags(all ...*bool) {
	n := d.number("a set of flags", 1<<len(all)-1)
	for i, flag := range all {
		*flag = n>>i&1 == 1
	}
}

func (d *decoder) end() error {
	if len(d.data) > 0 {
		d.fail("bytes follow its end")
	}
	return d.err
}
