package input

import (
	"bytes"
	"compress/gzip"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

func gzipped(text string) string {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return data.String()
}

func zstandard(text string) string {
	w, _ := zstd.NewWriter(nil)
	return string(w.EncodeAll([]byte(text), nil))
}

// bzipped is "a\nb\n". The standard library cannot write bzip2.
const bzipped = "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x3c\x85\x41\x12\x00\x00\x01\x41\x00\x00\x10" +
	"\x30\x00\x20\x00\x30\xcc\x0c\x7a\x82\x71\x77\x24\x53\x85\x09\x03\xc8\x54\x11\x20"

var compressed = map[string]string{"in.gz": gzipped("a\nb\n"), "in.zst": zstandard("a\nb\n"), "in.bz2": bzipped}

func TestFilesAreUnpackedWhateverTheyAreCalled(t *testing.T) {
	dir := t.TempDir()
	files := map[string]string{
		"unpacked.gz":  "a\nb\na\r\nb\r\n",
		"utf-16":       "\xff\xfea\x00\n\x00b\x00\r\x00\n\x00a\x00\n\x00b\x00",
		"utf-16.gz":    gzipped("\xfe\xff\x00a\x00\n\x00b\x00\n\x00a\x00\n\x00b"),
		"with mark.gz": gzipped("\ufeffa\nb") + gzipped("") + gzipped("\na\nb"),
	}
	for name, data := range compressed {
		files[name], files["joined "+name+" without extension"] = data+data, data+data
	}
	for name, data := range files {
		listed := []File{write(filepath.Join(dir, "empty"+filepath.Ext(name)), ""), write(filepath.Join(dir, name), data)}
		for _, splitSize := range []int64{1, 9, 1 << 20} {
			if got, err := readAll(listed, splitSize, 3, 64); !slices.Equal(got, []string{"a", "b", "a", "b"}) {
				t.Errorf("%s in splits of %d: got %q, %v", name, splitSize, got, err)
			}
		}
	}
}

func TestACompressedFileThatIsCutShortOrDamagedIsNamed(t *testing.T) {
	dir := t.TempDir()
	for name, data := range compressed {
		bad := []string{data + "trailing rubbish", data + data[:len(data)/2]}
		for size := 1; size < len(data); size++ {
			bad = append(bad, data[:size])
		}
		for _, data := range bad {
			got, err := readAll([]File{write(filepath.Join(dir, name), data)}, 1<<20, 64, 64)
			if _, ok := errors.AsType[*format.DataError](err); !ok || !strings.Contains(err.Error(), name+": the") {
				t.Errorf("%s as %q: got %q, %v", name, data, got, err)
			}
		}
	}
}

func TestNumbersAreDividedWithoutGaps(t *testing.T) {
	for _, n := range []int64{0, 1, 6, 7, 1<<63 - 1} {
		var next int64
		for _, split := range Numbers(n, 3) {
			if split[0].Start != next || split.Size() > n/3+1 {
				t.Errorf("%d: got %v after %d", n, split, next)
			}
			next = split[0].End
		}
		if next != n {
			t.Errorf("%d: ends at %d", n, next)
		}
	}
}
