package transport_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/transport"
)

func call(code abi.Code, a, b int32, data []byte) []byte {
	return append(abi.Call{Code: code, A: a, B: b, Length: uint32(len(data))}.Append(nil), data...)
}

var start = call(abi.CallStart, 0, 0, nil)

// An echo is a host whose input is the batch that it was last sent, if that is whole.
type echo struct {
	abi.Host
	batch []byte
}

func (e *echo) Send(_ int, batch []byte) {
	e.batch = nil
	for key, value, rest, ok := abi.CutRecord(batch); ok; key, value, rest, ok = abi.CutRecord(rest) {
		e.batch = abi.AppendRecord(e.batch, key, value)
	}
}

func (e *echo) Read() []byte         { return e.batch }
func (e *echo) Receive(int) []byte   { return e.batch }
func (*echo) Params() []byte         { return nil }
func (*echo) Plan([]byte) int        { return 0 }
func (*echo) Wiring() []byte         { return nil }
func (*echo) File() []byte           { return nil }
func (*echo) SideFile([]byte) []byte { return nil }
func (*echo) Count([]byte)           {}
func (*echo) Done()                  {}
func (*echo) Fail([]byte)            {}

func TestAProcessServesOneRunAfterAnother(t *testing.T) {
	record := abi.AppendRecord(nil, []byte("key"), nil)
	run := slices.Concat(call(abi.CallSend, 0, 0, record), call(abi.CallNext, 0, 0, nil))
	var answers bytes.Buffer
	pipes := transport.NewPipes(bytes.NewReader(slices.Concat(start, run, start, run)), &answers, 0)
	first, second := pipes.Serve(&echo{}, [32]byte{'a'}), pipes.Serve(&echo{}, [32]byte{'b'})
	answer := func(seed string) string {
		return "\x00\x00\x00\x00\x20\x00\x00\x00" + seed + strings.Repeat("\x00", 31) + "\x00\x00\x00\x00\x0b\x00\x00\x00" + string(record)
	}
	if first != nil || !errors.Is(second, transport.ErrClosed) || answers.String() != answer("a")+answer("b") {
		t.Errorf("the runs ended with %v and %v, after the answers %q", first, second, &answers)
	}
}

func TestBadCallsAreNamed(t *testing.T) {
	for want, calls := range map[string][]byte{
		"first call was not start":        call(abi.CallNext, 0, 0, nil),
		"does not know":                   slices.Concat(start, call(99, 0, 0, nil)),
		"sent 4294967295 bytes at once":   abi.Call{Code: abi.CallSend, Length: 1<<32 - 1}.Append(start),
		"layout that it has not declared": slices.Concat(start, call(abi.CallSendRows, 0, -1, nil)),
		"columns that it has not":         slices.Concat(start, call(abi.CallToRecords, 0, 7, nil)),
	} {
		err := transport.NewPipes(bytes.NewReader(calls), io.Discard, 1<<20).Serve(&echo{}, [32]byte{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzPipes checks that nothing a process sends makes the host panic.
func FuzzPipes(f *testing.F) {
	text, number := abi.Field{Kind: abi.String}, abi.Field{Kind: abi.Int, Nullable: true}
	record := abi.AppendRecord(nil, []byte("key"), []byte{abi.Null})
	layout := abi.Layout{
		Size:   16,
		NewKey: abi.None,
		Key:    []abi.Slot{{Field: text, Form: abi.InText, Size: 16}},
		Value:  []abi.Slot{{Field: number}},
	}
	f.Add(slices.Concat(start, call(abi.CallSend, 0, 0, record), call(abi.CallLayout, 0, 0, layout.Encode()),
		call(abi.CallReceiveRows, -1, 0, nil), call(abi.CallTakeRows, 64, 0, nil), call(abi.CallSendRows, 0, 0, make([]byte, 21))))
	for _, compact := range []bool{false, true} {
		columns := abi.Columns{Key: abi.Schema{text}, Value: abi.Schema{number}, Compact: compact, Grouped: compact}
		f.Add(slices.Concat(start, call(abi.CallColumns, 0, 0, columns.Encode()), call(abi.CallToColumns, -1, 0, record),
			call(abi.CallSend, 0, 0, record), call(abi.CallReceiveColumns, 1, 0, nil), call(abi.CallSendColumns, 0, 0, make([]byte, 40))))
	}
	f.Fuzz(func(t *testing.T, calls []byte) {
		pipes := transport.NewPipes(bytes.NewReader(calls), io.Discard, 1<<20)
		for runs := 0; pipes.Serve(&echo{}, [32]byte{}) == nil; runs++ {
			if runs > len(calls)/abi.CallSize {
				t.Fatal("there are more runs than calls")
			}
		}
	})
}
