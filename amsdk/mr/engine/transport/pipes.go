package transport

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/columns"
)

// Pipes carry the calls of a guest that is a process, run after run.
type Pipes struct {
	calls   *bufio.Reader
	answers *bufio.Writer
	record  int
	// waiting says that the guest has called start, and has no answer yet.
	waiting bool

	data, taken []byte // of the latest call, and of the latest answer with rows
}

// NewPipes returns the host's side of a guest's pipes. record is the size of the largest that the host takes.
func NewPipes(calls io.Reader, answers io.Writer, record int) *Pipes {
	return &Pipes{calls: bufio.NewReader(calls), answers: bufio.NewWriter(answers), record: record}
}

// ErrClosed means that the guest no longer reads or writes its pipes. How it exits tells why.
var ErrClosed = errors.New("it closed its pipes")

// Serve answers the calls of one run. It returns nil if the guest asks for another.
func (p *Pipes) Serve(host abi.Host, seed [32]byte) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case runtime.Error: // a fault of the host's own
			panic(r)
		case error:
			err = r
		default:
			panic(r)
		}
	}()
	if !p.waiting && p.next().Code != abi.CallStart {
		return errors.New("its first call was not start")
	}
	p.waiting = false
	check(p.Answer(0, seed[:]))
	r := &run{Calls: Calls{Host: host}}
	for call := p.next(); call.Code != abi.CallStart; call = p.next() {
		p.dispatch(r, call)
	}
	p.waiting = true
	return nil
}

// next reads a call, and its data into p.data.
func (p *Pipes) next() abi.Call {
	call, err := abi.ReadCall(p.calls)
	if err != nil {
		panic(ErrClosed)
	}
	// A batch may end with the largest record, and a row takes more room than its record.
	if int(call.Length) > p.record+16*abi.BatchSize {
		panic(fmt.Errorf("it sent %d bytes at once, and the limit for a record at this --memory is %d", call.Length, p.record))
	}
	p.data = slices.Grow(p.data[:0], int(call.Length))[:call.Length]
	if _, err := io.ReadFull(p.calls, p.data); err != nil {
		panic(ErrClosed)
	}
	return call
}

// Answer is what the guest's next call that has a result gets.
func (p *Pipes) Answer(result int, data []byte) error {
	header := binary.LittleEndian.AppendUint32(p.answers.AvailableBuffer(), uint32(result))
	_, _ = p.answers.Write(binary.LittleEndian.AppendUint32(header, uint32(len(data)))) // Flush has any error.
	_, _ = p.answers.Write(data)
	if p.answers.Flush() != nil {
		return ErrClosed
	}
	return nil
}

// A run has the calls that only a process can make, beside those of any guest.
type run struct {
	Calls
	columns columns.Converter
}

// block returns the columns of records that come from a port.
func (r *run) block(port, layout int, records []byte) []byte {
	if port == abi.None {
		return must(r.columns.InputBlock(layout, records))
	}
	return must(r.columns.Block(layout, records))
}

func (p *Pipes) dispatch(r *run, call abi.Call) {
	answer := func(result int, data []byte) { check(p.Answer(result, data)) }
	switch a, b := int(call.A), int(call.B); call.Code {
	case abi.CallParams:
		answer(0, r.Host.Params())
	case abi.CallPlan:
		answer(r.Host.Plan(p.data), nil)
	case abi.CallWiring:
		answer(0, r.Host.Wiring())
	case abi.CallNext:
		answer(0, r.Host.Read())
	case abi.CallFile:
		answer(0, r.Host.File())
	case abi.CallSideFile:
		answer(0, r.Host.SideFile(p.data))
	case abi.CallSend:
		r.Host.Send(a, p.data)
	case abi.CallReceive:
		answer(0, r.Receive(a))
	case abi.CallCount:
		r.Host.Count(p.data)
	case abi.CallDone:
		r.Host.Done()
	case abi.CallFail:
		r.Fail(p.data)
	case abi.CallLayout:
		answer(r.Declare(p.data), nil)
	case abi.CallSendRows:
		r.SendRows(a, b, p.data)
	case abi.CallReceiveRows:
		count, sizes := r.ReceiveRows(a, b)
		answer(count, sizes[:])
	case abi.CallTakeRows:
		rowsEnd := len(r.Rows.Rows)
		size := rowsEnd + len(r.Rows.Texts) + len(r.Rows.Encoded)
		p.taken = slices.Grow(p.taken[:0], size)[:size]
		r.Rows.CopyTo(p.taken[:rowsEnd], p.taken[rowsEnd:], uint64(uint32(a))|uint64(b)<<32)
		answer(0, p.taken)
	case abi.CallColumns:
		answer(must(r.columns.Declare(p.data)), nil)
	case abi.CallSendColumns:
		r.Host.Send(a, must(r.columns.Records(b, p.data)))
	case abi.CallReceiveColumns:
		answer(0, r.block(a, b, r.Receive(a)))
	case abi.CallToColumns:
		answer(0, r.block(a, b, p.data))
	case abi.CallToRecords:
		answer(0, must(r.columns.Records(b, p.data)))
	default:
		panic(fmt.Errorf("it made the call %d, which this version of Bobbin does not know", call.Code))
	}
}
