package client

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

const blobRoute = "/blobs/"

// Digest returns the name that a cluster gives to the bytes of r.
func Digest(r io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, r)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Upload stores a blob on the cluster, unless the caller has it there already,
// and returns its digest.
func (c *Client) Upload(ctx context.Context, r io.ReaderAt, size int64) (string, error) {
	digest, err := Digest(io.NewSectionReader(r, 0, size))
	if err != nil {
		return "", err
	}
	return digest, c.upload(ctx, digest, r, size)
}

// UploadFile is [Client.Upload] for a file whose digest is known. It reads the file only if the cluster lacks it.
func (c *Client) UploadFile(ctx context.Context, path, digest string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err := cmp.Or(err, ids.CheckDigest(digest)); err != nil {
		return err
	}
	return c.upload(ctx, digest, file, info.Size())
}

func (c *Client) upload(ctx context.Context, digest string, r io.ReaderAt, size int64) error {
	ignore := func(io.Reader) error { return nil }
	// Any refusal is left to the PUT, whose answer has room for the reason.
	return c.persist(ctx, func() error {
		if err := c.transfer(ctx, http.MethodHead, blobRoute+digest, nil, ignore); err == nil || rpc.Transient(err) {
			return err
		}
		return c.transfer(ctx, http.MethodPut, blobRoute+digest, io.NewSectionReader(r, 0, size), ignore)
	})
}

// Download returns a blob that the caller may read, of at most limit bytes.
func (c *Client) Download(ctx context.Context, digest string, limit int64) (data []byte, err error) {
	if err := ids.CheckDigest(digest); err != nil {
		return nil, err
	}
	err = c.persist(ctx, func() error {
		return c.transfer(ctx, http.MethodGet, blobRoute+digest, nil, func(body io.Reader) (err error) {
			if data, err = io.ReadAll(io.LimitReader(body, limit+1)); err != nil {
				return connect.NewError(connect.CodeUnavailable, err)
			}
			return nil
		})
	})
	switch sum := sha256.Sum256(data); {
	case err != nil:
		return nil, err
	case int64(len(data)) > limit:
		return nil, fmt.Errorf("blob %s is larger than %d bytes", digest, limit)
	case hex.EncodeToString(sum[:]) != digest:
		return nil, fmt.Errorf("blob %s arrived damaged: it does not match its digest", digest)
	}
	return data, nil
}

// FetchResult writes a zip of the files that a successful application has left for its user.
func (c *Client) FetchResult(ctx context.Context, application string, w io.Writer) error {
	return c.copyFrom(ctx, "/results/"+url.PathEscape(application), w)
}

// Backup writes an archive of the cluster's state and blobs to w. It is for administrators.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return c.copyFrom(ctx, "/admin/backup", w)
}

func (c *Client) copyFrom(ctx context.Context, route string, w io.Writer) error {
	return c.persist(ctx, func() error {
		return c.transfer(ctx, http.MethodGet, route, nil, func(body io.Reader) error {
			_, err := io.Copy(w, body) // its errors are not transient, so w never gets a second start
			return err
		})
	})
}

func (c *Client) transfer(ctx context.Context, method, route string, body *io.SectionReader, receive func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, method, rpc.ManagerURL+route, nil)
	if err != nil {
		return err
	}
	if body != nil && body.Size() > 0 {
		request.Body, request.ContentLength = io.NopCloser(body), body.Size()
	}
	response, err := c.link.Manager.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := rpc.ResponseError(response); err != nil {
		if response.Header.Get(rpc.RetryHeader) != "" {
			return rpc.Errorf(connect.CodeUnavailable, "%s", rpc.Message(err))
		}
		return err
	}
	return receive(response.Body)
}
