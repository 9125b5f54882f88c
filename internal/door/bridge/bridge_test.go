package bridge

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero/experimental/wazerotest"

	"github.com/bobbin-run/bobbin/internal/door"
)

const bufferSize = door.CompletionHeader + door.MaxTransfer

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestGuestAcceptsReadsAndWrites(t *testing.T) {
	inside, outside, err := door.Pair()
	if err != nil {
		t.Fatal(err)
	}
	defer inside.Close()
	defer outside.Close()
	agent, d := must(door.Serve(outside, nil)), must(door.New(inside))
	defer agent.Close()
	defer d.Close()
	b, memory := newBridge(t.Context(), d), wazerotest.NewMemory(wazerotest.PageSize)
	guest := wazerotest.NewModule(memory)
	do := func(op uint32, stream int32, data string) (int32, string) {
		b.submit(t.Context(), guest, 7, op, stream, 0, uint32(copy(memory.Bytes, data)))
		size := b.await(t.Context(), guest, 0, bufferSize, 60_000)
		if size == 0 || memory.Bytes[0] != 7 {
			t.Fatalf("operation %d did not complete with its ticket", op)
		}
		return int32(binary.LittleEndian.Uint32(memory.Bytes[4:])), string(memory.Bytes[door.CompletionHeader:size])
	}

	heard := make(chan string)
	go func() {
		conn := must(agent.Dial(t.Context()))
		defer conn.Close()
		must(io.WriteString(conn, "ping"))
		heard <- string(must(io.ReadAll(conn)))
	}()
	stream, _ := do(door.OpAccept, 0, "")
	_, got := do(door.OpRead, stream, "")
	do(door.OpWrite, stream, "pong")
	do(door.OpClose, stream, "")
	got += " " + <-heard
	if got != "ping pong" {
		t.Errorf("the two ends heard %q", got)
	}
	if result, text := do(door.OpRead, stream, ""); result != -1 || !strings.Contains(text, "no stream") {
		t.Errorf("a closed stream gives %d, %q", result, text)
	}
}

func TestGuestThatBreaksTheABITraps(t *testing.T) {
	ctx, guest := t.Context(), wazerotest.NewModule(wazerotest.NewMemory(wazerotest.PageSize))
	for want, misuse := range map[string]func(*bridge){
		"outside its memory": func(b *bridge) { b.submit(ctx, guest, 1, door.OpWrite, 1, wazerotest.PageSize, 1) },
		"bytes each":         func(b *bridge) { b.submit(ctx, guest, 1, door.OpWrite, 1, 0, door.MaxTransfer+1) },
		"must hold":          func(b *bridge) { b.await(ctx, guest, 0, bufferSize-1, 0) },
		"operations at once": func(b *bridge) {
			for range maxPending + 1 {
				b.submit(ctx, guest, 1, door.OpClose, 1, 0, 0)
			}
		},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %s, want %s", got, want)
				}
			}()
			misuse(newBridge(ctx, nil))
		}()
	}
}
