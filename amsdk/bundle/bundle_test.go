package bundle

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/tempdir"
)

const (
	emptyModule  = wasmMagic + "\x01\x00\x00\x00"
	goodManifest = `{"format": 1, "framework": "mapreduce"}`
)

type member struct {
	name, data string
	mode       fs.FileMode
	claims     uint64 // a size to declare in place of the true one
}

func archiveOf(t testing.TB, members ...member) []byte {
	var buf bytes.Buffer
	archive := zip.NewWriter(&buf)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.name, UncompressedSize64: m.claims}
		header.SetMode(m.mode)
		create := archive.CreateHeader
		if m.claims > 0 {
			create = archive.CreateRaw
		}
		w, err := create(header)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(w, m.data)
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func read(data []byte) (*Bundle, error) { return Read(bytes.NewReader(data), int64(len(data))) }

func TestPackedBundleReadsBack(t *testing.T) {
	data, err := Pack([]byte(emptyModule), map[string][]byte{"b/c": []byte("xy"), "a": nil})
	if err != nil {
		t.Fatal(err)
	}
	b, err := read(data)
	if err != nil {
		t.Fatal(err)
	}
	want := []Member{{moduleMember, 8}, {"files/a", 0}, {"files/b/c", 2}}
	if got := b.Members()[1:]; !slices.Equal(got, want) || b.Verify() != nil {
		t.Errorf("members %v, want %v; Verify: %v", got, want, b.Verify())
	}
	if _, err := Pack([]byte(emptyModule), map[string][]byte{"../a": nil}); err == nil {
		t.Error("packed a file outside the bundle")
	}
}

func TestRefusals(t *testing.T) {
	manifest, module := member{name: manifestMember, data: goodManifest}, member{name: moduleMember, data: emptyModule}
	with := func(more ...member) []byte { return archiveOf(t, append([]member{manifest, module}, more...)...) }
	many := make([]member, maxMembers)
	for i := range many {
		many[i].name = fmt.Sprint("files/", i)
	}
	for _, c := range []struct {
		data []byte
		want string
	}{
		{nil, "not a Bobbin bundle"},
		{[]byte("some text\n"), "not a Bobbin bundle"},
		{[]byte(emptyModule), "bare wasm module"},
		{with()[:100], "cut short"},
		{archiveOf(t, module), "without a valid manifest.json"},
		{archiveOf(t, manifest), "has no modules/job.wasm"},
		{archiveOf(t, member{name: manifestMember, data: `{"format": 3}`}), "bundle format 3"},
		{archiveOf(t, member{name: manifestMember, data: `{"format": 1, "framework": "x"}`}), `framework "x"`},
		{archiveOf(t, manifest, member{name: moduleMember, data: "#!/bin/sh"}), "not a WebAssembly module"},
		{archiveOf(t, manifest, member{name: moduleMember, claims: maxModuleSize + 1}), "module is above the limit"},
		{with(member{name: "files/../../x"}), "no plain, relative name"},
		{with(member{name: "/x"}), "no plain, relative name"},
		{with(member{name: "files/\x1b[2J"}), "no plain, relative name"},
		{with(member{name: "files/l", data: "target", mode: fs.ModeSymlink}), "is a link"},
		{with(module), "two members"},
		{with(member{name: "files/big", claims: 1<<64 - 1}), "unpacks to more than"},
		{with(many...), "limit of 10000 members"},
	} {
		if _, err := read(c.data); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestVerifyFindsDamage(t *testing.T) {
	data := archiveOf(t, member{name: manifestMember, data: goodManifest}, member{name: moduleMember, data: emptyModule + "intact"})
	b, err := read(bytes.Replace(data, []byte("intact"), []byte("broken"), 1))
	if err != nil {
		t.Fatal(err)
	}
	if err := b.Verify(); !errors.Is(err, zip.ErrChecksum) {
		t.Errorf("Verify: %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(archiveOf(f,
		member{name: manifestMember, data: goodManifest}, member{name: moduleMember, data: emptyModule}, member{name: "files/a/b"},
	))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := read(data)
		if err != nil {
			return
		}
		var total int64
		for _, m := range b.Members() {
			total += m.Size
			if !filepath.IsLocal(m.Name) || m.Size < 0 || total > maxUnpackedSize {
				t.Fatalf("accepted the member %+v", m)
			}
		}
	})
}

func writeModule(t *testing.T, source string) string {
	const goMod = `module job
go 1.26
require github.com/bobbin-run/bobbin v0.0.0
replace github.com/bobbin-run/bobbin => ./sdk
`
	dir := t.TempDir()
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(
		os.CopyFS(filepath.Join(dir, "sdk/amsdk/mr"), os.DirFS(filepath.Join(root, "amsdk/mr"))),
		os.WriteFile(filepath.Join(dir, "sdk/go.mod"), []byte("module github.com/bobbin-run/bobbin\ngo 1.26\n"), 0o644),
		os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod), 0o644),
		os.WriteFile(filepath.Join(dir, "main.go"), []byte(source), 0o644),
	); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestSameSourceGivesSameBundle(t *testing.T) {
	source, err := os.ReadFile("../../examples/wordcount/main.go")
	if err != nil {
		t.Fatal(err)
	}
	var bundles [2][]byte
	for i := range bundles {
		if bundles[i], err = Build(t.Context(), writeModule(t, string(source))); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(bundles[0], bundles[1]) {
		t.Error("the bundles of two copies of a job differ")
	}
}

func TestBuildSweepsWhatKilledBuildsLeft(t *testing.T) {
	job, temp := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temp)
	running, err := tempdir.New("bobbin-build-")
	if err != nil {
		t.Fatal(err)
	}
	defer running.Release()
	if err := errors.Join(os.MkdirAll(temp+"/bobbin-build-1/go-build2", 0o700), os.WriteFile(job+"/main.go", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	_, err = Build(t.Context(), job)
	if left, _ := filepath.Glob(temp + "/*"); !slices.Equal(left, []string{running.Path}) {
		t.Errorf("left %q (%v)", left, err)
	}
}

func TestBuildExplainsWhatIsNoJob(t *testing.T) {
	for dir, want := range map[string]string{
		t.TempDir():                                            "holds no .go files",
		writeModule(t, "package words"):                        "is a library",
		writeModule(t, "package main\nfunc main() {}"):         "never calls mr.Main",
		writeModule(t, "package main\nfunc main() { nope() }"): "main.go:2:15: undefined: nope",
	} {
		if _, err := Build(t.Context(), dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := Build(t.Context(), "."); err == nil || !strings.Contains(err.Error(), "install Go") {
		t.Errorf("without Go: %v", err)
	}
}
