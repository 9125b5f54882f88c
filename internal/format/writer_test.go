package format

import (
	"bytes"
	"errors"
	"strings"
	"testing"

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
