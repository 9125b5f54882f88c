// Package bridge uses a container's door on behalf of its wasm guest. It runs in the
// container, with no rights of its own: the guest can reach what a native program
// in its place could reach through the gateway and the listener, and no more.
package bridge

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/bobbin-run/bobbin/internal/door"
)

// maxPending bounds the operations whose completion the guest has not taken.
const maxPending = 4096

// A bridge lasts as long as its process. A guest that breaks the ABI is stopped
// by a panic, which the runtime turns into a trap.
type bridge struct {
	door      *door.Door
	listen    func() (net.Listener, error)
	completed chan []byte
	pending   int // belongs to the guest's goroutine

	mu      sync.Mutex
	last    int32
	streams map[int32]net.Conn
}

// Install adds the host module to a runtime. The descriptor is a value of [door.Env].
func Install(ctx context.Context, runtime wazero.Runtime, descriptor string) error {
	d, err := door.Adopt(descriptor)
	if err != nil {
		return err
	}
	b := newBridge(ctx, d)
	_, err = runtime.NewHostModuleBuilder(door.HostModule).
		NewFunctionBuilder().WithFunc(b.submit).Export("submit").
		NewFunctionBuilder().WithFunc(b.await).Export("await").
		Instantiate(ctx)
	return err
}

func newBridge(ctx context.Context, d *door.Door) *bridge {
	return &bridge{
		door: d, completed: make(chan []byte, maxPending), streams: map[int32]net.Conn{},
		listen: sync.OnceValues(func() (net.Listener, error) { return d.Listen(ctx) }),
	}
}

// view returns a part of the guest's memory, without copying it.
func view(guest api.Module, offset, size uint32) []byte {
	data, ok := guest.Memory().Read(offset, size)
	if !ok {
		panic(errors.New("the guest passed the door a buffer outside its memory"))
	}
	return data
}

func (b *bridge) submit(ctx context.Context, guest api.Module, ticket, op uint32, stream int32, offset, size uint32) {
	b.pending++
	if b.pending > maxPending || size > door.MaxTransfer {
		panic(fmt.Errorf("the door takes %d operations at once, of %d bytes each", maxPending, door.MaxTransfer))
	}
	data := slices.Clone(view(guest, offset, size))
	go func() {
		result, rest, err := b.perform(ctx, op, stream, data)
		if err != nil {
			result, rest = -1, fmt.Appendf(nil, "%.1000s", err)
		}
		header := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, ticket), uint32(result))
		b.completed <- append(header, rest...)
	}()
}

func (b *bridge) await(_ context.Context, guest api.Module, offset, size, milliseconds uint32) uint32 {
	if size < door.CompletionHeader+door.MaxTransfer {
		panic(fmt.Errorf("the buffer for a completion must hold %d bytes", door.CompletionHeader+door.MaxTransfer))
	}
	buffer := view(guest, offset, size)
	var timeout <-chan time.Time
	if len(b.completed) == 0 { // With a completion ready, select could otherwise pick a timeout of zero.
		timeout = time.After(time.Duration(milliseconds) * time.Millisecond)
	}
	select {
	case completion := <-b.completed:
		b.pending--
		return uint32(copy(buffer, completion))
	case <-timeout:
		return 0
	}
}

func (b *bridge) perform(ctx context.Context, op uint32, stream int32, data []byte) (int32, []byte, error) {
	switch op {
	case door.OpDial:
		return b.add(b.door.Dial(ctx))
	case door.OpAccept:
		listener, err := b.listen()
		if err != nil {
			return 0, nil, err
		}
		return b.add(listener.Accept())
	}
	b.mu.Lock()
	conn := b.streams[stream]
	if op == door.OpClose {
		delete(b.streams, stream)
	}
	b.mu.Unlock()
	if conn == nil {
		return 0, nil, fmt.Errorf("there is no stream %d", stream)
	}
	switch op {
	case door.OpRead:
		buffer := make([]byte, door.MaxTransfer)
		n, err := conn.Read(buffer)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return 0, buffer[:n], err
	case door.OpWrite:
		_, err := conn.Write(data)
		return 0, nil, err
	case door.OpClose:
		return 0, nil, conn.Close()
	}
	return 0, nil, fmt.Errorf("there is no operation %d", op)
}

func (b *bridge) add(conn net.Conn, err error) (int32, []byte, error) {
	if err != nil {
		return 0, nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last++
	b.streams[b.last] = conn
	return b.last, nil, nil
}
