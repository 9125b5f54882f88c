package relay_test

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/relay"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

func handler(upstream http.RoundTripper, grants map[string]remote.Access) relay.Handler {
	h := relay.Handler{Connect: func(context.Context, storage.URL) (http.RoundTripper, error) { return upstream, nil }}
	for text, access := range grants {
		u, _ := storage.ParseURL(text)
		h.Grants = append(h.Grants, relay.Grant{URL: u, Access: access})
	}
	return h
}

func signed(wire storagetest.Wire) s3.Server {
	return s3.Server{URL: &url.URL{Scheme: "http", Host: "mock.invalid"}, Key: s3.Key{ID: "id", Secret: "secret"}, Transport: wire}
}

func TestConformanceThroughTheRelay(t *testing.T) {
	upstream := signed(storagetest.Direct(&s3test.Server{}))
	node := httptest.NewServer(handler(upstream, map[string]remote.Access{"s3://bucket/root": remote.Write}))
	defer node.Close()
	client := relay.NewClient(t.Context(), storage.Local{}, storagetest.Wire(func(r *http.Request) (*http.Response, error) {
		r.URL.Host = node.Listener.Addr().String()
		return node.Client().Transport.RoundTrip(r)
	}))
	storagetest.Run(t, storagetest.Store{FS: client, Publisher: client.Publisher("s3://bucket"), Root: "s3://bucket/root"})
}

var grants = map[string]remote.Access{
	"s3://b/in": remote.Read, "s3://b/out": remote.Upload, "s3://b/tmp": remote.Write,
	"hdfs://nn/in": remote.Read, "hdfs://nn/tmp": remote.Write,
}

// requests start with whether the grants allow them.
const requests = `yes GET /s3/b/in/x
	yes GET /s3/b?list-type=2&prefix=in/&delimiter=/
	yes POST /s3/b/out/x?uploads
	yes PUT /s3/b/out/x?partNumber=1&uploadId=u
	yes DELETE /s3/b/tmp/x
	yes GET /s3/b?list-type=2&prefix=tmp/.start-of-a-name
	yes GET /s3/b/out/x?uploadId=u&max-parts=1
	no GET /s3/b?list-type=2&prefix=tmp/..
	no GET /s3/b?list-type=2&prefix=tmp/..%5Csecret
	no GET /s3/other/in/x
	no GET /s3/b/input
	no GET /s3/b/in/../secret
	no GET /s3/b/in/..%5Csecret
	no GET /s3/b
	no GET /s3/b?list-type=2&prefix=in
	no GET /s3/b?list-type=2&prefix=
	no GET /s3/b?list-type=2&prefix=in/&prefix=
	no GET /s3/b?list-type=2&prefix=in/&policy
	no PUT /s3/b/in/x
	no PUT /s3/b/out/x
	no POST /s3/b/out/x?uploadId=u
	no PUT /s3/b/out/x?partNumber+uploadId
	no PUT /s3/b/out/x?partNumber=1&uploadId=
	no DELETE /s3/b/out/x?uploadId=
	no DELETE /s3/b/out/x?uploadId=u&uploadId=
	no PUT /s3/b/tmp/x?acl
	no GET /ftp/b/in/x
	no GET /
	yes GET /hdfs/nn/in/x?op=OPEN&offset=0
	yes PUT /hdfs/nn/tmp/x?op=RENAME&destination=/tmp/y
	yes GET /hdfs/nn/in/x?op=GET_BLOCK_LOCATIONS
	yes PUT /hdfs/nn/tmp/x?op=MKDIRS
	no GET /hdfs/other/in/x?op=OPEN
	no GET /hdfs/nn/in/x?op=OPEN&user.name=hdfs
	no GET /hdfs/nn/in/x?op=OPEN&doas=hdfs
	no GET /hdfs/nn/in/x?op=OPEN&op=GETDELEGATIONTOKEN
	no GET /hdfs/nn/in/x?op=GETDELEGATIONTOKEN
	no DELETE /hdfs/nn/in/x?op=OPEN
	no DELETE /hdfs/nn/in/x?op=DELETE
	no PUT /hdfs/nn/tmp/x?op=MKDIRS&permission=777
	no PUT /hdfs/nn/tmp/x?op=SETPERMISSION
	no PUT /hdfs/nn/tmp/x?op=RENAME&destination=/in/y
	no PUT /hdfs/nn/tmp/x?op=RENAME&destination=/tmp/../in/y`

func TestOnlyGrantedRequestsLeaveTheNode(t *testing.T) {
	passed := false
	h := handler(storagetest.Direct(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { passed = true })), grants)
	for line := range strings.Lines(requests) {
		words := strings.Fields(line)
		passed = false
		h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(words[1], words[2], nil))
		if passed != (words[0] == "yes") {
			t.Errorf("%s: passed on: %v", words, passed)
		}
	}
}

func TestHeadersThatChangeARequestsMeaningAreDropped(t *testing.T) {
	var sent http.Header
	upstream := signed(storagetest.Direct(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { sent = r.Header })))
	r := httptest.NewRequest(http.MethodPut, "/s3/b/tmp/x", nil)
	r.Header.Set("X-Amz-Copy-Source", "/b/secret")
	r.Header.Set("X-Amz-Acl", "public-read")
	handler(upstream, map[string]remote.Access{"s3://b/tmp": remote.Write}).ServeHTTP(httptest.NewRecorder(), r)
	if sent.Get("Authorization") == "" || sent.Get("X-Amz-Copy-Source")+sent.Get("X-Amz-Acl") != "" {
		t.Errorf("sent %v", sent)
	}
}

func TestAGatewaysOwnErrorIsNoMissingFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := relay.NewClient(t.Context(), nil, storagetest.Direct(http.NotFoundHandler())).Stat("s3://b/out")
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	})
}
