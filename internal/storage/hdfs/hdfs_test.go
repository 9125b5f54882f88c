package hdfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

const file = "hdfs://warehouse/file"

// A mock is an HDFS of one file, on the hosts active, standby and a DataNode.
type mock struct {
	dataNode string // the URL that it redirects to
	data     []byte
	keep     int // of what is written, if it is not all
	sent     []*url.URL
}

func exception(w http.ResponseWriter, name string) {
	w.WriteHeader(http.StatusForbidden)
	fmt.Fprintf(w, `{"RemoteException": {"exception": %q, "message": "as the test wants\n\tat a.Stack"}}`, name)
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.sent = append(m.sent, r.URL)
	query := r.URL.Query()
	switch op := query.Get("op"); {
	case r.URL.Path == "/isActive":
		if r.URL.Host != "active.invalid" {
			w.WriteHeader(http.StatusMethodNotAllowed)
		}
	case r.URL.Host == "standby.invalid":
		exception(w, "StandbyException")
	case op == "GETFILESTATUS":
		fmt.Fprintf(w, `{"FileStatus": {"type": "FILE", "length": %d}}`, len(m.data))
	case r.URL.Host == "active.invalid":
		http.Redirect(w, r, m.dataNode+r.URL.RequestURI(), http.StatusTemporaryRedirect)
	case op == "OPEN":
		offset, _ := strconv.Atoi(query.Get("offset"))
		length, _ := strconv.Atoi(query.Get("length"))
		w.Write(m.data[offset : offset+length]) //nolint:errcheck // a recorder takes all
	default:
		m.data, _ = io.ReadAll(r.Body)
		if m.keep > 0 {
			m.data = m.data[:min(m.keep, len(m.data))]
		}
		w.WriteHeader(http.StatusCreated)
	}
}

func server(wire storagetest.Wire, allowed ...string) *hdfs.Server {
	nameNodes := []*url.URL{{Scheme: "https", Host: "standby.invalid"}, {Scheme: "https", Host: "active.invalid"}}
	return &hdfs.Server{NameNodes: nameNodes, DataNodes: allowed, User: "ana", Transport: wire}
}

func TestRedirectsGoOnlyWhereTheOperatorAllows(t *testing.T) {
	allowed := []string{"one.invalid", "two.invalid:9864", "*.rack.invalid", "192.0.2.0/28"}
	for target, followed := range map[string]bool{
		"https://active.invalid:9864": true, "https://ONE.invalid:1": true, "https://two.invalid:9864": true,
		"https://a.rack.invalid": true, "https://192.0.2.7:9864": true,
		"https://two.invalid:22": false, "https://rack.invalid": false, "https://arack.invalid": false, "https://192.0.2.16": false,
		"https://one.invalid@other.invalid": false, "https://one.invalid.other.invalid": false,
		"http://one.invalid": false, "ftp://one.invalid": false,
	} {
		m := &mock{dataNode: target}
		err := storage.WriteFile(hdfs.New(t.Context(), server(storagetest.Direct(m), allowed...)), file, []byte("text"))
		reached := slices.ContainsFunc(m.sent, func(u *url.URL) bool { return strings.HasPrefix(u.String(), target+"/") })
		if reached != followed || (err == nil) != followed || followed && string(m.data) != "text" {
			t.Errorf("%s: reached %v, wrote %q: %v", target, reached, m.data, err)
		}
	}
}

func TestReadsResumeAtTheActiveNameNode(t *testing.T) {
	m := &mock{dataNode: "https://active.invalid:9864", data: storagetest.Noise(3 << 20)}
	reader, err := hdfs.New(t.Context(), server(func(r *http.Request) (*http.Response, error) {
		response, err := storagetest.Direct(m)(r)
		if r.URL.Port() != "" {
			storagetest.BreakAfter(response, 200_000)
		}
		return response, err
	})).Open(file)
	storagetest.Must(t, err)
	if got, err := io.ReadAll(io.NewSectionReader(reader, 0, 1<<40)); err != nil || !bytes.Equal(got, m.data) {
		t.Errorf("read %d bytes: %v", len(got), err)
	}
	if slices.ContainsFunc(m.sent[1:], func(u *url.URL) bool { return u.Host == "standby.invalid" }) {
		t.Error("the standby was asked again")
	}
}

func TestAWriteThatDoesNotArriveFails(t *testing.T) {
	m := &mock{dataNode: "https://active.invalid:9864", keep: 10}
	for want, wire := range map[string]storagetest.Wire{
		"kept 10 of": storagetest.Direct(m),
		"DSQuotaExceededException: as the test wants": storagetest.Direct(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ContentLength != 0 {
				exception(w, "DSQuotaExceededException")
			} else {
				m.ServeHTTP(w, r)
			}
		})),
	} {
		err := storage.WriteFile(hdfs.New(t.Context(), server(wire)), file, make([]byte, 1<<20))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "Stack") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRenameSucceedsOnlyIfTheFileMoved(t *testing.T) {
	for _, c := range []struct {
		name         string
		at           string // where the file is
		moves, loses bool   // the first request, and its answer
		want         bool
	}{
		{"a lost answer", "/file", true, true, true},
		{"a gateway that answers false", "/file", false, false, false},
		{"a missing file", "/none", false, true, false},
		{"a name that is taken", "/new", true, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := server(storagetest.Direct(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				there := r.URL.Path == "/webhdfs/v1"+c.at
				if r.Method == http.MethodPut && c.moves {
					c.at = "/new"
				}
				switch {
				case r.Method == http.MethodPut && c.loses:
					c.loses = false
					w.WriteHeader(http.StatusBadGateway)
				case !there:
					exception(w, "FileNotFoundException")
				default:
					fmt.Fprintf(w, `{"boolean": %v, "FileStatus": {"type": "FILE"}}`, c.moves)
				}
			})))
			s.NameNodes = s.NameNodes[1:]
			err := hdfs.New(t.Context(), s).Rename(file, "hdfs://warehouse/new")
			if (err == nil) != c.want || errors.Is(err, fs.ErrNotExist) != (c.at == "/none") {
				t.Errorf("%s: got %v", c.name, err)
			}
		})
	}
}

func TestATokenReplacesTheUserAndStaysOutOfErrors(t *testing.T) {
	s := server(storagetest.Direct(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `{"RemoteException": {"exception": "InvalidToken", "message": %q}}`, r.URL.RawQuery)
	})))
	s.Token = "hush"
	_, err := hdfs.New(t.Context(), s).Stat(file)
	text := fmt.Sprint(err)
	if !strings.Contains(text, "delegation=") || strings.Contains(text, "hush") || strings.Contains(text, "user.name") {
		t.Errorf("got %v", err)
	}
}
