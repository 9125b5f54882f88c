package abi

import (
	"encoding/binary"
	"io"
)

// A guest that is a process of its own makes the same calls as a wasm module does, over two pipes.
const (
	// ProcessVariable is set for such a guest, to ProcessVersion.
	ProcessVariable = "BOBBIN_GUEST"
	ProcessVersion  = "1"
	// MemoryVariable has the bytes that it may use.
	MemoryVariable = "BOBBIN_GUEST_MEMORY"

	AnswersDescriptor = 3
	CallsDescriptor   = 4
)

// A Code names a call on the pipes.
type Code uint32

// The calls. All but those of [Host] are described here.
const (
	// CallStart begins every run, and is answered with a seed. A process that makes it again has
	// finished its run, and waits for another.
	CallStart Code = iota
	CallParams
	CallPlan
	CallWiring
	CallNext
	CallFile
	CallSideFile
	CallSend
	CallReceive
	CallCount
	CallDone
	CallFail
	CallLayout         // declares a [Layout], and is answered with its number
	CallSendRows       // is CallSend with a layout
	CallReceiveRows    // is answered with a count of rows, and the sizes of their two kinds of data
	CallTakeRows       // gives the address of that data, and is answered with the rows and the data
	CallColumns        // declares [Columns], and is answered with their number
	CallSendColumns    // is CallSend for a block of columns
	CallReceiveColumns // is CallReceive for one
	CallToColumns      // gives records, and is answered with their block
	CallToRecords      // does the reverse
)

// A Call is what a process writes for each call. Length bytes of data follow it.
type Call struct {
	Code   Code
	A, B   int32
	Length uint32
}

// Sizes of what goes before the data of a call, and of an answer.
const (
	CallSize   = 16
	AnswerSize = 8
)

// Append adds the encoding of c.
func (c Call) Append(dst []byte) []byte {
	for _, n := range [...]uint32{uint32(c.Code), uint32(c.A), uint32(c.B), c.Length} {
		dst = binary.LittleEndian.AppendUint32(dst, n)
	}
	return dst
}

// ReadCall undoes [Call.Append].
func ReadCall(r io.Reader) (Call, error) {
	var data [CallSize]byte
	_, err := io.ReadFull(r, data[:])
	at := func(i int) uint32 { return binary.LittleEndian.Uint32(data[4*i:]) }
	return Call{Code(at(0)), int32(at(1)), int32(at(2)), at(3)}, err
}
