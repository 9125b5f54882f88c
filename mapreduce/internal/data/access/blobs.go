package access

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

// blobs is the [packfile.Store] of a container's application.
type blobs struct {
	ctx     context.Context
	gateway *http.Client
}

func (b blobs) Get(digest string, offset int64) (io.ReadCloser, error) {
	return rpc.Retry(b.ctx, func() (io.ReadCloser, error) { return rpc.GetFrom(b.ctx, b.gateway.Do, amsdk.BlobURL(digest), offset) })
}

func (b blobs) Put(blob *io.SectionReader) (string, error) {
	hash := sha256.New()
	if _, err := io.Copy(hash, blob); err != nil {
		return "", err
	}
	digest := hex.EncodeToString(hash.Sum(nil))
	answer, err := rpc.Retry(b.ctx, func() (io.ReadCloser, error) {
		request, err := http.NewRequestWithContext(b.ctx, http.MethodPut, amsdk.BlobURL(digest), io.NewSectionReader(blob, 0, blob.Size()))
		if err != nil {
			return nil, err
		}
		request.ContentLength = blob.Size()
		request.Header.Set("Expect", "100-continue") // so that a refusal does not look like a broken connection
		return rpc.Send(b.gateway.Do, request)
	})
	if err != nil {
		return "", fmt.Errorf("store it for download: %w", err)
	}
	return digest, answer.Close()
}
