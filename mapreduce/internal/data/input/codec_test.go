package input

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

func compress[W io.WriteCloser](newWriter func(io.Writer) W, text string) string {
	var data bytes.Buffer
	w := newWriter(&data)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return data.String()
}

func gzipped(text string) string { return compress(gzip.NewWriter, text) }

func newZstdWriter(to io.Writer) *zstd.Encoder {
	w, _ := zstd.NewWriter(to)
	return w
}

// compressed holds "a\nb\n" in each codec that has a magic.
var compressed = map[string]string{
	"in.gz":      gzipped("a\nb\n"),
	"in.zst":     compress(newZstdWriter, "a\nb\n"),
	"in.deflate": compress(zlib.NewWriter, "a\nb\n"),
	"in.snappy":  compress(snappy.NewBufferedWriter, "a\nb\n"),
	"in.lz4":     compress(lz4.NewWriter, "a\nb\n"),
	// The standard library cannot write bzip2.
	"in.bz2": "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x3c\x85\x41\x12\x00\x00\x01\x41\x00\x00\x10" +
		"\x30\x00\x20\x00\x30\xcc\x0c\x7a\x82\x71\x77\x24\x53\x85\x09\x03\xc8\x54\x11\x20",
}

func TestFilesAreUnpackedWhateverTheyAreCalled(t *testing.T) {
	dir := t.TempDir()
	padding := strings.Repeat("\x00", 512)
	files := map[string]string{
		"unpacked.gz":    "a\nb\na\r\nb\r\n",
		"utf-16":         "\xff\xfea\x00\n\x00b\x00\r\x00\n\x00a\x00\n\x00b\x00",
		"utf-16.gz":      gzipped("\xfe\xff\x00a\x00\n\x00b\x00\n\x00a\x00\n\x00b"),
		"with mark.gz":   gzipped("\ufeffa\nb") + gzipped("") + gzipped("\na\nb"),
		"padded.gz":      gzipped("a\nb\n") + padding + gzipped("a\nb\n") + padding,
		"one zero.gz":    gzipped("a\nb\na\nb\n") + "\x00",
		"padded.deflate": compress(zlib.NewWriter, "a\nb\na\nb\n") + padding,
	}
	for name, data := range compressed {
		files[name], files["joined "+name+" without extension"] = data+data, data+data
	}
	for name, data := range files {
		empty := write(filepath.Join(dir, "empty"+filepath.Ext(name)), "")
		listed := []File{empty, write(filepath.Join(dir, name), data)}
		for _, splitSize := range []int64{1, 9, 1 << 20} {
			if got, err := readAll(listed, splitSize, 3, 64); !slices.Equal(got, []string{"a", "b", "a", "b"}) {
				t.Errorf("%s in splits of %d: got %q, %v", name, splitSize, got, err)
			}
		}
	}
}

// checkRefused checks that reading a file fails, with an error that names it and blames its data.
func checkRefused(t *testing.T, path, data, want string) {
	t.Helper()
	got, err := readAll([]File{write(path, data)}, 1<<20, 64, 1024)
	if _, ok := errors.AsType[*format.DataError](err); !ok || !strings.Contains(err.Error(), path+": "+want) {
		t.Errorf("%s as %q: got %q, %v; want %s", filepath.Base(path), data, got, err, want)
	}
}

func TestACompressedFileThatIsCutShortOrDamagedIsNamed(t *testing.T) {
	dir := t.TempDir()
	const snappyMagic = 10 // alone it is an empty file, since that format has no mark at its end
	for name, data := range compressed {
		bad := []string{data + "trailing rubbish", data + data[:len(data)/2]}
		for size := 1; size < len(data); size++ {
			if name != "in.snappy" || size != snappyMagic {
				bad = append(bad, data[:size])
			}
		}
		for _, data := range bad {
			checkRefused(t, filepath.Join(dir, name), data, "the")
		}
	}
}

func TestWhatIsUnpackedMustBeText(t *testing.T) {
	dir := t.TempDir()
	checkRefused(t, filepath.Join(dir, "in.tar.gz"), gzipped("notes.txt\x00\x00\x00"), "the file is not text")
	checkRefused(t, filepath.Join(dir, "twice.gz"), gzipped(gzipped("a\n")), "the file is compressed twice")
	checkRefused(t, filepath.Join(dir, "bare.snappy"), string(snappy.Encode(nil, []byte("a text of some length\n"))), "the Hadoop")
}
