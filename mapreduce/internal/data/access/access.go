// Package access is the way from a job's containers to its data: paths through the
// node, S3 and HDFS through the node's relay, and uploads through the blob store.
package access

import (
	"context"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/packfile"
	"github.com/bobbin-run/bobbin/internal/storage/relay"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

// Inputs returns the way to a job's inputs. If they were uploaded, no path reaches the node.
func Inputs(ctx context.Context, self *amsdk.Container, spec job.Spec) (relay.Client, error) {
	if spec.Transfer.Inputs == "" {
		return Files(ctx, self), nil
	}
	store := blobs{ctx, self.Client}
	uploaded, err := packfile.Load(store, spec.Transfer.Inputs)
	if err != nil {
		return relay.Client{}, fmt.Errorf("read the uploaded input: %w", err)
	}
	return relay.NewClient(ctx, uploaded.FS(store), self.Client.Transport), nil
}

// Output returns a job's output as the given master sees it, or with "" a worker.
func Output(ctx context.Context, self *amsdk.Container, spec job.Spec, owner string) storage.Output {
	if spec.Transfer.Output {
		return &packfile.Output{Store: blobs{ctx, self.Client}}
	}
	return Files(ctx, self).Output(spec.Target(owner))
}
