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

// Output returns where a worker creates the files of a job's output.
func Output(ctx context.Context, self *amsdk.Container, spec job.Spec) storage.Output {
	if spec.Transfer.Output {
		return Download(ctx, self)
	}
	return Transaction(ctx, self, spec.Target(), storage.Owner{})
}

// Download returns an output that the client will download.
func Download(ctx context.Context, self *amsdk.Container) *packfile.Output {
	return &packfile.Output{Store: blobs{ctx, self.Client}}
}

// Transaction returns the writing of an output that goes through a staging folder.
func Transaction(ctx context.Context, self *amsdk.Container, target storage.Target, owner storage.Owner) *storage.Transaction {
	return storage.NewTransaction(Files(ctx, self).Publisher(target.Path), target, owner)
}
