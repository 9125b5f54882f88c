package relay_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

// below reports whether a server that resolves dots and backslashes finds name in one of the folders.
func below(name string, folders ...string) bool {
	name = path.Clean(strings.ReplaceAll(name, `\`, "/")) + "/"
	for _, folder := range folders {
		if strings.HasPrefix(name, folder+"/") {
			return true
		}
	}
	return false
}

// harmlessToS3 judges a request as it leaves the node, knowing nothing of how the relay checks.
func harmlessToS3(r *http.Request) bool {
	query := r.URL.Query()
	readable := []string{"/b/in", "/b/out", "/b/tmp"}
	starts := r.Method == http.MethodPost && query.Has("uploads") && len(query) == 1
	addsPart := r.Method == http.MethodPut && query.Get("partNumber") != "" && query.Get("uploadId") != ""
	aborts := r.Method == http.MethodDelete && query.Get("uploadId") != ""
	switch {
	case r.Method == http.MethodGet && r.URL.Path == "/b":
		prefix := "/b/" + query.Get("prefix")
		return below(prefix, readable...) && below(prefix+"-and-more", readable...)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		return below(r.URL.Path, readable...)
	case starts || addsPart || aborts:
		return below(r.URL.Path, "/b/out", "/b/tmp")
	}
	return below(r.URL.Path, "/b/tmp")
}

func harmlessToHDFS(r *http.Request) bool {
	query, name := r.URL.Query(), strings.TrimPrefix(r.URL.Path, "/webhdfs/v1")
	for parameter := range query {
		if strings.EqualFold(parameter, "doas") || query.Get("user.name") != "ana" || len(query[parameter]) > 1 {
			return false
		}
	}
	switch {
	case query.Get("op") == "GETFILESTATUS" && r.Method == http.MethodGet && name == "/": // The node looks at a new folder's parent.
		return true
	case r.Method == http.MethodGet:
		return below(name, "/in", "/tmp")
	case query.Has("destination") && !below(query.Get("destination"), "/tmp"):
		return false
	}
	return below(name, "/tmp")
}

func FuzzNothingHarmfulLeavesTheNode(f *testing.F) {
	for line := range strings.Lines(requests) {
		words := strings.Fields(line)
		f.Add(words[1], words[2])
	}
	f.Fuzz(func(t *testing.T, method, target string) {
		address, err := url.ParseRequestURI(target)
		if err != nil || method == "" {
			t.Skip("no server would take this for a request")
		}
		judge := func(harmless func(*http.Request) bool) storagetest.Wire {
			return storagetest.Direct(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				sent, err := url.ParseRequestURI(r.URL.RequestURI()) // as the server will read it
				storagetest.Must(t, err)
				r.URL = sent
				if !harmless(r) {
					t.Errorf("sent %s %s", r.Method, sent)
				}
				_, _ = w.Write([]byte(`{"FileStatus": {"type": "DIRECTORY", "permission": "755"}}`)) // A recorder takes all.
			}))
		}
		var upstream http.RoundTripper = signed(judge(harmlessToS3))
		if strings.HasPrefix(address.Path, "/hdfs/") {
			nameNodes := []*url.URL{{Scheme: "http", Host: "nn.invalid"}}
			upstream = &hdfs.Server{NameNodes: nameNodes, User: "ana", Transport: judge(harmlessToHDFS)}
		}
		r := &http.Request{Method: method, URL: address, Host: remote.Host, Header: http.Header{}, Body: http.NoBody}
		handler(upstream, grants).ServeHTTP(httptest.NewRecorder(), r.WithContext(t.Context()))
	})
}
