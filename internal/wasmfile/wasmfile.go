// Package wasmfile reads and writes the framing of a wasm binary: its sections
// and its numbers. It knows nothing of what they mean.
package wasmfile

import (
	"bytes"
	"encoding/binary"
	"math"
)

// The ids of some sections.
const (
	CustomSection    = 0
	CodeSection      = 10
	DataSection      = 11
	DataCountSection = 12
)

const headerSize = 8

// Rewrite returns a module with each section's content as change gives it back,
// or false if the module is not a sequence of sections.
func Rewrite(module []byte, change func(id byte, content []byte) []byte) ([]byte, bool) {
	r := Reader{Data: module}
	out := bytes.Clone(r.Bytes(headerSize))
	for len(r.Data) > 0 {
		id := r.Byte()
		out = AppendSized(append(out, id), change(id, r.Sized()))
	}
	return out, !r.Failed
}

// A Reader takes wasm apart. Once it has failed it is empty, and yields zeros.
type Reader struct {
	Data   []byte // what is left
	Failed bool
}

// Fail ends the reading.
func (r *Reader) Fail() { r.Data, r.Failed = nil, true }

// Bytes reads n bytes.
func (r *Reader) Bytes(n int) (taken []byte) {
	if n > len(r.Data) {
		r.Fail()
		return nil
	}
	taken, r.Data = r.Data[:n], r.Data[n:]
	return taken
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Bytes(1); b != nil {
		return b[0]
	}
	return 0
}

// Number reads a size or an index. It passes over any other LEB128 as well.
func (r *Reader) Number() int {
	n, _ := binary.Uvarint(r.Data)
	for r.Byte() >= 0x80 {
		continue
	}
	return int(min(n, math.MaxInt32))
}

// Constant reads the operand of i32.const, and fails if that is negative.
func (r *Reader) Constant() int {
	start := r.Data
	n := r.Number()
	const signBit = 0x40 // of the last byte
	last := len(start) - len(r.Data) - 1
	if !r.Failed && start[last]&signBit != 0 {
		r.Fail()
	}
	return n
}

// Sized reads a size, and that many bytes.
func (r *Reader) Sized() []byte { return r.Bytes(r.Number()) }

// Accept passes over the given bytes if they come next.
func (r *Reader) Accept(code ...byte) (ok bool) {
	r.Data, ok = bytes.CutPrefix(r.Data, code)
	return ok
}

// AppendNumber adds a size or an index.
func AppendNumber(out []byte, n int) []byte { return binary.AppendUvarint(out, uint64(n)) }

// AppendConstant adds the operand of i32.const, which must not be negative.
func AppendConstant(out []byte, n int) []byte {
	for ; n >= 0x40; n >>= 7 {
		out = append(out, byte(n)|0x80)
	}
	return append(out, byte(n))
}

// AppendSized adds content after its size.
func AppendSized(out, content []byte) []byte {
	return append(AppendNumber(out, len(content)), content...)
}
