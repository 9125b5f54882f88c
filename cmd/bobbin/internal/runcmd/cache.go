package runcmd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/nodeagent"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newCacheCommand(inv *invocation) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cache",
		Short: "Show and free the results that incremental runs have kept",
		Long: `Show and free the results that "bobbin run --incremental" has kept for you: on the named
cluster, or else those of this machine's embedded runs.`,
		Example: "  bobbin cache list",
	}
	cmd.AddCommand(&cobra.Command{
		Use: "list", Short: "List your kept results, by job", Args: command.Arity(0, 0),
		Example: "  bobbin cache list --json", RunE: inv.onAnyCluster(inv.listCache),
	}, &cobra.Command{
		Use: "clear [JOB]", Short: "Remove your kept results: all, or those of one job", Args: command.Arity(0, 1),
		Example: "  bobbin cache clear wordcount", RunE: inv.onAnyCluster(inv.clearCache),
	})
	return cmd
}

// onAnyCluster is [command.Invocation.Connected], with an embedded cluster if none is named.
func (inv *invocation) onAnyCluster(run func(context.Context, *client.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		if inv.Cluster != "" {
			return inv.Connected(run)(cmd, args)
		}
		e, err := cluster.Start(cmd.Context(), 0, nodeagent.Options{}, cluster.ManagerOptions(slog.New(slog.DiscardHandler)), nil)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, e.Close()) }()
		c, err := command.Dial(e.ClientFile())
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), c, args)
	}
}

type cachedJob struct {
	Name     string    `json:"name"`
	Results  int64     `json:"results"`
	Size     int64     `json:"size_bytes"`
	LastUsed time.Time `json:"last_used"`
}

func cachedJobs(jobs []*pb.CachedJob) (rows []cachedJob, results int, size resource.Bytes) {
	rows = []cachedJob{}
	for _, job := range jobs {
		rows = append(rows, cachedJob{job.Name, job.Results, job.SizeBytes, job.LastUsed.AsTime()})
		results, size = results+int(job.Results), size+resource.Bytes(job.SizeBytes)
	}
	return rows, results, size
}

func (inv *invocation) listCache(ctx context.Context, c *client.Client, _ []string) error {
	listed, err := c.Service.ListCache(ctx, &pb.ListCacheRequest{})
	if err != nil {
		return err
	}
	rows, _, size := cachedJobs(listed.Jobs)
	return inv.Result(rows, func() error {
		defer inv.Console.Note("You keep %v of %v.", size, resource.Bytes(listed.QuotaBytes))
		t := render.NewTable(inv.Stdout, "JOB", "RESULTS", "SIZE", "LAST USED")
		for _, row := range rows {
			t.Row(row.Name, row.Results, resource.Bytes(row.Size), row.LastUsed.Local().Format(time.DateTime))
		}
		return t.Flush()
	})
}

func (inv *invocation) clearCache(ctx context.Context, c *client.Client, args []string) error {
	request := &pb.ClearCacheRequest{}
	if len(args) > 0 {
		request.Name = &args[0]
	}
	cleared, err := c.Service.ClearCache(ctx, request)
	if err != nil {
		return err
	}
	rows, results, size := cachedJobs(cleared.Removed)
	if results == 0 && len(args) > 0 {
		return fmt.Errorf("no result of a job called %.80q is kept; `bobbin cache list` shows those that are", args[0])
	}
	return inv.Done(rows, "Removed %s, of %v.", human.Count(results, "result"), size)
}
