package viewcmd

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/history"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAppListCommand(inv *invocation) *cobra.Command {
	var (
		filter = &pb.ListApplicationsRequest{}
		states []string
		limit  int
	)
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the applications that you may see, newest first",
		Example: "  bobbin app list --state accepted,running --queue etl",
		Args:    command.Arity(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if limit < 1 {
				return command.Usagef("--limit is %d: give at least 1", limit)
			}
			for _, name := range states {
				state := pb.ApplicationState_value["APPLICATION_STATE_"+strings.ToUpper(name)]
				if state == 0 {
					return command.Usagef("--state %q is not one of new, submitted, accepted, running, finished, failed and killed", name)
				}
				filter.States = append(filter.States, pb.ApplicationState(state))
			}
			list := inv.listOnCluster
			if inv.Cluster == "" {
				list = inv.listLocal
			}
			reports, err := list(cmd.Context(), filter, limit)
			if err != nil {
				return err
			}
			if len(reports) > limit {
				reports = reports[:limit]
				defer inv.Console.Note("There are older ones: raise --limit to see them.")
			}
			return inv.printApplications(reports)
		},
	}
	cmd.Flags().StringSliceVar(&states, "state", nil, "only those in this `state`; may be repeated")
	cmd.Flags().StringVar(&filter.User, "user", "", "only those of this user")
	cmd.Flags().StringVar(&filter.Queue, "queue", "", "only those in this queue")
	cmd.Flags().IntVar(&limit, "limit", 1000, "the most to list")
	return cmd
}

// listOnCluster returns more than limit reports only if there are more.
func (inv *invocation) listOnCluster(
	ctx context.Context, filter *pb.ListApplicationsRequest, limit int,
) (reports []*pb.ApplicationReport, err error) {
	c, err := inv.Connect()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	for {
		filter.Limit = int32(min(limit-len(reports), 999) + 1)
		page, err := c.Service.ListApplications(ctx, filter)
		if err != nil {
			return nil, err
		}
		reports = append(reports, page.Reports...)
		if !page.More || len(page.Reports) == 0 || len(reports) > limit {
			return reports, nil
		}
		filter.Before = reports[len(reports)-1].Id
	}
}

// listLocal ignores the limit, since the history is short.
func (inv *invocation) listLocal(
	ctx context.Context, filter *pb.ListApplicationsRequest, _ int,
) (reports []*pb.ApplicationReport, err error) {
	h, err := history.Open()
	if err != nil {
		inv.Console.Note("%v", err)
		return nil, nil
	}
	all, err := h.IDs()
	for _, id := range all {
		if _, err := h.Get(id); errors.Is(err, fs.ErrNotExist) {
			continue // it is being written or removed
		}
		err := useLocal(ctx, id, func(_ context.Context, app application) error {
			r := app.report
			if (filter.States == nil || slices.Contains(filter.States, r.State)) &&
				(filter.User == "" || filter.User == r.User) && (filter.Queue == "" || inQueue(r.Queue, filter.Queue)) {
				reports = append(reports, r)
			}
			return nil
		})
		if err != nil {
			inv.Console.Note("Left out: %v", err)
		}
	}
	return reports, err
}

func briefJSON(reports []*pb.ApplicationReport) []any {
	documents := make([]any, len(reports))
	for i, r := range reports {
		fields := appstatus.JSON(r)
		for _, key := range []string{"containers", "containers_omitted", "counters", "stages", "attempts"} {
			delete(fields, key) // a cluster leaves them out of a list
		}
		documents[i] = fields
	}
	return documents
}

func (inv *invocation) printApplications(reports []*pb.ApplicationReport) error {
	return inv.Result(briefJSON(reports), func() error {
		t := render.NewTable(inv.Stdout, "ID", "NAME", "USER", "QUEUE", "STATE", "PROGRESS", "SUBMITTED", "TIME")
		for _, r := range reports {
			t.Row(r.Id, r.Name, r.User, r.Queue, appstatus.Standing(r), appstatus.Percent(r),
				r.Submitted, human.Elapsed(r.Submitted, r.Finished))
		}
		return t.Flush()
	})
}
