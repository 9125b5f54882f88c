package s3_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

// FuzzAnswers gives the same answer to every request. Each call must end soon, keep
// the token out of its error, and take nothing but S3's own document for a listing.
func FuzzAnswers(f *testing.F) {
	for _, body := range []string{
		"<ListBucketResult><EncodingType>url</EncodingType><Contents><Key>dir/a%20b</Key><Size>3</Size></Contents></ListBucketResult>",
		"<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken></ListBucketResult>",
		"<ListBucketResult><Contents><Key>dir/a</Key><Size>-1</Size></Contents></ListBucketResult>",
		"<ListBucketResult><CommonPrefixes><Prefix>dir/</Prefix></CommonPrefixes></ListBucketResult>",
		"<html><p>Please log in</p></html>",
	} {
		f.Add(uint16(200), "", "3", []byte(body))
	}
	f.Add(uint16(206), "bytes 0-2/3", "3", []byte("abc"))
	f.Add(uint16(206), "bytes 0-2/-3", "-3", []byte("abc"))
	f.Add(uint16(400), "", "", []byte("<Error><Code>InvalidToken</Code><Message>session</Message></Error>"))
	f.Fuzz(func(t *testing.T, status uint16, contentRange, length string, body []byte) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel() // so that nothing waits to be tried again
		requests := 0
		files := storeOn(ctx, storagetest.Direct(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests++
			if requests > 100 {
				t.Fatal("the requests do not end")
			}
			w.Header().Set("Content-Range", contentRange)
			w.Header().Set("Content-Length", length)
			w.WriteHeader(max(int(status)%600, 200))
			_, _ = w.Write(body) // A status without a body refuses it.
		}))).FS

		entries, err := files.List("s3://bucket/dir")
		if (err == nil || errors.Is(err, fs.ErrNotExist)) && status%600 < 300 && !bytes.Contains(body, []byte("ListBucketResult")) {
			t.Errorf("took it for a listing: %v", err)
		}
		if err != nil && strings.Contains(err.Error(), "InvalidToken: session") {
			t.Errorf("the token shows in %v", err)
		}
		if entry, err := files.Stat("s3://bucket/dir"); err == nil {
			entries = append(entries, entry)
		}
		for _, entry := range entries {
			if entry.Size < 0 {
				t.Errorf("got %+v", entry)
			}
		}
		reader, err := files.Open("s3://bucket/dir")
		must(t, err)
		defer reader.Close()
		data := make([]byte, 64)
		if n, _ := reader.ReadAt(data, 0); !bytes.HasPrefix(body, data[:n]) {
			t.Errorf("read %q", data[:n])
		}
		_ = storage.WriteFile(files, "s3://bucket/dir", data) // It only has to end.
	})
}
