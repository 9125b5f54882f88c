package runcmd

import (
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestLabelledLinesDoNotDependOnPages(t *testing.T) {
	const text = "one\n\ntwo\r\nlast"
	for size := 1; size <= len(text); size++ {
		var out strings.Builder
		w := &labelledWriter{to: &out, mu: new(sync.Mutex), label: "> "}
		for page := range slices.Chunk([]byte(text), size) {
			if _, err := w.Write(page); err != nil {
				t.Fatal(err)
			}
		}
		w.flush()
		if out.String() != "> one\n> \n> two\r\n> last\n" {
			t.Errorf("in pages of %d: %q", size, out.String())
		}
	}
}
