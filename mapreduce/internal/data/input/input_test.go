package input

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/internal/storage"
)

const byteOrderMark = "\ufeff"

var local storage.Local

func write(path, text string) File {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		panic(err)
	}
	return File{Path: path, Size: int64(len(text))}
}

func readAll(files []File, splitSize int64, readSize, maxLine int) (lines []string, _ error) {
	splits, err := Divide(files, splitSize)
	if err != nil {
		return nil, err
	}
	for _, split := range splits {
		l := NewReader(local, split, abi.Source{Format: abi.Lines}, maxLine)
		defer l.Close()
		l.ReadSize = readSize
		for {
			batch, n, err := l.Fill(nil, 20)
			if err != nil {
				return nil, err
			} else if n == 0 {
				break
			}
			for range n {
				var line []byte
				_, line, batch, _ = abi.CutRecord(batch)
				lines = append(lines, string(line))
			}
		}
	}
	return lines, nil
}

func TestEveryLineArrivesOnceWhereverSplitsFall(t *testing.T) {
	dir := t.TempDir()
	piece := rapid.SampledFrom([]string{"a", "\x80", "\n", "\r\n", "\r", byteOrderMark, "a line longer than most splits"})
	rapid.Check(t, func(t *rapid.T) {
		var files []File
		var want []string
		longest := 0
		for i, pieces := range rapid.SliceOfN(rapid.SliceOfN(piece, 0, 12), 1, 3).Draw(t, "files") {
			text := strings.Join(pieces, "")
			files = append(files, write(filepath.Join(dir, fmt.Sprint(i)), text))
			if !strings.Contains(text, "\n") {
				text = strings.ReplaceAll(text, "\r", "\n")
			}
			for line := range strings.Lines(strings.TrimPrefix(text, byteOrderMark)) {
				line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
				want, longest = append(want, strings.TrimPrefix(line, byteOrderMark)), max(longest, len(line))
			}
		}
		for _, splitSize := range []int64{1, 2, 3, 4, 7, 31, 1 << 20} {
			got, err := readAll(files, splitSize, rapid.IntRange(1, 40).Draw(t, "read size"), longest)
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("splits of %d: got %q, %v; want %q", splitSize, got, err, want)
			}
		}
	})
}

func TestBadFilesAreNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "in")
	for text, want := range map[string]string{
		"ok\n" + strings.Repeat("x", 1025) + "\n": "in:2 (byte 3): the line is longer than 1KiB",
		"ok\n" + strings.Repeat("x", 9999):        "in:2 (byte 3): the line is longer than 1KiB",
		"\xfd7zXZ\x00 and so on":                  "in: the file is compressed with xz",
		strings.Repeat("\x00", 257) + "ustar":     "in: the file is a tar archive",
		"PK\x03\x04\x14\x00":                      "in: the file is a zip archive",
	} {
		_, err := readAll([]File{write(path, text)}, 100, 64, 1024)
		if _, ok := errors.AsType[*format.DataError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAutoSizeFillsWholeWaves(t *testing.T) {
	for _, c := range []struct {
		files   int
		size    int64
		workers int
		want    int
	}{
		{0, 0, 2, 1}, {1, 20_000, 64, 1}, {1, 240e6, 2, 2}, {6, 40e6, 3, 3}, {1, 240e6, 1000, 57},
		{1, 1e9, 3, 9}, {10_000, 100, 4, 4}, {1, 1e15, 4, MaxSplits},
	} {
		files := slices.Repeat([]File{{Path: "f", Size: c.size}}, c.files)
		if splits, err := Divide(files, AutoSize(files, c.workers)); len(splits) != c.want {
			t.Errorf("%+v: got %d splits, %v", c, len(splits), err)
		}
	}
	if _, err := Divide([]File{{Path: "f", Size: 1e12}}, 1); err == nil || !strings.Contains(err.Error(), "--split-size") {
		t.Errorf("got %v for too many splits", err)
	}
}
