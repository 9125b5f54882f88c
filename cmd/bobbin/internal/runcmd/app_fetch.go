package runcmd

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/internal/storage"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAppFetchCommand(inv *invocation) *cobra.Command {
	var keep, overwrite bool
	cmd := &cobra.Command{
		Use:   "fetch ID DIR",
		Short: "Download the output of a detached job",
		Long: `Wait for a job whose output is to be downloaded, and put that in the new folder DIR.
The cluster's copy is then removed.`,
		Example: "  bobbin app fetch application_1798185600000_0001 counts",
		Args:    command.Arity(2, 2),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			path, err := command.Absolute("DIR", args[1])
			if err != nil {
				return command.UsageError{Err: err}
			}
			sweepDownloads()
			to, err := newDestination(path, overwrite)
			if err != nil {
				return err
			}
			return inv.fetch(ctx, c, args[0], to, keep)
		}),
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "leave the cluster's copy until it expires")
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "replace DIR, once the download is whole")
	return cmd
}

func (inv *invocation) fetch(ctx context.Context, c *client.Client, id string, to storage.Target, keep bool) error {
	ctx, stop := command.OutliveTerminal(ctx)
	defer stop()
	report, err := appstatus.Watch(ctx, inv.Console, c, id, false)
	if err != nil {
		return err
	}
	if appstatus.Succeeded(report) {
		hasFolder := func(c *pb.ContainerStatus) bool { return c.GetOutput() != "" }
		if report.GetProgress().GetResult() == "" && !slices.ContainsFunc(report.GetContainers(), hasFolder) {
			return fmt.Errorf("%s left nothing to download: its output is where it was told to write", report.Id)
		}
		if err := inv.fetchResult(ctx, c, report, to, keep); err != nil {
			return err
		}
	} else if !keep {
		inv.release(ctx, c, &pb.ReleaseBlobsRequest{ApplicationId: report.Id})
	}
	return appstatus.Conclude(inv.Invocation, report)
}

// fetchResult downloads the output of an application that has succeeded, and removes the cluster's copy unless keep is set.
func (inv *invocation) fetchResult(
	ctx context.Context,
	c *client.Client,
	report *pb.ApplicationReport,
	to storage.Target,
	keep bool,
) error {
	undo, err := makeParents(to.Path)
	if err == nil {
		err = inv.download(ctx, c, report, to)
	}
	if err != nil {
		undo()
		return err
	}
	if !keep {
		inv.release(ctx, c, &pb.ReleaseBlobsRequest{ApplicationId: report.Id})
	}
	return nil
}
