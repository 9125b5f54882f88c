package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// NewTransport returns the connections to one endpoint. Nil roots are the system's.
func NewTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     15 * time.Second, // S3 closes its end at 20
		DisableCompression:  true,             // an object stored with a Content-Encoding is read as it is
	}
}

var errStalled = errors.New("the server stopped answering")

// Send makes one request, and breaks it off once the server has kept it waiting
// for [Patience]. Time that the caller takes, to produce the request's body or
// between reads of the response's, does not count.
func Send(transport http.RoundTripper, r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	clock := time.AfterFunc(Patience, func() { cancel(errStalled) })
	r = r.WithContext(ctx)
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = outgoing{r.Body, clock}
	}
	response, err := transport.RoundTrip(r)
	clock.Stop()
	if err != nil {
		if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			err = Refusef("%v: an operator gives the endpoint's `ca`", bad)
		}
		cancel(nil)
		return nil, err
	}
	response.Body = incoming{response.Body, clock, cancel}
	return response, nil
}

// An outgoing body stops the clock while the caller produces data.
type outgoing struct {
	io.ReadCloser
	clock *time.Timer
}

func (b outgoing) Read(p []byte) (int, error) {
	b.clock.Stop()
	defer b.clock.Reset(Patience)
	return b.ReadCloser.Read(p)
}

// An incoming body runs the clock only during a Read.
type incoming struct {
	io.ReadCloser
	clock  *time.Timer
	cancel context.CancelCauseFunc
}

func (b incoming) Read(p []byte) (int, error) {
	b.clock.Reset(Patience)
	defer b.clock.Stop()
	return b.ReadCloser.Read(p)
}

func (b incoming) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
