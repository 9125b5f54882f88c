package localize

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/untar"
	"github.com/bobbin-run/bobbin/nodeagent/internal/cache"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

type member struct {
	name, content string
	mode          fs.FileMode
	// claims is the size that the archive declares, if it lies.
	claims uint64
}

func pack(members ...member) []byte {
	var buffer bytes.Buffer
	w := zip.NewWriter(&buffer)
	for _, m := range members {
		header, create := &zip.FileHeader{Name: m.name, Method: zip.Deflate}, w.CreateHeader
		if m.claims > 0 {
			header.Method, create = zip.Store, w.CreateRaw
			header.UncompressedSize64, header.CompressedSize64 = m.claims, uint64(len(m.content))
		}
		header.SetMode(m.mode)
		f, err := create(header)
		if err != nil {
			panic(err)
		}
		_, _ = io.WriteString(f, m.content)
	}
	w.Close()
	return buffer.Bytes()
}

func serving(blob []byte) (Source, string) {
	open := func(context.Context, string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(blob)), nil }
	return Source{Open: open}, fmt.Sprintf("%x", sha256.Sum256(blob))
}

func newLocalizer(t testing.TB, dir, engine string, compile Compiler) *Localizer {
	c, err := cache.Open(dir, 70*resource.MiB)
	if err != nil {
		t.Fatal(err)
	}
	l := New(c, compile, 2, func() string { return engine })
	l.Unpack = func(_ context.Context, dir string, archives []io.Reader, options untar.Options) error {
		return untar.Into(dir, slices.Values(archives), options)
	}
	return l
}

// unpack fails the test if anything appears beside the working directory.
func unpack(t testing.TB, archive []byte) (work string, err error) {
	parent := t.TempDir()
	work = filepath.Join(parent, "work")
	if err := os.Mkdir(work, 0o700); err != nil {
		t.Fatal(err)
	}
	source, digest := serving(archive)
	files := []*pb.File{{Digest: digest, Path: ".", Archive: true}}
	err = newLocalizer(t, t.TempDir(), "", nil).Files(t.Context(), source, files, work, resource.MiB)
	if listing, _ := os.ReadDir(parent); len(listing) != 1 {
		t.Errorf("the archive escaped: %v", listing)
	}
	return work, err
}

func TestUnpack(t *testing.T) {
	work, err := unpack(t, pack(
		member{name: "./", mode: fs.ModeDir}, member{name: "bin/tool", content: "x", mode: fs.ModeSetuid | 0o777},
		member{name: "bin/", mode: fs.ModeDir}, member{name: "empty/", mode: fs.ModeDir}, member{name: "./é b.txt", content: "text"},
	))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]fs.FileMode{"bin/tool": 0o700, "empty": fs.ModeDir | 0o700, "é b.txt": 0o600} {
		if info, err := os.Stat(filepath.Join(work, name)); err != nil || info.Mode()&^0o055 != want {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestUnpackRefuses(t *testing.T) {
	var many, longNames []member
	for i := range maxEntries {
		many = append(many, member{name: fmt.Sprint(i), claims: 1})
	}
	for range 600 {
		longNames = append(longNames, member{name: strings.Repeat("n", 60_000), claims: 1})
	}
	good := pack(member{name: "a", content: "text"})
	for name, test := range map[string]struct {
		archive []byte
		want    string
	}{
		"dots":             {pack(member{name: "a/../../x"}), "not a place inside"},
		"absolute":         {pack(member{name: "/x"}), "not a place inside"},
		"no name":          {pack(member{}), "not a place inside"},
		"link":             {pack(member{name: "up", content: "..", mode: fs.ModeSymlink}, member{name: "up/x"}), "a link"},
		"device":           {pack(member{name: "d", mode: fs.ModeDevice}), "special file"},
		"duplicate":        {pack(member{name: "a"}, member{name: "./a"}), "twice"},
		"file and folder":  {pack(member{name: "a"}, member{name: "a/b"}), "twice"},
		"expansion":        {pack(member{name: "a", content: strings.Repeat("0", 2<<20)}), "limit of 1MiB"},
		"size overflow":    {pack(member{name: "a", claims: 1 << 63}, member{name: "b", claims: 1 << 63}), "limit of 1MiB"},
		"understated size": {pack(member{name: "a", content: strings.Repeat("0", 2<<20), claims: 1}), "not a valid zip"},
		"deep":             {pack(member{name: strings.Repeat("d/", 200) + "x"}), "nested deeper"},
		"many entries":     {pack(many...), "at most 200000"},
		"large index":      {pack(longNames...), "list of files"},
		"cut short":        {good[:len(good)-10], "cut short"},
		"empty":            {nil, "not a zip"},
		"beyond the cache": {make([]byte, 71<<20), "retention.cache_size"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := unpack(t, test.archive); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(pack(member{name: "a/b", content: "text"}, member{name: "c/", mode: fs.ModeDir}))
	f.Add(pack(member{name: "../x", mode: fs.ModeSymlink}))
	f.Fuzz(func(t *testing.T, archive []byte) {
		work, _ := unpack(t, archive)
		err := filepath.WalkDir(work, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !entry.Type().IsRegular() {
				t.Errorf("%s is %v", path, entry.Type())
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	})
}

func TestModuleIsCompiledOncePerDigestAndEngine(t *testing.T) {
	dir, compiles := t.TempDir(), 0
	get := func(engine string, bundle []byte, wantCompiles int) {
		t.Helper()
		source, digest := serving(bundle)
		l := newLocalizer(t, dir, engine, func(context.Context, string) error { compiles++; return nil })
		entry, err := l.Module(t.Context(), source, &pb.Module{Digest: digest, Member: "m"})
		if err != nil {
			t.Fatal(err)
		}
		entry.Release()
		if compiles != wantCompiles {
			t.Errorf("%d compilations, want %d", compiles, wantCompiles)
		}
	}
	module := member{name: "m", content: "code"}
	get("one", pack(module), 1)
	get("one", pack(module, member{name: "data"}), 1)
	get("two", pack(module), 2)
	get("two", pack(member{name: "m", content: "other code"}), 3)
}

func TestFailedCompilationIsNotRepeatedAtOnce(t *testing.T) {
	var compiles atomic.Int64
	costly := errors.New("too costly")
	l := newLocalizer(t, t.TempDir(), "", func(context.Context, string) error { compiles.Add(1); return costly })
	source, digest := serving([]byte("code"))
	var callers sync.WaitGroup
	for range 5 {
		callers.Go(func() {
			if _, err := l.Module(t.Context(), source, &pb.Module{Digest: digest}); !errors.Is(err, costly) {
				t.Errorf("got %v", err)
			}
		})
	}
	callers.Wait()
	if compiles.Load() != 1 {
		t.Errorf("%d compilations", compiles.Load())
	}
}
