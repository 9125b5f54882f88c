// Package storagetest checks that a store keeps the promises of package storage.
// The same checks run on a disk, on mocks and on real servers.
package storagetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// A Store is what [Run] checks.
type Store struct {
	FS        storage.FS
	Publisher storage.Publisher
	Root      string // a folder to work in
}

// Tree returns the store of a tree.
func Tree(tree storage.Tree, root string) Store {
	return Store{tree, storage.ByRename(tree), root}
}

// Run makes every check, each in a folder of its own.
func Run(t *testing.T, s Store) {
	for name, check := range map[string]func(*testing.T, Store){
		"ranges": checkRanges, "names": checkNames, "missing": checkMissing, "listing": checkListing, "rename": checkRename,
		"versions": checkVersions,
		"commit":   checkCommit, "taken": checkTaken, "overwrite": checkOverwrite, "abort": checkAbort, "succession": checkSuccession,
		"newcomer": checkNewcomer, "damage": checkDamage, "sweep": checkSweep, "race": checkRace,
	} {
		t.Run(name, func(t *testing.T) {
			s := s
			s.Root = storage.Join(s.Root, name)
			Put(t, s.FS, s.Root, map[string]string{"_": ""}) // so that the folder exists in a bucket too
			check(t, s)
		})
	}
}

// Must ends a test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Put creates files below a folder.
func Put(t testing.TB, fsys storage.FS, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := storage.Join(dir, name)
		if tree, ok := fsys.(storage.Tree); ok {
			Must(t, tree.Mkdir(storage.Dir(path)))
		}
		Must(t, storage.WriteFile(fsys, path, []byte(text)))
	}
}

// Contents reads all the files below a folder, which need not exist.
func Contents(t testing.TB, fsys storage.FS, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	entries, err := fsys.List(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		Must(t, err)
	}
	for _, entry := range entries {
		path := storage.Join(dir, entry.Name)
		if entry.Mode.IsDir() {
			for name, text := range Contents(t, fsys, path) {
				files[entry.Name+"/"+name] = text
			}
			continue
		}
		if _, twice := files[entry.Name]; twice {
			t.Errorf("%s is listed twice", path)
		}
		data, err := read(fsys, path)
		Must(t, err)
		files[entry.Name] = string(data)
		if int64(len(data)) != entry.Size {
			t.Errorf("%s is listed with %d bytes and has %d", path, entry.Size, len(data))
		}
	}
	return files
}

// Expect compares all the files below a folder with want.
func Expect(t testing.TB, fsys storage.FS, dir string, want map[string]string) {
	t.Helper()
	if got := Contents(t, fsys, dir); !maps.Equal(got, want) {
		t.Errorf("%s (-want +got):\n%.4000s", dir, cmp.Diff(want, got))
	}
}

func read(fsys storage.FS, path string) ([]byte, error) { return readAll(fsys.Open(path)) }

// readAll takes the results of an Open.
func readAll(file storage.Reader, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, 0, 1<<40))
}

// Noise returns the same n bytes every time.
func Noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	return data
}

func checkRanges(t *testing.T, s Store) {
	for _, size := range []int{0, 1, 64 << 10, 5 << 20, 10<<20 + 12345} { // around a buffer, and S3's parts
		data, path := Noise(size), storage.Join(s.Root, fmt.Sprint(size))
		file, err := s.FS.Create(path)
		Must(t, err)
		for chunk := range slices.Chunk(data, 700_001) {
			_, err := file.Write(chunk)
			Must(t, err)
		}
		Must(t, errors.Join(file.Sync(), file.Close()))
		entry, err := s.FS.Stat(path)
		if err != nil || entry.Size != int64(size) || !entry.Mode.IsRegular() || entry.Name != fmt.Sprint(size) {
			t.Errorf("Stat(%s) = %+v, %v", path, entry, err)
		}

		reader, err := s.FS.Open(path)
		Must(t, err)
		for _, r := range []struct{ offset, length int }{
			{size + 9, 5}, {size / 2, 300_000}, {size / 3, 7}, {0, size + 1}, {max(size-1, 0), 2}, {size, 1}, {1, 100},
		} {
			got := make([]byte, r.length)
			want := data[min(r.offset, size):min(r.offset+r.length, size)]
			var wantErr error
			if len(want) < r.length {
				wantErr = io.EOF
			}
			n, err := reader.ReadAt(got, int64(r.offset))
			if !bytes.Equal(got[:n], want) || !errors.Is(err, wantErr) {
				t.Errorf("%d bytes at %d of %d: got %d and %v, want the right %d", r.length, r.offset, size, n, err, len(want))
			}
		}
		Must(t, reader.Close())
	}
}

