package input

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// hadoopFile returns a file that a codec of Hadoop 3.5.0 wrote. Those called
// "lines" hold hadoopLines. With buffers of 256 bytes, the short lines made
// several blocks, and the long one a block of several chunks.
func hadoopFile(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "hadoop", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func hadoopLines() (lines []string) {
	for i := range 30 {
		lines = append(lines, fmt.Sprintf("line %d of the text", i))
	}
	return append(lines, strings.Repeat("long ", 120))
}

func TestFilesThatHadoopWroteAreRead(t *testing.T) {
	dir := t.TempDir()
	for _, extension := range []string{".deflate", ".snappy", ".lz4", ".bz2"} {
		lines, empty := hadoopFile(t, "lines"+extension), hadoopFile(t, "empty"+extension)
		files := []File{
			write(filepath.Join(dir, "empty"+extension), empty),
			write(filepath.Join(dir, "joined"+extension), lines+empty+lines),
		}
		if got, err := readAll(files, 50, 64, 1024); !slices.Equal(got, slices.Repeat(hadoopLines(), 2)) {
			t.Errorf("%s: got %q, %v", extension, got, err)
		}
	}
}

func TestHadoopBlocksThatAreCutShortAreNamed(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"lines.snappy", "lines.lz4"} {
		data, path := hadoopFile(t, name), filepath.Join(dir, name)
		const lastBlock, endMark = 50, 4 // the last block is longer than this, and Hadoop wrote an empty one after it
		for size := len(data) - lastBlock; size < len(data)-endMark; size++ {
			checkRefused(t, path, data[:size], "the Hadoop "+name[len("lines."):]+" data is cut short")
		}
		checkRefused(t, filepath.Join(dir, "renamed"), data, "the file is not text")
	}
}

func TestHadoopsRandomizedBzip2IsNotCalledDamaged(t *testing.T) {
	checkRefused(t, filepath.Join(t.TempDir(), "in.bz2"), hadoopFile(t, "repetitive.bz2"), "the bzip2 data has randomized blocks")
}

// Whatever the lengths in a file claim, its blocks take bounded memory, and
// give the same bytes however they are read.
func FuzzHadoopBlocks(f *testing.F) {
	f.Add([]byte(hadoopFile(f, "lines.snappy")))
	f.Add([]byte(hadoopFile(f, "lines.lz4")))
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
