package codecs

import (
	"bufio"
	"bytes"
	"io"
	"testing"
	"testing/iotest"
)

// Whatever the lengths in a file claim, its blocks take bounded memory, and
// give the same bytes however they are read.
func FuzzHadoopBlocks(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02\x00\x00\x00\x04\x02\x04a\n")) // snappy
	f.Add([]byte("\x00\x00\x00\x02\x00\x00\x00\x03\x20a\n"))     // lz4
	f.Add([]byte("\xff\xff\xff\xff\x00\x00\x00\x05\xff\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		const memory = 4096
		for _, unpack := range []unpacker{unpackSnappy, unpackLZ4} {
			blocks := &hadoopBlocks{from: bytes.NewReader(data), unpack: unpack, memory: memory}
			want, wantErr := io.ReadAll(blocks)
			if held := max(cap(blocks.packed), cap(blocks.unpacked)); held > 2*memory {
				t.Errorf("it holds a buffer of %d bytes", held)
			}
			again, _ := hadoopDecoder(unpack, memory)(bufio.NewReader(iotest.OneByteReader(bytes.NewReader(data))))
			if got, err := io.ReadAll(iotest.OneByteReader(again)); !bytes.Equal(got, want) || (err == nil) != (wantErr == nil) {
				t.Errorf("byte by byte got %q, %v; at once %q, %v", got, err, want, wantErr)
			}
		}
	})
}
