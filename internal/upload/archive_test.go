package upload

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// tarOf gives each entry of a small size that many x, and ends at a large one's header.
func tarOf(t *testing.T, headers ...tar.Header) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, header := range headers {
		check(t, w.WriteHeader(&header))
		if header.Size > 1<<20 {
			return data.Bytes()
		}
		_, err := w.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		check(t, err)
	}
	check(t, w.Close())
	return data.Bytes()
}

func gzipOf(t *testing.T, plain []byte) []byte {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	_, err := w.Write(plain)
	check(t, err, w.Close())
	return data.Bytes()
}

// uploadArchive returns the blob that is stored for a file.
func uploadArchive(t *testing.T, data []byte) ([]byte, error) {
	source, store := filepath.Join(t.TempDir(), "archive"), blobs{}
	check(t, os.WriteFile(source, data, 0o600))
	file, err := File{Source: source}.UploadArchive(t.Context(), store)
	return store[file.GetDigest()], err
}

func TestTarBecomesAZip(t *testing.T) {
	plain := tarOf(t,
		tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "a commit"}},
		tar.Header{Name: "./lib/", Typeflag: tar.TypeDir},
		tar.Header{Name: "./lib/run", Mode: 0o4700, Size: 3},
		tar.Header{Name: "née", Mode: 0o400, Size: 1})
	for _, data := range [][]byte{plain, gzipOf(t, plain)} {
		blob, err := uploadArchive(t, data)
		check(t, err)
		archive, err := zip.NewReader(bytes.NewReader(blob), int64(len(blob)))
		check(t, err)
		var got []string
		for _, f := range archive.File {
			r, err := f.Open()
			check(t, err)
			content, err := io.ReadAll(r)
			check(t, err)
			got = append(got, fmt.Sprintf("%v %s %s", f.Mode(), f.Name, content))
		}
		if diff := cmp.Diff([]string{"drwxr-xr-x lib/ ", "-rwxr-xr-x lib/run xxx", "-rw-r--r-- née x"}, got); diff != "" {
			t.Error(diff)
		}
		if again, err := uploadArchive(t, blob); !bytes.Equal(again, blob) {
			t.Errorf("a zip was not stored as it is: %v", err)
		}
	}
}

func TestBadArchives(t *testing.T) {
	file := tar.Header{Name: "a", Size: 2000}
	plain := tarOf(t, file)
	packed := gzipOf(t, plain)
	wrongSum := slices.Clone(packed)
	wrongSum[len(wrongSum)-8]++
	folders := gzipOf(t, bytes.Repeat(tarOf(t, tar.Header{Name: "d/", Typeflag: tar.TypeDir})[:512], 1000))
	longName := tarOf(t, tar.Header{Name: strings.Repeat("n", 60_000)})
	for _, test := range []struct {
		data []byte
		want string
	}{
		{nil, "not a zip, jar, tar"},
		{[]byte("text"), "not a zip, jar, tar"},
		{gzipOf(t, []byte("text")), "holds no tar archive"},
		{plain[:1000], "cut short"},
		{packed[:len(packed)-4], "cut short"},
		{wrongSum, "damaged"},
		{tarOf(t, tar.Header{Name: "a/../../b"}), `"a/../../b" is not a place inside`},
		{tarOf(t, tar.Header{Name: "/b"}), "not a place inside"},
		{tarOf(t, tar.Header{Name: "b", Typeflag: tar.TypeSymlink, Linkname: "a"}), `"b" is a link`},
		{tarOf(t, file, tar.Header{Name: "b", Typeflag: tar.TypeLink, Linkname: "a"}), `"b" is a link`},
		{tarOf(t, tar.Header{Name: "b", Typeflag: tar.TypeFifo}), "neither a regular file nor a folder"},
		{tarOf(t, file, tar.Header{Name: "b", Size: math.MaxInt64}), "limit of 16GiB"},
		{bytes.Repeat(folders, maxFolderEntries/1000+1), "limit of 200000 files"},
		{bytes.Repeat(gzipOf(t, longName[:len(longName)-1024]), 600), "list of files is larger"},
		{append(slices.Clone(packed), bytes.Repeat(gzipOf(t, make([]byte, 1<<20)), 1025)...), "beside its files"},
	} {
		if blob, err := uploadArchive(t, test.data); blob != nil || !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}
