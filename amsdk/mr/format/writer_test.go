package format

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

func FuzzTSV(f *testing.F) {
	f.Add(abi.AppendRecord(nil, []byte("a\x00\xffb\x00\x01\x01"), []byte("12345678text")))
	f.Add(abi.AppendRecord(nil, []byte("a\x00"), nil))
	f.Fuzz(func(t *testing.T, batch []byte) {
		var text bytes.Buffer
		w, _ := NewWriter(&text, abi.Stage{Sink: abi.Sink{Format: abi.TSV}, Key: abi.Schema{{Kind: abi.String}, {Kind: abi.Bool}}, Value: abi.Schema{{Kind: abi.Float32}, {Kind: abi.Bytes}}})
		if err := errors.Join(w.Add(batch), w.Flush()); err != nil {
			if _, ok := errors.AsType[RecordError](err); !ok {
				t.Errorf("got %v, which does not blame the record", err)
			}
		} else if lines := strings.Count(text.String(), "\n"); int64(lines) != w.Records {
			t.Errorf("%d records made %d lines", w.Records, lines)
		}
	})
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	columns := abi.Schema{{Name: "a.x", Kind: abi.String}, {Name: "a.y.z", Kind: abi.String}, {Name: "b, \"c\"", Kind: abi.String}}
	cell := rapid.StringOfN(rapid.SampledFrom([]rune("a\n\t\",; \\\x00é")), 0, 4, -1)
	rapid.Check(t, func(t *rapid.T) {
		var batch []byte
		var want []string
		for _, row := range rapid.SliceOf(rapid.SliceOfN(cell, 3, 3)).Draw(t, "rows") {
			value := append(abi.AppendEscaped(abi.AppendEscaped(nil, []byte(row[0])), []byte(row[1])), row[2]...)
			batch, want = abi.AppendRecord(batch, nil, value), append(want, Describe(columns, value))
		}
		for _, sink := range []abi.Sink{{Format: abi.CSV, Header: true}, {Format: abi.JSONLines}} {
			var text bytes.Buffer
			w, err := NewWriter(&text, abi.Stage{Sink: sink, Value: columns})
			if err := errors.Join(err, w.Add(batch), w.Flush()); err != nil {
				t.Fatal(err)
			}
			if got, err := readAll(reader(sink.Format, columns, abi.Dialect{}), text.String(), 1<<20); err != nil || !slices.Equal(got, want) {
				t.Fatalf("%q: got %q, %v; want %q", &text, got, err, want)
			}
		}
	})
}

func TestWhatJSONCannotHoldIsRefused(t *testing.T) {
	for want, c := range map[string]struct {
		kind  abi.Kind
		value string
	}{
		"not UTF-8":         {abi.String, "\xff"},
		"not JSON text":     {abi.Bytes, "words"},
		"JSON cannot hold":  {abi.Float64, "\xff\xf0\x00\x00\x00\x00\x00\x00"},
		"types in its plan": {abi.Int, "short"},
	} {
		w, _ := NewWriter(io.Discard, abi.Stage{Sink: abi.Sink{Format: abi.JSONLines}, Value: abi.Schema{{Kind: c.kind}}})
		if err := w.Add(abi.AppendRecord(nil, nil, []byte(c.value))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
