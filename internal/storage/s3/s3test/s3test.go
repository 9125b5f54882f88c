// Package s3test is an S3 server in memory, for tests that need faults, or keys
// that a real one on a file system cannot hold. It checks no signature.
package s3test

import (
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage/s3"
)

// pageSize is small, so that ordinary tests need several pages.
const pageSize = 5

// A Server has every bucket, and takes requests in path style. The zero value is empty.
type Server struct {
	mu      sync.Mutex
	objects map[string]object // by "bucket/key"
	uploads map[string]*upload
	lastID  int
}

type object struct{ data, mark string }

type upload struct {
	name, mark string
	parts      map[int]string
}

// Pending counts the multipart uploads that are neither completed nor aborted.
func (s *Server) Pending() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.uploads)
}

// Fault answers with an error document.
func Fault(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>as the test wants</Message></Error>", code)
}

func etag(data string) string { return fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(data))) }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		Fault(w, http.StatusBadRequest, "IncompleteBody")
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects == nil {
		s.objects, s.uploads = map[string]object{}, map[string]*upload{}
	}
	name, query := strings.TrimPrefix(r.URL.Path, "/"), r.URL.Query()
	found, exists := s.objects[name]
	switch {
	case query.Has("list-type"):
		s.list(w, name+"/", query)
	case query.Has("uploads"):
		s.lastID++
		s.uploads[strconv.Itoa(s.lastID)] = &upload{name, r.Header.Get(s3.MarkHeader), map[int]string{}}
		fmt.Fprintf(w, "<InitiateMultipartUploadResult><UploadId>%d</UploadId></InitiateMultipartUploadResult>", s.lastID)
	case query.Has("uploadId"):
		s.serveUpload(w, r, name, body)
	case r.Method == http.MethodPut:
		s.objects[name] = object{data: string(body)}
	case r.Method == http.MethodDelete:
		delete(s.objects, name)
	case !exists:
		Fault(w, http.StatusNotFound, "NoSuchKey")
	default:
		w.Header().Set("Etag", etag(found.data))
		w.Header().Set(s3.MarkHeader, found.mark)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(found.data))
	}
}

func (s *Server) serveUpload(w http.ResponseWriter, r *http.Request, name string, body []byte) {
	id := r.URL.Query().Get("uploadId")
	_, exists := s.objects[name]
	switch u := s.uploads[id]; {
	case u == nil || u.name != name:
		Fault(w, http.StatusNotFound, "NoSuchUpload")
	case r.Method == http.MethodGet:
		fmt.Fprint(w, "<ListPartsResult/>")
	case r.Method == http.MethodDelete:
		delete(s.uploads, id)
	case r.Method == http.MethodPut:
		number, _ := strconv.Atoi(r.URL.Query().Get("partNumber"))
		u.parts[number] = string(body)
		w.Header().Set("Etag", etag(u.parts[number]))
	case exists && r.Header.Get("If-None-Match") == "*":
		Fault(w, http.StatusPreconditionFailed, "PreconditionFailed")
	default:
		data, ok := u.join(body)
		if !ok {
			Fault(w, http.StatusBadRequest, "InvalidPart")
			return
		}
		s.objects[name] = object{data, u.mark}
		delete(s.uploads, id)
		fmt.Fprint(w, "<CompleteMultipartUploadResult/>")
	}
}

func (u *upload) join(request []byte) (data string, ok bool) {
	var listed struct {
		Part []struct {
			PartNumber int
			ETag       string
		}
	}
	ok = xml.Unmarshal(request, &listed) == nil && len(listed.Part) > 0
	for i, part := range listed.Part {
		text := u.parts[part.PartNumber]
		data, ok = data+text, ok && part.ETag == etag(text) && (len(text) >= s3.PartSize || i == len(listed.Part)-1)
	}
	return data, ok
}

func (s *Server) list(w http.ResponseWriter, bucket string, query url.Values) {
	prefix, last, listed := query.Get("prefix"), query.Get("continuation-token"), 0
	fmt.Fprint(w, "<ListBucketResult><EncodingType>url</EncodingType>")
	defer fmt.Fprint(w, "</ListBucketResult>")
	last, _ = url.QueryUnescape(last)
	for _, name := range slices.Sorted(maps.Keys(s.objects)) {
		rest, below := strings.CutPrefix(name, bucket+prefix)
		first, _, deeper := strings.Cut(rest, "/")
		deeper = deeper && query.Has("delimiter")
		if deeper {
			rest = first + "/"
		}
		key := prefix + rest
		switch {
		case !below || key <= last:
			continue
		case listed == pageSize:
			fmt.Fprintf(w, "<IsTruncated>true</IsTruncated><NextContinuationToken>%s</NextContinuationToken>", url.QueryEscape(last))
			return
		case deeper:
			fmt.Fprintf(w, "<CommonPrefixes><Prefix>%s</Prefix></CommonPrefixes>", url.QueryEscape(key))
		default:
			data := s.objects[name].data
			fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size><ETag>%s</ETag></Contents>", url.QueryEscape(key), len(data), etag(data))
		}
		last, listed = key, listed+1
	}
}
