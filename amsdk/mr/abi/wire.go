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

func (e *encoder) flag(set bool) {
	if set {
		e.number(1)
	} else {
		e.number(0)
	}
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

func (d *decoder) end() error {
	if len(d.data) > 0 {
		d.fail("bytes follow its end")
	}
	return d.err
}
