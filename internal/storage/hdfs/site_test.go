package hdfs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

// onOne returns an FS whose only NameNode is the handler.
func onOne(ctx context.Context, umask fs.FileMode, handler http.HandlerFunc) hdfs.FS {
	nameNodes := []*url.URL{{Scheme: "http", Host: "nn.invalid"}}
	return hdfs.New(ctx, &hdfs.Server{NameNodes: nameNodes, Umask: umask, Transport: storagetest.Direct(handler)})
}

// A pair is the NameNodes a and b. The one that is not active is an Observer, which has not heard of any file yet.
type pair struct {
	active  string
	guarded bool // /isActive wants Kerberos
	probes  int
}

func (p *pair) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	observer := r.URL.Host != p.active
	switch {
	case r.URL.Path == "/isActive":
		p.probes++
		if p.guarded {
			w.WriteHeader(http.StatusUnauthorized)
		} else if observer {
			w.WriteHeader(http.StatusMethodNotAllowed)
		}
	case observer && r.Method == http.MethodGet:
		exception(w, "FileNotFoundException")
	case observer:
		exception(w, "ObserverRetryOnActiveException")
	default:
		fmt.Fprint(w, `{"boolean": true, "FileStatus": {"type": "DIRECTORY", "permission": "755"}}`)
	}
}

func TestAnObserverGetsNeitherWritesNorReads(t *testing.T) {
	for _, guarded := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			p := &pair{active: "b.invalid", guarded: guarded}
			nameNodes := []*url.URL{{Scheme: "http", Host: "a.invalid"}, {Scheme: "http", Host: "b.invalid"}}
			files := hdfs.New(t.Context(), &hdfs.Server{NameNodes: nameNodes, Transport: storagetest.Direct(p)})
			read := func() error { _, err := files.Stat(file); return err }
			storagetest.Must(t, errors.Join(read(), files.Mkdir(file), read()))
			if p.probes != 2 {
				t.Errorf("asked %d times which is active", p.probes)
			}

			p.active = "a.invalid" // A write finds that out at once.
			storagetest.Must(t, errors.Join(files.RemoveAll(file), read()))

			p.active = "b.invalid" // A reader finds it out at its next check.
			time.Sleep(time.Minute)
			storagetest.Must(t, read())

			p.active = ""
			time.Sleep(time.Minute)
			if err := read(); err == nil || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("with no active NameNode: got %v", err)
			}
		})
	}
}

func TestNewFilesAreNoMoreOpenThanTheirParentOrTheUmask(t *testing.T) {
	for _, c := range []struct {
		parent string
		umask  fs.FileMode
		want   string
	}{
		{"750", 0o022, "MKDIRS 750, CREATE 640"},
		{"700", 0o022, "MKDIRS 700, CREATE 600"},
		{"1777", 0o022, "MKDIRS 755, CREATE 644"},
		{"755", 0o027, "MKDIRS 750, CREATE 640"},
		{"770", 0o007, "MKDIRS 770, CREATE 660"},
		{"73", 0o022, "MKDIRS 751, CREATE 640"},
		{"", 0o022, "MKDIRS 700, CREATE 600"},
	} {
		var made []string
		files := onOne(t.Context(), c.umask, func(w http.ResponseWriter, r *http.Request) {
			switch query := r.URL.Query(); {
			case r.Method == http.MethodPut:
				made = append(made, query.Get("op")+" "+query.Get("permission"))
			case r.URL.Path == "/webhdfs/v1/home":
				fmt.Fprintf(w, `{"FileStatus": {"type": "DIRECTORY", "permission": %q}}`, c.parent)
			default:
				exception(w, "FileNotFoundException")
			}
		})
		storagetest.Must(t, files.Mkdir("hdfs://nn/home/not/there/yet"))
		storagetest.Must(t, storage.WriteFile(files, "hdfs://nn/home/file", nil))
		if got := strings.Join(made, ", "); got != c.want {
			t.Errorf("below %q with the umask %o: got %s, want %s", c.parent, c.umask, got, c.want)
		}
	}
}

const (
	olderBlocks = `{"LocatedBlocks": {"locatedBlocks": [{"startOffset": 0, "block": {"numBytes": 7},
		"locations": [{"hostName": "dn", "ipAddr": "192.0.2.1", "networkLocation": "/rack"}]}]}}`
	olderListing = `{"FileStatuses": {"FileStatus": [{"pathSuffix": "a", "type": "FILE", "length": 7}]}}`
)

