package client

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

// OpenBlob streams one of an application's blobs from an offset on, or one of the
// caller's if application is empty. Unlike [Client.Download], it does not check the digest.
func (c *Client) OpenBlob(ctx context.Context, application, digest string, offset int64) (body io.ReadCloser, err error) {
	if err := ids.CheckDigest(digest); err != nil {
		return nil, err
	}
	address := rpc.ManagerURL + blobRoute + digest + "?application=" + url.QueryEscape(application)
	err = c.persist(ctx, func() (err error) {
		body, err = rpc.GetFrom(ctx, c.link.Manager.Do, address, offset)
		return err
	})
	return body, err
}

// TouchBlob marks one of the caller's blobs as used, so that it is kept for longer.
func (c *Client) TouchBlob(ctx context.Context, digest string) error {
	if err := ids.CheckDigest(digest); err != nil {
		return err
	}
	return c.persist(ctx, func() error {
		return c.transfer(ctx, http.MethodHead, blobRoute+digest, nil, func(io.Reader) error { return nil })
	})
}
