package runcmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// transferFlags say on which machine a job's paths are. By default they are on this
// one, and are copied to the cluster and back if its nodes cannot use them in place.
type transferFlags struct{ upload, download, remote bool }

func (f *transferFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.upload, "upload", false,
		"send the inputs to the cluster and fetch the output (default: if the nodes cannot use them in place)")
	flags.BoolVar(&f.download, "download", false, "fetch the output, wherever the inputs are")
	flags.BoolVar(&f.remote, "remote-paths", false, "the paths are the nodes' own, but for those that --upload or --download moves")
}

// here returns spec with only the paths that must be found on this machine.
func (f transferFlags) here(spec job.Spec) job.Spec {
	if f.remote && !f.upload {
		spec.Inputs = nil
	}
	if f.remote && !f.download {
		spec.Output = ""
	}
	return spec
}

// choose says whether to upload the inputs, which are local paths, and whether to download
// the output. If granted is nil, the flags alone decide.
func (f transferFlags) choose(inputs []mapreduce.Input, output string, granted func(path string, write bool) bool) (up, down bool) {
	if f.upload || f.remote || granted == nil {
		return f.upload, f.download || f.upload && !f.remote
	}
	up = slices.ContainsFunc(inputs, func(s mapreduce.Input) bool { return !granted(s.Path, false) })
	// Without an input in place, nothing would show that the nodes write to this machine's disk.
	return up, f.download || up || len(inputs) == 0 || !granted(storage.Dir(output), true)
}

// A transfer moves one job's files to a cluster and back.
type transfer struct {
	inv   *invocation
	flags transferFlags
	queue string
	spec  job.Spec
	sent  []string       // digests
	to    storage.Target // if the output travels
}

// submission sends what has to travel, and returns the application that runs spec.
func (t *transfer) submission(ctx context.Context, c *client.Client, spec job.Spec) (_ *pb.Submission, err error) {
	t.spec, t.sent = spec, nil
	if t.inv.Cluster != "" {
		if err := t.prepare(ctx, c); err != nil {
			return nil, err
		}
	}
	submission, err := t.spec.Submission()
	if err != nil {
		return nil, err
	}
	submission.Blobs, submission.TemporaryBlobs = append(submission.Blobs, t.sent...), t.sent
	return submission, nil
}

func (t *transfer) prepare(ctx context.Context, c *client.Client) (err error) {
	inputs := slices.DeleteFunc(t.spec.Selected(), func(s mapreduce.Input) bool { return storage.IsURL(s.Path) })
	var granted func(path string, write bool) bool
	if !t.inv.clusterIsHere() {
		me, err := c.Service.Whoami(ctx, &pb.WhoamiRequest{})
		if err != nil {
			return err
		}
		granted = dataGrants(me, t.queue)
	}
	up, down := t.flags.choose(inputs, t.spec.Output, granted)
	t.spec.Transfer.Output = down && !storage.IsURL(t.spec.Output) && !t.spec.Explain
	if t.spec.Transfer.Output {
		if t.to, err = newDestination(t.spec.Output, t.spec.Overwrite); err != nil {
			return err
		}
	}
	switch {
	case len(inputs) == 0:
	case up:
		t.spec.Transfer.Inputs, err = t.upload(ctx, c, inputs)
	case !t.flags.remote:
		t.spec.Transfer.Expected = expectedFiles(inputs)
	}
	return err
}

// clusterIsHere reports whether the cluster is reached over loopback. A path
// that such a cluster refuses is a mistake to report, not a reason to upload.
func (inv *invocation) clusterIsHere() bool {
	config, err := inv.ClientFile()
	return err == nil && !slices.ContainsFunc(config.Addresses, func(address string) bool {
		u, err := url.Parse(address)
		return err != nil || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
	})
}

// dataGrants returns a test for the paths that the user may use in a queue.
// If no queue is named, a path must be granted in every queue that the job may be placed in.
func dataGrants(me *pb.WhoamiResponse, queue string) func(path string, write bool) bool {
	queues := slices.DeleteFunc(slices.Clone(me.Queues), func(q *pb.QueueAccess) bool {
		return queue != "" && !strings.HasSuffix("."+q.Name, "."+queue)
	})
	return func(path string, write bool) bool {
		covers := func(data *pb.DataAccess) bool {
			within := func(root string) bool { return protocol.Within(path, root) }
			return slices.ContainsFunc(data.GetWrite(), within) || !write && slices.ContainsFunc(data.GetRead(), within)
		}
		refuses := func(q *pb.QueueAccess) bool { return !covers(q.GetData()) }
		inEveryQueue := len(queues) > 0 && !slices.ContainsFunc(queues, refuses)
		return covers(me.GetUser().GetData()) || inEveryQueue
	}
}

// expectedFiles samples the inputs evenly, as far as this process may read them.
func expectedFiles(inputs []mapreduce.Input) (all []job.ExpectedFile) {
	const sampleSize = 256
	files := filesHere(inputs)
	n := min(len(files), sampleSize)
	for i := range n {
		path := files[i*len(files)/n].Path
		if version := storage.VersionOrZero(os.Open(path)); version != (storage.Version{}) {
			all = append(all, job.ExpectedFile{Path: path, Version: version})
		}
	}
	return all
}

// errAgain asks for a job to be submitted once more.
var errAgain = errors.New("submit again")

// settle finishes the transfer: it downloads the output and releases the blobs. See [work].
func (t *transfer) settle(ctx context.Context, c *client.Client, report *pb.ApplicationReport) error {
	moved := t.spec.Transfer
	switch {
	case report == nil:
		t.inv.release(ctx, c, &pb.ReleaseBlobsRequest{Digests: t.sent})
	case !client.Ended(report):
		if moved.Output {
			t.inv.Console.Note("Get the output with: bobbin app fetch %s %s", report.Id, t.spec.Output)
		}
	case appstatus.Succeeded(report) && moved.Output:
		err := t.inv.download(ctx, c, report, t.to)
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("%s succeeded, but: %w\nTry again with: bobbin app fetch %s DIR", report.Id, err, report.Id)
		}
		t.inv.release(ctx, c, &pb.ReleaseBlobsRequest{ApplicationId: report.Id})
		return err
	case moved.Expected != nil && strings.Contains(report.Diagnostics, job.OtherDisk) && ctx.Err() == nil:
		t.inv.Console.Note("The cluster's nodes do not see this machine's files. Sending them, as --upload would at once.")
		t.flags.upload = true
		return errAgain
	case moved.Output || moved.Inputs != "":
		t.inv.release(ctx, c, &pb.ReleaseBlobsRequest{ApplicationId: report.Id})
	case appstatus.Succeeded(report) && !t.flags.remote && !storage.IsURL(t.spec.Output) && !t.spec.Explain:
		if _, err := os.Lstat(t.spec.Output); errors.Is(err, os.ErrNotExist) {
			t.inv.Console.Note("The output is on the nodes' disk, and not here. Add --download to have it here.")
		}
	}
	return nil
}
