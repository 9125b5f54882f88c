package runcmd

import (
	"context"
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/amsdk/environment"
	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

func registerEnvironment(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "environment", "", "venv or conda `folder` that the tasks get, read-only and first on their PATH")
}

// An uploader stores files on the cluster that a command uses.
type uploader struct {
	*client.Client
	embedded *cluster.Embedded // if that is the cluster
}

// UploadFile leaves a file where it is if the cluster ends with this command.
func (u uploader) UploadFile(ctx context.Context, path, digest string) error {
	if u.embedded != nil {
		return u.embedded.Lend(path, digest)
	}
	return u.Client.UploadFile(ctx, path, digest)
}

func (inv *invocation) uploader(c *client.Client) uploader { return uploader{c, inv.embedded} }

// uploadEnvironment gives the job the environment that --environment names, or else the one that a Python job asks for.
func (f *jobFlags) uploadEnvironment(ctx context.Context, inv *invocation, c *client.Client) error {
	var packed *environment.Environment
	var err error
	switch {
	case f.environment != "" && f.Spec.Process == nil && !f.Spec.Stream.Native():
		return errors.New("--environment is for Python, native jobs and shell commands, and this job is wasm")
	case f.environment != "":
		packed, err = environment.Pack(ctx, f.environment, inv.Console.Note)
	case f.requirements != nil:
		packed, err = environment.ForJob(ctx, f.requirements, f.fromSource, inv.Console.Note)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	archive, err := packed.Upload(ctx, inv.uploader(c))
	f.Spec.Environment = &job.Environment{
		Name:     archive.GetName(),
		Digests:  archive.GetDigests(),
		Bin:      archive.GetBin(),
		Platform: packed.Platform,
	}
	return err
}

// requirementsOf returns the files that say what a job needs installed, or nil if its language has none.
func requirementsOf(b *bundle.Bundle) (fs.FS, error) {
	if b.Manifest.Process == nil || b.Manifest.Language != bundle.Python {
		return nil, nil
	}
	return b.Program()
}
