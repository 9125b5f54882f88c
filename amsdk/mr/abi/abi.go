// Package abi is the contract between a MapReduce guest and its host: the
// calls, the plan, the framing of records and the encoding of their fields.
// Jobs do not need it. It is compiled into guests, so it uses little of the
// standard library, and no other library.
package abi

import "encoding/binary"

// Module is the wasm import module that holds the host's functions. Its suffix
// is the version of everything in this package.
const Module = ModulePrefix + "1"

// ModulePrefix starts the name of every version's import module.
const ModulePrefix = "bobbin_mr_v"

// BatchSize is the size past which either side hands a batch over. A single
// record may be larger.
const BatchSize = 256 << 10

// None stands in place of a number where there is nothing to refer to.
const None = -1

// NoStage is the host's answer to a plan when the plan is all that it wants.
const NoStage = -1

// Limits of a job's counters.
const (
	MaxCounters         = 500
	MaxCounterNameBytes = 128
)

// A Host serves one run of a guest. The guest calls Params and Plan, then Read
// and Write as often as it needs, and ends with Done or Fail.
type Host interface {
	// Params returns the job's parameters as a batch of names and values.
	Params() []byte
	// Plan takes an encoded [Graph] or [Plan], and returns the stage to run or [NoStage].
	Plan(plan []byte) int
	// Wiring returns the encoded [Wiring] of that stage, to a guest that gave a graph.
	Wiring() []byte
	// Read returns the next batch of input, or an empty one at the end. It is
	// valid until the next call.
	Read() []byte
	// File returns the path of the file that the latest batch came from, if any.
	File() []byte
	// SideFile returns the contents of a file that came with the job. They are
	// valid until the next call.
	SideFile(name []byte) []byte
	// Count takes a batch of counters' names, each with an encoded [Total] to add.
	Count(batch []byte)
	// Write takes a batch for the stage's first output, and does not keep it.
	Write(batch []byte)
	// Send is Write for any of the stage's ports, which are its outputs and then its
	// tables. A table takes keys, to look up.
	Send(port int, batch []byte)
	// Receive is Read for a table. It returns the matches of the keys that were last sent
	// or, from a table without keys, its records. The key of a match is a Uint: the position of
	// its key among those sent.
	Receive(port int) []byte
	// Done says that all input was read and all output written.
	Done()
	// Fail takes an encoded [Failure].
	Fail(failure []byte)
}

// A batch is a sequence of records. A record is a header of two little-endian
// 32-bit lengths, then a key and a value of those lengths.
const (
	HeaderSize = 8
	// SameKey in place of a key's length says that the record belongs to the
	// group of the one before it, which may be in an earlier batch. No key
	// follows. Only shuffled input uses it.
	SameKey = 1<<32 - 1
)

// AppendRecord adds a record to a batch.
func AppendRecord(batch, key, value []byte) []byte {
	batch = binary.LittleEndian.AppendUint64(batch, uint64(len(key))|uint64(len(value))<<32)
	return append(append(batch, key...), value...)
}

// AppendValue adds a record with [SameKey] to a batch.
func AppendValue(batch, value []byte) []byte {
	batch = binary.LittleEndian.AppendUint64(batch, SameKey|uint64(len(value))<<32)
	return append(batch, value...)
}

// CutRecord takes the first record off a batch that does not use [SameKey]. It
// reports false if the batch ends before the record does.
func CutRecord(batch []byte) (key, value, rest []byte, ok bool) {
	if len(batch) < HeaderSize {
		return nil, nil, nil, false
	}
	header := binary.LittleEndian.Uint64(batch)
	keyEnd := HeaderSize + header&SameKey
	end := keyEnd + header>>32
	if end > uint64(len(batch)) {
		return nil, nil, nil, false
	}
	return batch[HeaderSize:keyEnd], batch[keyEnd:end], batch[end:], true
}
