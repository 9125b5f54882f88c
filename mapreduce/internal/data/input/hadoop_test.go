package input

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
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
