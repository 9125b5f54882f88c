package s3_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

var must = storagetest.Must

func server(wire http.RoundTripper) s3.Server {
	key := s3.Key{ID: "id", Secret: "secret", SessionToken: "session"}
	return s3.Server{URL: &url.URL{Scheme: "http", Host: "mock.invalid"}, Key: key, Transport: wire}
}

func storeOn(ctx context.Context, wire storagetest.Wire) storagetest.Store {
	files := s3.New(ctx, server(wire))
	return storagetest.Store{FS: files, Publisher: files.Publisher(), Root: "s3://bucket/root"}
}

func fault(status int, code string) storagetest.Wire {
	return storagetest.Direct(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { s3test.Fault(w, status, code) }))
}

func completes(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
}

func TestConformance(t *testing.T) {
	mock := &s3test.Server{}
	storagetest.Run(t, storeOn(t.Context(), storagetest.Direct(mock)))
	if n := mock.Pending(); n != 0 {
		t.Errorf("%d uploads are left pending", n)
	}
}

func TestAnyLegalKey(t *testing.T) {
	s := storeOn(t.Context(), storagetest.Direct(&s3test.Server{}))
	files := map[string]string{}
	for _, key := range []string{"/leading", "a//b", "a/b", "a/../c", "./d", `back\slash`, "bell\a\r", "both", "both/below", "trailing/"} {
		files[key] = "in " + key
	}
	storagetest.Put(t, s.FS, "s3://bucket", files)
	storagetest.Put(t, s.FS, "s3://bucket", map[string]string{"a/": "", "marker/": ""})
	storagetest.Expect(t, s.FS, "s3://bucket", files)
	if entry, err := s.FS.Stat("s3://bucket/marker"); err != nil || !entry.Mode.IsDir() {
		t.Errorf("an empty folder: %+v, %v", entry, err)
	}
	if err := s.FS.RemoveAll("s3://bucket"); err == nil {
		t.Error("a whole bucket could be removed")
	}
}

// Each kind of fault meets the first try of every request.
func TestAJobOutlastsFaults(t *testing.T) {
	for name, spoil := range map[string]func(sound storagetest.Wire, r *http.Request) (*http.Response, error){
		"throttled": func(_ storagetest.Wire, r *http.Request) (*http.Response, error) {
			return fault(http.StatusServiceUnavailable, "SlowDown")(r)
		},
		"an error after 200": func(sound storagetest.Wire, r *http.Request) (*http.Response, error) {
			if completes(r) {
				return fault(http.StatusOK, "InternalError")(r)
			}
			return sound(r)
		},
		"silence": func(_ storagetest.Wire, r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, context.Cause(r.Context())
		},
		"a lost answer": func(sound storagetest.Wire, r *http.Request) (*http.Response, error) {
			if response, err := sound(r); err == nil {
				response.Body.Close()
			}
			return nil, io.ErrUnexpectedEOF
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var seen sync.Map
				sound := storagetest.Direct(&s3test.Server{})
				s := storeOn(t.Context(), func(r *http.Request) (*http.Response, error) {
					if _, again := seen.LoadOrStore(r.Method+r.URL.String(), true); !again {
						return spoil(sound, r)
					}
					return sound(r)
				})
				files := map[string]string{"part-0": string(storagetest.Noise(s3.PartSize + 1))}
				must(t, s.Job("master", false).Start(t, files).Finish(t))
				s.ExpectOnly(t, storagetest.Marked(files))
			})
		})
	}
}

func TestReadsResumeAndStayFew(t *testing.T) {
	sound, data := storagetest.Direct(&s3test.Server{}), storagetest.Noise(8<<20)
	must(t, storage.WriteFile(storeOn(t.Context(), sound).FS, "s3://bucket/file", data))
	for breakAfter, most := range map[int64]int{1 << 30: 4, 400_000: 24} {
		requests := 0
		file, err := storeOn(t.Context(), func(r *http.Request) (*http.Response, error) {
			requests++
			response, err := sound(r)
			storagetest.BreakAfter(response, breakAfter)
			return response, err
		}).FS.Open("s3://bucket/file")
		must(t, err)
		got, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<40))
		if err != nil || !bytes.Equal(got, data) || requests > most {
			t.Errorf("breaks after %d bytes: read %d in %d requests: %v", breakAfter, len(got), requests, err)
		}
	}
}

