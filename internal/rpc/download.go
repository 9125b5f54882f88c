package rpc

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"connectrpc.com/connect"
)

// Send makes one plain HTTP request, and returns the answer's body. Its errors are those of a call, for [Retry].
func Send(do func(*http.Request) (*http.Response, error), request *http.Request) (io.ReadCloser, error) {
	response, err := do(request)
	if _, coded := err.(*connect.Error); err != nil && !coded { //nolint:errorlint // only the outermost code counts
		err = connect.NewError(connect.CodeUnavailable, err)
	}
	if err != nil {
		return nil, err
	}
	if err = ResponseError(response); err == nil {
		return response.Body, nil
	}
	response.Body.Close()
	if response.Header.Get(RetryHeader) != "" {
		return nil, Errorf(connect.CodeUnavailable, "%s", Message(err))
	}
	return nil, err
}

// GetFrom is [Send] for the bytes at a URL from an offset on.
func GetFrom(ctx context.Context, do func(*http.Request) (*http.Response, error), url string, offset int64) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	return Send(do, request)
}
