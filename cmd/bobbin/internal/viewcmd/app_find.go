package viewcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/history"
	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// An application is one that has been found: on the named cluster, on the
// embedded cluster of another command, or in the user's history.
type application struct {
	report *pb.ApplicationReport
	// cluster may be nil, but only if the application has ended.
	cluster *client.Client
	logs    interface {
		CopyLog(context.Context, io.Writer, client.Log) error
	}
}

type applicationFunc func(context.Context, application) error

// onApplication makes the body of a command whose argument, if it has one, is
// the id of an application or of one of its containers.
func (inv *invocation) onApplication(use applicationFunc) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		id := ""
		if len(args) > 0 {
			id = args[0]
			if container, err := ids.ParseContainer(id); err == nil && cmd.Name() == "logs" {
				id = container.Application.String()
			}
			if _, err := ids.ParseApplication(id); err != nil && !shortID().MatchString(id) {
				return command.UsageError{Err: err}
			}
		}
		if inv.Cluster == "" {
			return useLocal(cmd.Context(), id, use)
		}
		return inv.Connected(func(ctx context.Context, c *client.Client, _ []string) (err error) {
			if id == "" {
				id, err = latestOnCluster(ctx, c)
			} else if shortID().MatchString(id) {
				id, err = expandOnCluster(ctx, c, id)
			}
			if err != nil {
				return err
			}
			report, err := c.Report(ctx, id)
			if err != nil {
				return err
			}
			return use(ctx, application{report, c, c})
		})(cmd, args)
	}
}

func latestOnCluster(ctx context.Context, c *client.Client) (string, error) {
	me, err := c.Service.Whoami(ctx, &pb.WhoamiRequest{})
	if err != nil {
		return "", err
	}
	page, err := c.Service.ListApplications(ctx, &pb.ListApplicationsRequest{User: me.GetUser().GetName(), Limit: 1})
	if err != nil {
		return "", err
	}
	if len(page.Reports) == 0 {
		return "", errors.New("you have no application on this cluster: name one by its id")
	}
	return page.Reports[0].Id, nil
}

// useLocal calls use with a local run, which is the latest if id is empty.
func useLocal(ctx context.Context, id string, use applicationFunc) error {
	const advice = "for an application on a cluster, name the cluster with --cluster or BOBBIN_CLUSTER"
	h, err := history.Open()
	if err != nil {
		return fmt.Errorf("%w; %s", err, advice)
	}
	if id == "" {
		all, err := h.IDs()
		if len(all) == 0 {
			return errors.Join(err, errors.New("you have no recent local run; "+advice))
		}
		id = all[0]
	} else if shortID().MatchString(id) {
		all, err := h.IDs()
		if id, err = expandAmong(id, all, cmp.Or(err, fmt.Errorf("%s is not among your recent local runs; %s", id, advice))); err != nil {
			return err
		}
	}
	record, err := h.Get(id)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not among your recent local runs; %s", id, advice)
	}
	if err == nil && record.Cluster != "" {
		if err := useRunning(ctx, record, use); !errors.Is(err, cluster.ErrGone) {
			return err
		}
		record, err = h.Get(id) // its command may have ended it properly meanwhile
	}
	if err != nil {
		return err
	}
	if report := record.Report; !client.Ended(report) {
		report.State, report.FinalStatus = pb.ApplicationState_APPLICATION_STATE_KILLED, pb.FinalStatus_FINAL_STATUS_KILLED
		report.Finished, report.Allocated = report.Submitted, nil
		report.Diagnostics = "the command that ran its embedded cluster was killed, and its logs are lost"
	}
	return use(ctx, application{record.Report, nil, h})
}

// useRunning fails with [cluster.ErrGone] if the record's cluster has ended or does so.
func useRunning(ctx context.Context, record history.Record, use applicationFunc) error {
	leave, err := cluster.Visit(record.Cluster)
	if err != nil {
		return err
	}
	defer leave()
	c, err := command.Dial(record.Cluster)
	if err != nil {
		return cluster.ErrGone
	}
	defer c.Close()
	// An embedded cluster never comes back.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c.OnOutage = func(error) { cancel(cluster.ErrGone) }
	report, err := c.Report(ctx, record.Report.Id)
	if err != nil {
		return cluster.ErrGone
	}
	return use(ctx, application{report, c, c})
}

// inQueue reports whether path is the queue called name, with or without root, or lies below it.
func inQueue(path, name string) bool {
	return strings.HasPrefix(path+".", name+".") || strings.HasPrefix(path+".", "root."+name+".")
}