func TestAnOlderNameNodeIsAskedTheOlderWay(t *testing.T) {
	refused := 0
	files := onOne(t.Context(), 0, func(w http.ResponseWriter, r *http.Request) {
		answer, known := map[string]string{"GET_BLOCK_LOCATIONS": olderBlocks, "LISTSTATUS": olderListing}[r.URL.Query().Get("op")]
		if !known {
			refused++
			w.WriteHeader(http.StatusBadRequest)
			answer = `{"RemoteException": {"exception": "IllegalArgumentException"}}`
		}
		fmt.Fprint(w, answer)
	})
	want := []storage.Block{{End: 7, Replicas: []storage.Replica{{Host: "dn", IP: "192.0.2.1", Rack: "/rack"}}}}
	for range 3 {
		blocks, err := files.Blocks(file)
		if diff := cmp.Diff(want, blocks); diff != "" {
			t.Error(err, diff)
		}
		if entries, err := files.List(file); len(entries) != 1 || entries[0].Name != "a" {
			t.Errorf("listed %v: %v", entries, err)
		}
	}
	if refused != 2 {
		t.Errorf("the two newer operations were tried %d times", refused)
	}
}

// FuzzAnswers gives the same answer to every request. Each call must end soon, return
// only what could be true, and take nothing but WebHDFS's own answer for a listing or a file.
func FuzzAnswers(f *testing.F) {
	for _, body := range []string{
		olderBlocks, olderListing, "{}",
		`{"DirectoryListing": {"partialListing": ` + olderListing + `, "remainingEntries": 1}}`,
		`{"DirectoryListing": {"partialListing": {"FileStatuses": {}}, "remainingEntries": -1}}`,
		`{"DirectoryListing": {"partialListing": ` + strings.Replace(olderListing, `"a"`, `"../a"`, 1) + `}}`,
		`{"FileStatus": {"type": "FILE", "length": -1, "permission": "644"}}`,
		`{"BlockLocations": {"BlockLocation": [{"offset": 9223372036854775807, "length": 1, "hosts": ["a", "b"], "names": ["a:1"]}]}}`,
	} {
		f.Add(uint16(200), "", []byte(body))
	}
	f.Add(uint16(400), "", []byte(olderBlocks))
	f.Add(uint16(400), "", []byte(olderListing))
	f.Add(uint16(307), "http://nn.invalid:9864/webhdfs/v1/file", []byte{})
	f.Add(uint16(307), "//nn.invalid@other.invalid/", []byte{})
	f.Add(uint16(403), "", []byte(`{"RemoteException": {"exception": "StandbyException", "message": "a\nb"}}`))
	f.Fuzz(func(t *testing.T, status uint16, location string, body []byte) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel() // so that nothing waits to be tried again
		requests := 0
		files := onOne(ctx, 0, func(w http.ResponseWriter, r *http.Request) {
			requests++
			if requests > 100 || !strings.EqualFold(r.URL.Hostname(), "nn.invalid") {
				t.Fatalf("request %d goes to %v", requests, r.URL)
			}
			code := max(int(status)%600, 200)
			if op := r.URL.Query().Get("op"); op == "GET_BLOCK_LOCATIONS" || op == "LISTSTATUS" {
				code = http.StatusOK // so that the body is also read as the older answers
			}
			w.Header().Set("Location", location)
			w.WriteHeader(code)
			_, _ = w.Write(body) // A status without a body refuses it.
		})

		entries, listErr := files.List(file)
		entry, statErr := files.Stat(file)
		if statErr == nil {
			entries = append(entries, entry)
		}
		if (listErr == nil || statErr == nil) && !bytes.ContainsAny(body, `"`) {
			t.Error("took an answer without a field for a file or a folder")
		}
		for _, entry := range entries {
			if entry.Size < 0 || entry.Name == ".." || strings.Contains(entry.Name, "/") {
				t.Errorf("got %+v", entry)
			}
		}
		blocks, _ := files.Blocks(file)
		for _, block := range blocks {
			if block.Start < 0 || block.End < block.Start {
				t.Errorf("got %+v", block)
			}
		}
		if reader, err := files.OpenVersion(file, storage.Version{Size: 3}); err == nil {
			_, _ = reader.ReadAt(make([]byte, 3), 0) // It only has to end, and to stay on this host.
			reader.Close()
		}
	})
}
