package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/test/bounded"
)

// twoPartitions has two blocks in its first segment and one in its second.
func twoPartitions(tb testing.TB) []byte {
	var file bytes.Buffer
	w := NewWriter(&file, 0)
	err := errors.Join(w.Add([]byte("a"), make([]byte, blockSize)), w.Add([]byte("b"), nil))
	w.EndSegment()
	err = errors.Join(err, w.Add([]byte("c"), nil))
	w.EndSegment()
	if _, finishErr := w.Finish(); err != nil || finishErr != nil {
		tb.Fatal(err, finishErr)
	}
	return file.Bytes()
}

func keys(data []byte, partition int) (all string, _ error) {
	r := NewReader(bytes.NewReader(data), partition, 2*blockSize)
	for {
		if ok, err := r.Next(); !ok {
			return all, err
		}
		all += string(r.Key)
	}
}

func find(file []byte, partition int) ([]byte, error) {
	start, end, err := Find(bytes.NewReader(file), int64(len(file)), partition)
	return file[start:end], err
}

func TestAReaderNoticesWhatSingleChecksumsWouldMiss(t *testing.T) {
	file := twoPartitions(t)
	first, _ := find(file, 0)
	second, _ := find(file, 1)
	if got, err := keys(first, 0); got != "ab" || err != nil {
		t.Fatalf("got %q, %v", got, err)
	}
	firstBlock := len(first) - 2*headerSize - len("\x01\x00b")
	for name, data := range map[string][]byte{
		"another partition": second,
		"a missing block":   first[firstBlock:],
		"a missing end":     first[:len(first)-headerSize],
		"zeros":             make([]byte, 64),
	} {
		if _, err := keys(data, 0); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	file := twoPartitions(t)
	file[len(file)-4]++
	if _, err := find(file, 0); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func FuzzFile(f *testing.F) {
	file := twoPartitions(f)
	f.Add(file, 1)
	f.Add(file[blockSize:], 0)
	f.Fuzz(func(t *testing.T, file []byte, partition int) {
		bounded.Run(t, len(file), func() {
			if data, err := find(file, partition); err == nil {
				if _, err := keys(data, partition); err != nil && !errors.Is(err, ErrCorrupt) {
					t.Errorf("got %v, which does not say that the data is damaged", err)
				}
			}
		})
	})
}

// A fuzzer does not get past a checksum, so this target gives its block a right one.
func FuzzBlock(f *testing.F) {
	f.Add([]byte("\x01\x02kvv\x00\x00"))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x01k"))
	f.Fuzz(func(t *testing.T, block []byte) {
		sum := checksum(firstChecksum(0), block)
		data := binary.LittleEndian.AppendUint64(nil, uint64(len(block))|uint64(sum)<<32)
		data = binary.LittleEndian.AppendUint64(append(data, block...), uint64(sum)<<32)
		bounded.Run(t, len(data), func() {
			r, size := NewReader(bytes.NewReader(data), 0, len(block)), 0
			ok, err := r.Next()
			for ; ok; ok, err = r.Next() {
				size += len(r.Key) + len(r.Value)
			}
			if size > len(block) || err != nil && !errors.Is(err, ErrCorrupt) {
				t.Errorf("a block of %d bytes gave %d, and %v", len(block), size, err)
			}
		})
	})
}

func TestADigestTellsFilesApart(t *testing.T) {
	seen := map[uint64]string{}
	for _, segments := range []string{"ab|", "ab|", "ba|", "a|b", "|ab", "ac|"} {
		var file bytes.Buffer
		w := NewWriter(&file, 0)
		for segment := range strings.SplitSeq(segments, "|") {
			for _, key := range segment {
				_ = w.Add([]byte{byte(key)}, nil) // Finish has the error too.
			}
			w.EndSegment()
		}
		stats, err := w.Finish()
		if err != nil || stats.Bytes != int64(file.Len()) {
			t.Fatalf("%s: %d of %d bytes were counted: %v", segments, stats.Bytes, file.Len(), err)
		}
		seen[stats.Digest] = segments
	}
	if len(seen) != 5 {
		t.Errorf("five different files have the digests %v", seen)
	}
}
