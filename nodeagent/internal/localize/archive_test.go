package localize

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func tarOf(t *testing.T, headers ...tar.Header) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, h := range headers {
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write(make([]byte, min(h.Size, 10))) // One that claims more is cut short.
	}
	return data.Bytes()
}

func TestAnArchiveIsUnpackedOnceAndReadOnly(t *testing.T) {
	l := newLocalizer(t, t.TempDir(), "", nil)
	source, digest := serving(append(tarOf(t,
		tar.Header{Name: "bin/tool", Mode: 0o4777, Size: 3}, tar.Header{Name: "bin/alias", Typeflag: tar.TypeSymlink, Linkname: "tool"},
	), make([]byte, 509+1024)...))
	for range 2 {
		entry, err := l.Archive(t.Context(), source, []string{digest}, "/place")
		if err != nil {
			t.Fatal(err)
		}
		if info, err := os.Stat(filepath.Join(entry.Dir, "bin/alias")); err != nil || info.Mode() != 0o555 || info.Size() != 3 {
			t.Errorf("got %v, %v", info, err)
		}
		entry.Release()
		source.Open = nil // The second time needs no blob.
	}
}

func TestArchivesThatAreRefused(t *testing.T) {
	outside := t.TempDir()
	link := tar.Header{Name: "out", Typeflag: tar.TypeSymlink, Linkname: outside}
	for want, archive := range map[string][]byte{
		"not a place inside":         tarOf(t, tar.Header{Name: "../up"}),
		"other entries lie below it": tarOf(t, link, tar.Header{Name: "out/file"}),
		"given twice":                tarOf(t, link, tar.Header{Name: "out"}),
		"no earlier file":            tarOf(t, link, tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "out/file"}),
		"not a file, a folder":       tarOf(t, tar.Header{Name: "disk", Typeflag: tar.TypeBlock}),
		"whole cache":                tarOf(t, tar.Header{Name: "huge", Size: 1 << 40}),
		"not a tar":                  []byte(strings.Repeat("text\n", 200)),
	} {
		source, digest := serving(archive)
		_, err := newLocalizer(t, t.TempDir(), "", nil).Archive(t.Context(), source, []string{digest}, "")
		if left, _ := os.ReadDir(outside); err == nil || !strings.Contains(err.Error(), want) || len(left) > 0 {
			t.Errorf("got %v and %v outside, want %q", err, left, want)
		}
	}
	source, _ := serving(tarOf(t, link))
	_, err := newLocalizer(t, t.TempDir(), "", nil).Archive(t.Context(), source, []string{strings.Repeat("0", 64)}, "")
	if err == nil || !strings.Contains(err.Error(), "does not match the digest") {
		t.Errorf("with another digest: %v", err)
	}
}
