package packfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// memory is a store whose connections break after cut bytes, if that is set.
type memory struct {
	blobs map[string][]byte
	gets  int
	cut   int64
}

func (m *memory) Put(blob *io.SectionReader) (string, error) {
	data, err := io.ReadAll(blob)
	sum := sha256.Sum256(data)
	if m.blobs == nil {
		m.blobs = map[string][]byte{}
	}
	m.blobs[hex.EncodeToString(sum[:])] = data
	return hex.EncodeToString(sum[:]), err
}

func (m *memory) Get(digest string, offset int64) (io.ReadCloser, error) {
	m.gets++
	var body io.Reader = bytes.NewReader(m.blobs[digest][offset:])
	if m.cut > 0 {
		body = io.LimitReader(body, m.cut)
	}
	return io.NopCloser(body), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data) // it never fails
	return data
}

// pack returns a packfile of noise, with files called /in/0, /in/1 and so on.
func pack(t *testing.T, store Store, sizes ...int) *Packfile {
	t.Helper()
	packer, err := NewPacker(store)
	must(t, err)
	defer packer.Close()
	for i, size := range sizes {
		packer.Begin(fmt.Sprint("/in/", i))
		_, err := packer.Write(noise(size))
		must(t, err)
	}
	p, err := packer.Finish()
	must(t, err)
	digest, err := p.Save(store)
	must(t, err)
	p, err = Load(store, digest)
	must(t, err)
	return p
}

func read(files *FS, path string, from, size int) ([]byte, error) {
	r, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(r, int64(from), int64(size)))
}

func TestFilesComeBack(t *testing.T) {
	store := &memory{}
	sizes := []int{0, 1, blockSize - 1, blockSize, blobSize + 7, 0, 300}
	files := pack(t, store, sizes...).FS(store)
	defer files.Close()
	check := func(from int) {
		t.Helper()
		for i, size := range sizes {
			got, err := read(files, fmt.Sprint("/in/", i), min(from, size), size+1)
			must(t, err)
			if !bytes.Equal(got, noise(size)[min(from, size):]) {
				t.Errorf("file %d differs from byte %d on", i, from)
			}
		}
	}
	store.gets = 0
	check(0)
	if store.gets != 2 {
		t.Errorf("reading two blobs in order took %d requests", store.gets)
	}
	store.cut = 3*blockSize + 5
	check(blobSize - 4*blockSize - 3)
}

func TestDamageIsFound(t *testing.T) {
	store := &memory{}
	p := pack(t, store, 3*blockSize)
	files, blob := p.FS(store), store.blobs[p.Blobs[0].Digest]
	blob[2*blockSize]++
	if _, err := read(files, "/in/0", 0, 3*blockSize); err == nil || !strings.Contains(err.Error(), "block 1 fails its checksum") {
		t.Errorf("a changed byte: %v", err)
	}
	store.blobs[p.Blobs[0].Digest] = blob[:saltSize+2*(blockSize+sumSize)]
	if _, err := read(files, "/in/0", 2*blockSize, blockSize); err == nil {
		t.Error("a short blob read as a short file")
	}
	p.Files = append(p.Files, p.Files[0])
	data, err := p.Encode()
	must(t, err)
	for _, data := range [][]byte{data, data[:9], {formatVersion + 1}, nil} {
		if _, err := Decode(data); err == nil {
			t.Errorf("%.20q was accepted", data)
		}
	}
}

func TestFolders(t *testing.T) {
	p := &Packfile{
		Files:   []File{{Path: "/a/x/1"}, {Path: "/a-b"}, {Path: "/a/\xff"}, {Path: "/a/x/2"}},
		Folders: []string{"/a/empty", "/a", "/"},
	}
	files := p.FS(nil)
	for folder, want := range map[string][]storage.Entry{
		"/":        {{Name: "a-b"}, {Name: "a", Mode: fs.ModeDir}},
		"/a":       {{Name: "x", Mode: fs.ModeDir}, {Name: "\xff"}, {Name: "empty", Mode: fs.ModeDir}},
		"/a/empty": nil,
	} {
		alike := func(a, b storage.Entry) bool { return a.Name == b.Name && a.Mode == b.Mode }
		if entries, err := files.List(folder); err != nil || !slices.EqualFunc(entries, want, alike) {
			t.Errorf("%s holds %v, %v", folder, entries, err)
		}
	}
	if _, err := files.Stat("/a/e"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the start of a name: %v", err)
	}
}

func TestOnlyChosenAttemptsAreUnpacked(t *testing.T) {
	store := &memory{}
	worker, master := &Output{Store: store}, &Output{Store: store}
	for attempt, name := range map[string]string{"1": "part-0", "2": "part-0", "3": "more/part-1"} {
		w, err := worker.Create(attempt, name)
		must(t, err)
		_, err = io.WriteString(w, "from "+attempt)
		must(t, errors.Join(err, w.Sync(), w.Close()))
		taken, err := worker.Take(attempt)
		must(t, errors.Join(err, master.Add(attempt, taken)))
	}
	if _, err := master.Commit([]storage.Part{{Attempt: "2", Name: "part-0", Size: 7}}); err == nil {
		t.Error("a part of the wrong size was committed")
	}
	digest, err := master.Commit([]storage.Part{{Attempt: "2", Name: "part-0", Size: 6}, {Attempt: "3", Name: "more/part-1", Size: 6}})
	must(t, err)
	published, err := Load(store, digest)
	must(t, err)

	dir := t.TempDir()
	unpack := func(name string) error {
		target := storage.Target{Path: filepath.Join(dir, name), Staging: filepath.Join(dir, "."+name)}
		to := storage.NewTransaction(storage.ByRename(storage.Local{}), target, storage.Owner{Name: "test"})
		_, err := to.Begin()
		must(t, err)
		parts, err := published.Unpack(store, to)
		if err != nil {
			return err
		}
		return to.Commit(parts)
	}
	must(t, unpack("out"))
	for name, want := range map[string]string{"part-0": "from 2", "more/part-1": "from 3", storage.SuccessMarker: ""} {
		if got, err := os.ReadFile(filepath.Join(dir, "out", name)); err != nil || string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
	published.Files[0].Path = "../outside"
	if err := unpack("other"); err == nil {
		t.Error("a name that leaves the output was accepted")
	}
}

func TestAnAttemptsFilesShareABlob(t *testing.T) {
	out := &Output{Store: &memory{}}
	for _, name := range []string{"first", "dropped", "third"} {
		w, err := out.Create("1", name)
		must(t, err)
		_, err = io.WriteString(w, "in "+name)
		must(t, err)
		if name != "dropped" {
			must(t, w.Sync())
		}
		must(t, w.Close())
	}
	taken, err := out.Take("1")
	must(t, err)
	p, err := Decode(taken)
	must(t, err)
	want := []File{{Path: "first", Size: 8}, {Path: "third", Offset: 18, Size: 8}}
	if len(p.Blobs) != 1 || !slices.Equal(p.Files, want) {
		t.Errorf("got %d blobs and the files %v, want one and %v", len(p.Blobs), p.Files, want)
	}
}