func TestAReplacedObjectIsNotMixedWithTheOld(t *testing.T) {
	s := storeOn(t.Context(), storagetest.Direct(&s3test.Server{}))
	must(t, storage.WriteFile(s.FS, "s3://bucket/file", make([]byte, 1<<20)))
	file, err := s.FS.Open("s3://bucket/file")
	must(t, err)
	_, err = file.ReadAt(make([]byte, 1), 0)
	must(t, errors.Join(err, storage.WriteFile(s.FS, "s3://bucket/file", storagetest.Noise(1<<20))))
	if _, err := file.ReadAt(make([]byte, 1), 500_000); err == nil || !strings.Contains(err.Error(), "replaced") {
		t.Errorf("got %v", err)
	}
}

func TestAWriterHoldsOnePart(t *testing.T) {
	chunk, sound := make([]byte, 300_000), storagetest.Direct(&s3test.Server{})
	file, err := storeOn(t.Context(), func(r *http.Request) (*http.Response, error) {
		r.Body = nil // so that the mock holds nothing
		return sound(r)
	}).FS.Create("s3://bucket/file")
	must(t, err)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 20 * s3.PartSize / len(chunk) {
		_, err := file.Write(chunk)
		must(t, err)
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 3*s3.PartSize {
		t.Errorf("20 parts allocated %d bytes", allocated)
	}
	must(t, file.Close())
}

func TestBadAnswersAreExplained(t *testing.T) {
	text := func(status int, body string, header ...string) storagetest.Wire {
		return storagetest.Direct(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if header != nil {
				w.Header().Set(header[0], header[1])
			}
			w.WriteHeader(status)
			fmt.Fprint(w, strings.ReplaceAll(body, "TOKEN", r.Header.Get("X-Amz-Security-Token")))
		}))
	}
	const (
		echo    = "<Error><Code>SignatureDoesNotMatch</Code><CanonicalRequest>TOKEN</CanonicalRequest></Error>"
		endless = "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>same</NextContinuationToken></ListBucketResult>"
	)
	for want, wire := range map[string]storagetest.Wire{
		"NoSuchBucket":            fault(http.StatusNotFound, "NoSuchBucket"),
		"tried 8 times":           fault(http.StatusInternalServerError, "InternalError"),
		"SignatureDoesNotMatch":   text(403, echo),
		"in the region eu-west-3": text(301, "", "X-Amz-Bucket-Region", "eu-west-3"),
		"307":                     text(307, "", "Location", "http://elsewhere.invalid/"),
		"not S3's":                text(200, "<html><p>Welcome</html>"),
		"no way to go on":         text(200, endless),
		"no key in this folder":   text(200, "<ListBucketResult><Contents><Key>other</Key></Contents></ListBucketResult>"),
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := storeOn(t.Context(), wire).FS.List("s3://bucket/dir")
			message := fmt.Sprint(err)
			if !strings.Contains(message, want) || strings.Contains(message, "session") || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestOnlyAServersSilenceTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sound := storagetest.Direct(&s3test.Server{})
		var latest context.Context
		s := storeOn(t.Context(), func(r *http.Request) (*http.Response, error) {
			latest = r.Context()
			return sound(r)
		})
		must(t, storage.WriteFile(s.FS, "s3://bucket/file", make([]byte, 4<<20)))
		file, err := s.FS.Open("s3://bucket/file")
		must(t, err)
		_, err = file.ReadAt(make([]byte, 1), 0)
		must(t, err)
		_, err = file.ReadAt(make([]byte, 1), 64<<10)
		must(t, err)
		time.Sleep(10 * remote.Patience)
		if latest.Err() != nil {
			t.Error("a slow reader lost its connection")
		}
		must(t, file.Close())
	})
}

func TestRequestsAreAddressedAndSignedAsTheEndpointSays(t *testing.T) {
	var sent *http.Request
	s := server(storagetest.Wire(func(r *http.Request) (*http.Response, error) {
		sent = r
		return storagetest.Direct(&s3test.Server{})(r)
	}))
	s.VirtualHosts, s.Region = true, "eu-west-3"
	must(t, storage.WriteFile(s3.New(t.Context(), s), "s3a://bucket/a b+c", nil))
	signedForRegion := strings.Contains(sent.Header.Get("Authorization"), "/eu-west-3/s3/")
	if sent.URL.String() != "http://bucket.mock.invalid/a%20b%2Bc" || !signedForRegion {
		t.Errorf("sent %v with %v", sent.URL, sent.Header)
	}
	t.Setenv("AWS_ACCESS_KEY_ID", "ambient")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "ambient")
	s.Key = s3.Key{}
	must(t, storage.WriteFile(s3.New(t.Context(), s), "s3://bucket/x", nil))
	if sent.Header.Get("Authorization") != "" {
		t.Errorf("without a key, sent %v", sent.Header)
	}
}