func checkNames(t *testing.T, s Store) {
	files := map[string]string{"_": ""}
	for _, name := range []string{
		"a b", "a+b", "a%20b", "a%2Fb", "100%", "a, b.txt", "what?x=1&y", "#1", "a;b=c", "naïve 世界 🧵", `<"'&>`, "[x]*{y}",
		" padded ", "tab\there", "line\nbreak", "~$@!", "-dash", "..dots", "a b+c%/d e+f%", strings.Repeat("long", 60),
	} {
		files[name] = "in " + name
	}
	Put(t, s.FS, storage.Join(s.Root, "odd +%"), files)
	Expect(t, s.FS, storage.Join(s.Root, "odd +%"), files)
	Must(t, s.FS.RemoveAll(storage.Join(s.Root, "odd +%")))
	Expect(t, s.FS, s.Root, map[string]string{"_": ""})
}

func checkMissing(t *testing.T, s Store) {
	Put(t, s.FS, s.Root, map[string]string{"absent-not": "x", "absent2/y": "y"})
	path := storage.Join(s.Root, "absent")
	_, statErr := s.FS.Stat(path)
	_, listErr := s.FS.List(path)
	_, readErr := read(s.FS, path)
	for _, err := range []error{statErr, listErr, readErr} {
		if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want that %s does not exist", err, path)
		}
	}
	Must(t, s.FS.RemoveAll(path))
	Expect(t, s.FS, s.Root, map[string]string{"_": "", "absent-not": "x", "absent2/y": "y"})
}

func checkListing(t *testing.T, s Store) {
	files := map[string]string{"_": "", "sub/deeper/x": "1", "sub/y": "22", "sub.txt": "333"}
	for i := range 12 { // more than a page, as the tests set up their servers
		files[fmt.Sprintf("f +%d", i)] = ""
	}
	Put(t, s.FS, storage.Join(s.Root, "top"), files)
	Expect(t, s.FS, storage.Join(s.Root, "top"), files)
	if entry, err := s.FS.Stat(storage.Join(s.Root, "top/sub")); err != nil || !entry.Mode.IsDir() {
		t.Errorf("Stat of a folder = %+v, %v", entry, err)
	}
}

func checkRename(t *testing.T, s Store) {
	tree, ok := s.FS.(storage.Tree)
	if !ok {
		return
	}
	at := func(name string) string { return storage.Join(s.Root, name) }
	Put(t, tree, s.Root, map[string]string{"a/x": "1", "b/y": "2", "file": "3"})
	Must(t, tree.Mkdir(at("empty")))
	_, createErr := tree.Create(at("file"))
	for _, err := range []error{
		createErr, tree.Rename(at("a"), at("b")), tree.Rename(at("a"), at("empty")), tree.Rename(at("a/x"), at("file")),
	} {
		if !errors.Is(err, fs.ErrExist) {
			t.Errorf("got %v, want that the path exists", err)
		}
	}
	Must(t, tree.Rename(at("a"), at("c +%&")))
	Expect(t, tree, s.Root, map[string]string{"_": "", "c +%&/x": "1", "b/y": "2", "file": "3"})
}

func checkVersions(t *testing.T, s Store) {
	const old = "the old text"
	dir := storage.Join(s.Root, "dir")
	path := storage.Join(dir, "file")
	for _, replacement := range []string{"the new text", "short", "the new and longer text"} {
		Must(t, s.FS.RemoveAll(dir))
		Put(t, s.FS, dir, map[string]string{"file": old})
		entry, err := s.FS.Stat(path)
		Must(t, err)
		if listed, err := s.FS.List(dir); err != nil || len(listed) != 1 || listed[0].Version != entry.Version {
			t.Errorf("List = %+v, %v, and Stat = %+v", listed, err, entry)
		}
		if data, err := readAll(s.FS.OpenVersion(path, entry.Version)); err != nil || string(data) != old {
			t.Errorf("read %q, %v from a file that has not changed", data, err)
		}

		if tree, ok := s.FS.(storage.Tree); ok {
			Must(t, tree.Rename(path, path+".old"))
		}
		Put(t, s.FS, dir, map[string]string{"file": replacement})
		data, err := readAll(s.FS.OpenVersion(path, entry.Version))
		if len(data) > 0 || !errors.Is(err, storage.ErrChanged) || !strings.Contains(err.Error(), path) {
			t.Errorf("read %q, %v, want that %s has changed", data, err, path)
		}
	}
}
