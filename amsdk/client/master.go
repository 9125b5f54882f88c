package client

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Master returns an HTTP client whose requests, whatever host they name, reach the
// handler that an application's master gave to ServeClients. A request may arrive
// twice if the ResourceManager restarts during it.
func (c *Client) Master(application string) *http.Client {
	return &http.Client{Transport: masterCalls{c, application}}
}

type masterCalls struct {
	client      *Client
	application string
}

func (m masterCalls) RoundTrip(r *http.Request) (*http.Response, error) {
	call := &pb.Call{Method: r.Method, Path: r.URL.RequestURI(), ContentType: r.Header.Get("Content-Type")}
	if r.Body != nil {
		defer r.Body.Close()
		var err error
		if call.Body, err = io.ReadAll(io.LimitReader(r.Body, rpc.MaxRequest)); err != nil { // The cluster's limit is lower.
			return nil, err
		}
	}
	response, err := m.client.Service.CallMaster(r.Context(), &pb.CallMasterRequest{ApplicationId: m.application, Call: call})
	if err != nil {
		return nil, err
	}
	reply := response.GetReply()
	status := int(reply.GetStatus())
	return &http.Response{
		StatusCode: status, Status: fmt.Sprint(status, " ", http.StatusText(status)), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"Content-Type": {reply.GetContentType()}}, Request: r,
		Body: io.NopCloser(bytes.NewReader(reply.GetBody())), ContentLength: int64(len(reply.GetBody())),
	}, nil
}

// Attach returns the transport for the master of an unmanaged application of the
// caller's, as amsdk.Options takes it. It gets and renews the master's token, and
// must be able to reach the nodes as well as the ResourceManager.
func (c *Client) Attach(application string) http.RoundTripper {
	return c.link.Attach(application)
}
