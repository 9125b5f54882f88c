package gateway

import (
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httputil"
	"sync"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

// Relay passes a call on to next, with identity in place of whatever the request
// claims. It reports whether anyone was there; if not, the caller is told to retry.
func Relay(w http.ResponseWriter, r *http.Request, next http.RoundTripper, identity http.Header) (reached bool) {
	proxy := httputil.ReverseProxy{
		Transport: next, BufferPool: &buffers, ErrorLog: silence,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.User = "http", door.MasterHost, nil // A remote transport puts in its own.
			for _, name := range []string{"Authorization", door.CallerHeader, "Upgrade", "Connection"} {
				p.Out.Header.Del(name)
			}
			maps.Copy(p.Out.Header, identity)
			if p.Out.Body != nil {
				p.Out.Body = &stickyEOF{ReadCloser: p.Out.Body}
			}
		},
		ModifyResponse: func(response *http.Response) error {
			reached = response.StatusCode != http.StatusServiceUnavailable
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if _, ok := errors.AsType[*connect.Error](err); !ok {
				err = connect.NewError(connect.CodeUnavailable, err)
			}
			rpc.WriteError(w, r, err)
		},
	}
	proxy.ServeHTTP(w, r)
	return reached
}

// silence drops the proxy's messages about calls that break off: both ends get an error anyway.
var silence = log.New(io.Discard, "", 0)

// A stickyEOF keeps returning io.EOF once its body has. An HTTP/1 server closes the
// request's body when the answer begins. A transport that then reads once more, to
// be sure of the end, would get another error and take it for a broken call.
type stickyEOF struct {
	io.ReadCloser
	atEOF bool
}

func (b *stickyEOF) Read(p []byte) (int, error) {
	if b.atEOF {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p)
	b.atEOF = err == io.EOF
	return n, err
}

type bufferPool struct{ pool sync.Pool }

var buffers = bufferPool{sync.Pool{New: func() any { return new([bufferSize]byte) }}}

func (b *bufferPool) Get() []byte       { return b.pool.Get().(*[bufferSize]byte)[:] }
func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
