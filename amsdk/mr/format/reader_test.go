package format

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// readAll returns a file's records as Describe shows them, cut into sections of the given size.
func readAll(r *Reader, text string, size int) ([]string, error) {
	return readPath(r, "in", text, size)
}

func readPath(r *Reader, path, text string, size int) ([]string, error) {
	schema := r.Source.Columns
	if schema == nil {
		schema = abi.Schema{{Kind: abi.String}}
	}
	records, err := readEncoded(r, path, text, size)
	for i, record := range records {
		records[i] = Describe(schema, []byte(record))
	}
	return records, err
}

func readEncoded(r *Reader, path, text string, size int) (records []string, _ error) {
	r.Passed, r.Marks = Passed{}, DecimalMarks{}
	open := func(offset int64) io.Reader { return strings.NewReader(text[min(int(offset), len(text)):]) }
	for start := 0; start < len(text); start += size {
		if err := r.Start(Section{path, int64(start), int64(min(start+size, len(text))), open}); err != nil {
			return nil, err
		}
		for {
			batch, n, err := r.Fill(nil, 40)
			if err != nil {
				return nil, err
			}
			if n == 0 {
				break
			}
			for range n {
				var value []byte
				_, value, batch, _ = abi.CutRecord(batch)
				records = append(records, string(value))
			}
		}
	}
	return records, nil
}

var (
	sale = abi.Schema{
		{Name: "OrderID", Kind: abi.Int, Bits: 16}, {Name: "Item", Kind: abi.String}, {Name: "Price", Kind: abi.Float64},
	}
	twoStrings = abi.Schema{{Name: "a", Kind: abi.String}, {Name: "b", Kind: abi.String}}
)

func reader(format abi.Format, columns abi.Schema, dialect abi.Dialect) *Reader {
	return &Reader{Source: abi.Source{Format: format, Columns: columns, Dialect: dialect}, MaxRecord: 256, ReadSize: 7}
}

// skipping has r skip all that it may, and returns where it lists those records.
func skipping(r *Reader) *[]string {
	skipped := new([]string)
	r.Skip = func(bad BadRecord) (bool, error) {
		*skipped = append(*skipped, fmt.Sprintf("%d %s", bad.Offset, bad.Text))
		return true, nil
	}
	return skipped
}

func checkEverySplit(t *testing.T, r *Reader, text string, want ...string) {
	t.Helper()
	for size := 1; size <= len(text); size++ {
		if got, err := readAll(r, text, size); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q in sections of %d: got %q, %v; want %q", text, size, got, err, want)
			return
		}
	}
}

func checkEverySplitFails(t *testing.T, r *Reader, text, want string) {
	t.Helper()
	for size := 1; size <= len(text); size++ {
		got, err := readAll(r, text, size)
		if _, ok := errors.AsType[*DataError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%q in sections of %d: got %q, %v; want %s", text, size, got, err, want)
			return
		}
	}
}

func TestFixedRecords(t *testing.T) {
	r := reader(abi.Raw, nil, abi.Dialect{})
	r.Source.Size = 3
	checkEverySplit(t, r, "\ufeffa\r\nb\x00d", `"\ufeff"`, `"a\r\n"`, `"b\x00d"`)
	checkEverySplit(t, r, "\x1f\x8b\x08", `"\x1f\x8b\b"`)
}

func TestBinaryDataIsRefusedByEveryTextReader(t *testing.T) {
	for _, format := range []abi.Format{abi.Lines, abi.CSV, abi.TSV, abi.JSONLines} {
		r := reader(format, twoStrings, abi.Dialect{})
		skipping(r)
		checkEverySplitFails(t, r, "a,b\n\x89PNG\r\n\x1a\n\x00\x00", "in: the file is not text")
		checkEverySplitFails(t, r, "a\x00,\x00b\x00\n\x00", "in: the file is not text") // UTF-16 without its mark
		checkEverySplitFails(t, r, "\xff\xfe\x00\x00a\x00\x00\x00", "in: the file is UTF-32")
	}
}

func TestTextMayHoldOtherBytes(t *testing.T) {
	r := reader(abi.Lines, nil, abi.Dialect{})
	checkEverySplit(t, r, "x\x01Hive\x02\n\x1b[1m\xe9\n", `"x\x01Hive\x02"`, `"\x1b[1m\xe9"`)

	r.ReadSize = 0
	late := strings.Repeat("1234567\n", textProbe/8) + "\x00\n"
	for _, size := range []int{1000, textProbe, len(late)} {
		if got, err := readAll(r, late, size); len(got) != textProbe/8+1 {
			t.Errorf("a zero byte after the probe, in sections of %d: got %d lines, %v", size, len(got), err)
		}
	}

	r.Source.ZeroBytes = true
	checkEverySplit(t, r, "a\x00\nb", `"a\x00"`, `"b"`)
}
