package upload

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestPlace(t *testing.T) {
	for dest, want := range map[string][2]string{ // for a file, and for a folder
		"":     {"src", "src"},
		".":    {"src", "."},
		"./":   {"src", "src"},
		"a/b":  {"a/b", "a/b"},
		"a/b/": {"a/b/src", "a/b/src"},
	} {
		f := File{Source: "some/src/", Dest: dest}
		if got := [2]string{f.place(false), f.place(true)}; got != want {
			t.Errorf("%q gives %q, want %q", dest, got, want)
		}
	}
}

// blobs is an Uploader in memory.
type blobs map[string][]byte

func (b blobs) Upload(_ context.Context, r io.ReaderAt, size int64) (string, error) {
	data, err := io.ReadAll(io.NewSectionReader(r, 0, size))
	digest := fmt.Sprintf("%x", sha256.Sum256(data))
	b[digest] = data
	return digest, err
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestFolderIsPackedByContent(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.MkdirAll("d/empty", 0o700), os.WriteFile("d/run", []byte("x"), 0o700), os.WriteFile("outside", []byte("yz"), 0o600),
		os.Symlink("../outside", "d/link"))
	store := blobs{}
	first, err := File{Source: "d"}.Upload(t.Context(), store)
	check(t, err, os.Chtimes("d/run", time.Time{}, time.Unix(1e9, 0)))
	_, err = File{Source: "d/"}.Upload(t.Context(), store)
	check(t, err)
	if len(store) != 1 {
		t.Error("a new modification time made a new blob")
	}
	data := store[first.GetDigest()]
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	check(t, err)
	var got []string
	for _, f := range archive.File {
		got = append(got, fmt.Sprint(f.Mode(), " ", f.UncompressedSize64, " ", f.Name))
	}
	if diff := cmp.Diff([]string{"drwxr-xr-x 0 empty/", "-rw-r--r-- 2 link", "-rwxr-xr-x 1 run"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestFolderWithABadLink(t *testing.T) {
	for target, want := range map[string]string{
		".":        "a link to a folder that holds it",
		"missing":  "a link that leads nowhere",
		os.DevNull: "neither a regular file nor a folder",
	} {
		dir := t.TempDir()
		check(t, os.Symlink(target, filepath.Join(dir, "link")))
		if _, err := (File{Source: dir}).Upload(t.Context(), blobs{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("a link to %s: %v", target, err)
		}
	}
}

func TestFindModulePrefersWhatIsBrought(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("build", 0o700), os.WriteFile("build/a.wasm", nil, 0o600), os.WriteFile("a.wasm", nil, 0o600))
	for _, test := range []struct {
		program string
		file    File
		want    string
	}{
		{"a.wasm", File{"build", ""}, "a.wasm"},
		{"./a.wasm", File{"build", "."}, "build/a.wasm"},
		{"bin/a.wasm", File{"build", "bin"}, "build/a.wasm"},
		{"b.wasm", File{"build/a.wasm", "b.wasm"}, "build/a.wasm"},
	} {
		if got := FindModule(test.program, []File{test.file}); got != test.want {
			t.Errorf("%s with %v is %s, want %s", test.program, test.file, got, test.want)
		}
	}
}
