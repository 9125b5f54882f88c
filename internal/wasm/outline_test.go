package wasm

import (
	"bytes"
	"testing"

	"github.com/bobbin-run/bobbin/internal/wasmfile"
)

func TestOnlyDataThatLeavesMemoryTheSameIsJoined(t *testing.T) {
	at := func(start int, data string) []byte {
		return wasmfile.AppendSized(append(wasmfile.AppendConstant([]byte{0, opI32Const}, start), opEnd), []byte(data))
	}
	section := func(segments ...[]byte) []byte {
		return append([]byte{byte(len(segments))}, bytes.Join(segments, nil)...)
	}
	got := joinData(section(at(64, "ab"), at(69, "d"), at(9000, "e"), at(68, "c")))
	if want := section(at(64, "ab\x00\x00cd"), at(9000, "e")); !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for name, last := range map[string][]byte{
		"overlapping":     at(65, "c"),
		"passive":         {1, 1, 'c'},
		"at minus one":    {0, opI32Const, 0x7f, opEnd, 1, 'c'},
		"at a sum":        {0, opI32Const, 50, opI32Const, 50, 0x6a, opEnd, 1, 'c'},
		"at a global's 0": {0, 0x23, 0, opEnd, 1, 'c'},
	} {
		if given := section(at(64, "ab"), last); !bytes.Equal(joinData(given), given) {
			t.Errorf("a segment that is %s was joined", name)
		}
	}
}

func TestJoiningDataCannotInflateAModule(t *testing.T) {
	const segments = 100_000
	section := wasmfile.AppendNumber(nil, segments)
	for i := range segments {
		section = wasmfile.AppendSized(append(wasmfile.AppendConstant(append(section, 0, opI32Const), 128*i), opEnd), nil)
	}
	if size := len(joinData(section)); size > 4*len(section) {
		t.Errorf("%d bytes became %d", len(section), size)
	}
}
