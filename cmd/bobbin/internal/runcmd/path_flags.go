package runcmd

import (
	"archive/zip"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/internal/storage"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// pathFlags give the programs of exec and submit a way to the user's files.
type pathFlags struct {
	read, write []string
	output      string
	overwrite   bool
}

func (f *pathFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.read, "read", nil, "granted `path` on the nodes that native programs see, read-only; may be repeated")
	flags.StringArrayVar(&f.write, "write", nil, "granted `path` on the nodes that native programs may change; may be repeated")
	flags.StringVar(&f.output, "output", "", "`folder` to create here, from what the programs leave in $BOBBIN_OUTPUT")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace an earlier output, once this one is whole")
}

// complete makes the paths absolute, or returns a usage error.
func (f *pathFlags) complete() (err error) {
	for flag, paths := range map[string][]string{"--read": f.read, "--write": f.write} {
		for i := 0; err == nil && i < len(paths); i++ {
			paths[i], err = command.Absolute(flag, paths[i])
		}
	}
	if err == nil && f.output != "" {
		f.output, err = command.Absolute("--output", f.output)
	}
	if err != nil {
		return command.UsageError{Err: err}
	}
	return nil
}

// submitWithOutput is [invocation.submit], and then fetches the output if one is asked for.
func (inv *invocation) submitWithOutput(ctx context.Context, flags submitFlags, paths pathFlags, w work) error {
	if paths.output == "" {
		return inv.submit(ctx, flags, w)
	}
	sweepDownloads()
	if err := checkOutput(paths.output, paths.overwrite, true); err != nil {
		return err
	}
	to, err := newDestination(paths.output, paths.overwrite)
	if err != nil {
		return err
	}
	w.settle = func(ctx context.Context, c *client.Client, report *pb.ApplicationReport) error {
		switch {
		case report == nil:
		case !client.Ended(report):
			inv.Console.Note("Get the output with: bobbin app fetch %s %s", report.Id, to.Path)
		case appstatus.Succeeded(report):
			return inv.fetchResult(ctx, c, report, to, false)
		}
		return nil
	}
	return inv.submit(ctx, flags, w)
}

// downloadFolders puts what an application's containers left in their output folders at the destination.
func (inv *invocation) downloadFolders(ctx context.Context, c *client.Client, id string, to storage.Target) error {
	temp, err := os.CreateTemp("", "bobbin-result-")
	if err != nil {
		return err
	}
	defer temp.Close()
	if err := cmp.Or(os.Remove(temp.Name()), c.FetchResult(ctx, id, temp)); err != nil {
		return err
	}
	size, _ := temp.Seek(0, io.SeekCurrent) // If that fails, so does reading it.
	archive, err := zip.NewReader(temp, size)
	if err != nil {
		return err
	}
	return inv.commitDownload(to, func(output storage.Output) (parts []storage.Part, _ error) {
		for _, f := range archive.File {
			part := storage.Part{Attempt: "download", Name: f.Name, Size: int64(f.UncompressedSize64)}
			if err := unzip(f, output, part); err != nil {
				return nil, fmt.Errorf("%s: %w", f.Name, err)
			}
			parts = append(parts, part)
		}
		return parts, nil
	})
}

func unzip(f *zip.File, output storage.Output, part storage.Part) error {
	from, err := f.Open()
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := output.Create(part.Attempt, part.Name)
	if err != nil {
		return err
	}
	if _, err = io.Copy(to, from); err == nil {
		err = to.Sync()
	}
	return cmp.Or(err, to.Close())
}
