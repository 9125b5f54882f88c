package input

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/amsdk/mr/parquet/writer"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

var wideTable = abi.Schema{{Name: "before", Kind: abi.Bytes, Length: 100}, {Name: "id", Kind: abi.Uint}, {Name: "after", Kind: abi.Bytes}}

// wideFile has rows of noise, in row groups of about 2 MiB.
func wideFile(t *testing.T, rows int) []byte {
	w, err := writer.New(abi.Output{Value: wideTable}, writer.Options{Memory: 2 << 20})
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	w.Start(&file)
	noise, row := rand.NewChaCha8([32]byte{}), make([]byte, 100)
	for range rows {
		_, _ = noise.Read(row)
		value := append(append(abi.AppendEscaped(nil, row), row[:8]...), row...)
		err = errors.Join(err, w.Add(abi.AppendRecord(nil, nil, value)))
	}
	if err := errors.Join(err, w.Flush()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func countRows(fsys storage.FS, split Split) (rows int, bytesRead int64, err error) {
	r := NewReader(fsys, split, abi.Source{Format: abi.Parquet, Columns: wideTable[1:2]}, 8<<20)
	defer r.Close()
	for n := 1; n > 0 && err == nil; rows += n {
		_, n, err = r.Fill(nil, abi.BatchSize)
	}
	return rows, r.BytesRead(), err
}

func TestANarrowColumnIsFetchedFromS3WithoutTheOthers(t *testing.T) {
	const path, rows = "s3://bucket/wide.parquet", 50_000
	var requests, fetched int64
	mock := storagetest.Direct(&s3test.Server{})
	wire := storagetest.Wire(func(r *http.Request) (*http.Response, error) {
		response, err := mock(r)
		if err == nil && r.Method == http.MethodGet {
			requests, fetched = requests+1, fetched+response.ContentLength
		}
		return response, err
	})
	bucket, file := s3.New(t.Context(), s3.Server{URL: &url.URL{Scheme: "http", Host: "mock.invalid"}, Transport: wire}), wideFile(t, rows)
	if err := storage.WriteFile(bucket, path, file); err != nil {
		t.Fatal(err)
	}
	size := int64(len(file))
	splits, _ := Divide([]File{{Path: path, Size: size}}, size/2+openCost)
	total := 0
	for _, split := range splits {
		n, bytesRead, err := countRows(bucket, split)
		total += n
		if n == 0 || bytesRead != split.Size() || err != nil {
			t.Errorf("%v gave %d rows from %d bytes, and %v", split, n, bytesRead, err)
		}
	}
	if total != rows || requests > 10 || fetched < 8*rows || fetched > size/10 {
		t.Errorf("%d rows took %d requests for %d bytes, of %d", total, requests, fetched, size)
	}
}

func TestAnEmptyOrShrunkenParquetFileIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "in.parquet")
	for want, size := range map[string]int64{"the file is empty": 0, "and now has fewer": 100} {
		file := write(path, "")
		file.Size = size
		_, _, err := countRows(local, Split{{file, 0, size}})
		if bad, ok := errors.AsType[*format.DataError](err); !ok || bad.Place != path || !strings.Contains(bad.Problem, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
