package door

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"unsafe"
)

const inGuest = true

//go:wasmimport bobbin_door_1 submit
func hostSubmit(ticket, op, stream uint32, data unsafe.Pointer, size uint32)

//go:wasmimport bobbin_door_1 await
func hostAwait(buffer unsafe.Pointer, size, milliseconds uint32) uint32

// idleWait is how long an idle guest waits in the host at a time. Nothing in the guest
// runs meanwhile, so its timers can be that late.
const idleWait = 20 // milliseconds

type completion struct {
	result int32
	data   []byte
}

// pending holds the operations that the host has not completed.
var pending struct {
	sync.Mutex
	last    uint32
	tickets map[uint32]chan completion
}

func submit(op, stream uint32, data []byte) <-chan completion {
	pending.Lock()
	defer pending.Unlock()
	if pending.tickets == nil {
		pending.tickets = map[uint32]chan completion{}
		go collect()
	}
	pending.last++
	done := make(chan completion, 1)
	pending.tickets[pending.last] = done
	hostSubmit(pending.last, op, stream, unsafe.Pointer(unsafe.SliceData(data)), uint32(len(data)))
	return done
}

// collect hands out completions for as long as the guest lives. A guest has one
// thread, so this waits in the host only when no other goroutine could run.
func collect() {
	buffer := make([]byte, CompletionHeader+MaxTransfer)
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	for {
		runtime.Gosched()
		var wait uint32
		metrics.Read(runnable)
		if runnable[0].Value.Uint64() == 0 {
			wait = idleWait
		}
		size := hostAwait(unsafe.Pointer(&buffer[0]), uint32(len(buffer)), wait)
		if size == 0 {
			continue
		}
		ticket := binary.LittleEndian.Uint32(buffer)
		result := int32(binary.LittleEndian.Uint32(buffer[4:]))
		pending.Lock()
		pending.tickets[ticket] <- completion{result, slices.Clone(buffer[CompletionHeader:size])}
		delete(pending.tickets, ticket)
		pending.Unlock()
	}
}

func (c completion) err() error {
	if c.result < 0 {
		return errors.New(string(c.data))
	}
	return nil
}

// dialHost returns the stream that an OpDial or an OpAccept yields. A pipe in
// between gives it deadlines.
func dialHost(ctx context.Context, op uint32) (net.Conn, error) {
	done := submit(op, 0, nil)
	select {
	case c := <-done:
		if err := c.err(); err != nil {
			return nil, err
		}
		near, far := net.Pipe()
		go copyIn(far, uint32(c.result))
		go copyOut(uint32(c.result), far)
		return near, nil
	case <-ctx.Done():
		go func() {
			if c := <-done; c.err() == nil {
				submit(OpClose, uint32(c.result), nil)
			}
		}()
		return nil, context.Cause(ctx)
	}
}

func copyIn(to io.WriteCloser, stream uint32) {
	defer to.Close()
	for {
		c := <-submit(OpRead, stream, nil)
		if c.err() != nil || len(c.data) == 0 {
			return
		}
		if _, err := to.Write(c.data); err != nil {
			return
		}
	}
}

func copyOut(stream uint32, from io.ReadCloser) {
	defer submit(OpClose, stream, nil)
	defer from.Close()
	buffer := make([]byte, MaxTransfer)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if written := <-submit(OpWrite, stream, buffer[:n]); written.err() != nil {
			return
		}
	}
}

type hostListener struct {
	lifetime context.Context // ends at Close
	cancel   context.CancelCauseFunc
}

func listenOnHost(ctx context.Context) net.Listener {
	lifetime, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	return hostListener{lifetime, cancel}
}

func (l hostListener) Accept() (net.Conn, error) { return dialHost(l.lifetime, OpAccept) }
func (l hostListener) Addr() net.Addr            { return address }

func (l hostListener) Close() error {
	l.cancel(net.ErrClosed)
	return nil
}
