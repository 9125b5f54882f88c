package mapreduce

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/parcel"
	"github.com/bobbin-run/bobbin/internal/storage/relay"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// newInputs returns the way to a job's inputs. If they were uploaded, no path reaches the node.
func newInputs(ctx context.Context, self *amsdk.Container, spec job.Spec) (relay.Client, error) {
	if spec.Transfer.Inputs == "" {
		return newFiles(ctx, self), nil
	}
	store := blobs{ctx, self.Client}
	uploaded, err := parcel.Load(store, spec.Transfer.Inputs)
	if err != nil {
		return relay.Client{}, fmt.Errorf("read the uploaded input: %w", err)
	}
	return relay.NewClient(ctx, uploaded.FS(store), self.Client.Transport), nil
}

// checkSameDisk goes before all else, since on another disk whatever failed first would hide the cause.
func checkSameDisk(ctx context.Context, self *amsdk.Container, spec job.Spec) error {
	return spec.Transfer.CheckWitnesses(func(path string) (*os.File, error) { return self.Files.Open(ctx, path) })
}

// newOutput returns a job's output as the given master sees it, or with "" a worker.
func newOutput(ctx context.Context, self *amsdk.Container, spec job.Spec, owner string) storage.Output {
	if spec.Transfer.Output {
		return &parcel.Output{Store: blobs{ctx, self.Client}}
	}
	return newFiles(ctx, self).Output(spec.Target(owner))
}

// describeParcel tells the master where an attempt's files are, if they are to be downloaded.
func describeParcel(out storage.Output, t *mapreducev1.Task, result *mapreducev1.Result) {
	if out, ok := out.(*parcel.Output); ok {
		var err error
		if result.Parcel, err = out.Take(t.Destination); err != nil && result.Failure == nil {
			result.Failure = &mapreducev1.Failure{Message: err.Error()}
		}
	}
}

// commit publishes the winners' files.
func (w *work) commit(out storage.Output) error {
	download, ok := out.(*parcel.Output)
	if !ok {
		return out.Commit(w.winners())
	}
	for _, s := range w.stages {
		for _, result := range s.results {
			if err := download.Add(result.file, result.GetParcel()); err != nil {
				return err
			}
		}
	}
	download.Publish = func(digest string) { w.result = digest }
	return download.Commit(w.winners())
}

// blobs is the [parcel.Store] of a container's application.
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
