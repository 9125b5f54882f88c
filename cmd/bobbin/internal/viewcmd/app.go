package viewcmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAppCommand(inv *invocation, fetch *cobra.Command) *cobra.Command {
	const exampleID = "application_1798185600000_0001"
	cmd := command.Group("app", "List, follow and stop applications", "  bobbin app list\n  bobbin app logs "+exampleID,
		newAppListCommand(inv),
		&cobra.Command{
			Use: "status [ID]", Short: "Show an application's report",
			Example: "  bobbin app status " + exampleID + " --json", Args: command.Arity(0, 1),
			RunE: inv.onApplication(func(_ context.Context, app application) error { return inv.printReport(app.report) }),
		},
		newAppLogsCommand(inv),
		newAppTasksCommand(inv),
		newAppWaitCommand(inv),
		fetch,
		&cobra.Command{
			Use: "why [ID]", Short: "Say what holds an application back",
			Example: "  bobbin app why " + exampleID, Args: command.Arity(0, 1),
			RunE: inv.onApplication(inv.why),
		},
		newAppKillCommand(inv),
		newAppMoveCommand(inv),
		newAppScaleCommand(inv), newAppCallCommand(inv),
		newAppPortsCommand(inv),
	)
	cmd.Long = `List, follow and stop applications: those of the named cluster, or else your recent
runs on embedded clusters. Where ID may be left out, it is your latest application.
An ID may be cut to its number, like 7, or to any end that only one has, like 600000_0007.`
	return cmd
}

func (inv *invocation) printReport(report *pb.ApplicationReport) error {
	return inv.Result(appstatus.JSON(report), func() error { return appstatus.Print(inv.Stdout, report) })
}

func newAppWaitCommand(inv *invocation) *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait [ID]",
		Short: "Wait for an application to end, and fail unless it succeeded",
		Long: `Wait for an application to end, and fail unless it succeeded.
Ctrl-C stops the waiting, and leaves the application running.`,
		Example: `  bobbin app wait "$(bobbin run wordcount --input books --output counts --detach)"`,
		Args:    command.Arity(0, 1),
		RunE: inv.onApplication(func(ctx context.Context, app application) (err error) {
			if timeout > 0 {
				var cancel context.CancelFunc
				late := fmt.Errorf("%s has not ended after %v, and runs on", app.report.Id, timeout)
				ctx, cancel = context.WithTimeoutCause(ctx, timeout, late)
				defer cancel()
			}
			if !client.Ended(app.report) {
				if app.report, err = appstatus.Watch(ctx, inv.Console, app.cluster, app.report.Id, false); err != nil {
					return err
				}
			}
			return appstatus.Conclude(inv.Invocation, app.report)
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long (default: never)")
	return cmd
}

func (inv *invocation) why(ctx context.Context, app application) (err error) {
	reasons := []string{}
	text := fmt.Sprintf("Nothing holds %s back: it is %s.", app.report.Id, appstatus.Standing(app.report))
	if client.Ended(app.report) {
		text = fmt.Sprintf("%s has ended: %s.\n%s", app.report.Id, appstatus.Standing(app.report), app.report.Diagnostics)
		text = strings.TrimSpace(text)
	} else {
		found, err := app.cluster.Explain(ctx, app.report.Id)
		if err != nil {
			return err
		}
		if len(found) > 0 {
			reasons, text = found, strings.Join(found, "\n")
		}
	}
	return inv.Result(map[string]any{"id": app.report.Id, "state": render.EnumName(app.report.State), "reasons": reasons}, func() error {
		_, err := fmt.Fprintln(inv.Stdout, render.Safe(text))
		return err
	})
}

func newAppKillCommand(inv *invocation) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:     "kill ID",
		Short:   "Kill an application, and wait until its containers are gone",
		Example: `  bobbin app kill application_1798185600000_0001 --reason "wrong input"`,
		Args:    command.Arity(1, 1),
		RunE: inv.onApplication(func(ctx context.Context, app application) error {
			id := app.report.Id
			if client.Ended(app.report) {
				return inv.Done(appstatus.JSON(app.report), "%s had already ended: %s.", id, appstatus.Standing(app.report))
			}
			if err := app.cluster.Kill(ctx, id, strings.ToValidUTF8(reason, "?")); err != nil {
				return err
			}
			report, err := app.cluster.Wait(ctx, id)
			if err != nil {
				return fmt.Errorf("%s is being killed: %w", id, err)
			}
			return inv.Done(appstatus.JSON(report), "%s has ended: %s.", id, appstatus.Standing(report))
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "why, for the report and the audit log")
	return cmd
}

func newAppMoveCommand(inv *invocation) *cobra.Command {
	request := &pb.UpdateApplicationRequest{}
	cmd := &cobra.Command{
		Use:     "move ID [--queue QUEUE] [--priority N]",
		Short:   "Change a running application's queue or priority",
		Example: "  bobbin app move application_1798185600000_0001 --queue etl --priority 5",
		Args:    command.Arity(1, 1),
	}
	queue, priority := cmd.Flags().String("queue", "", "the new queue"), cmd.Flags().Int32("priority", 0, "the new priority")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("queue") {
			request.Queue = queue
		}
		if cmd.Flags().Changed("priority") {
			request.Priority = priority
		}
		if request.Queue == nil && request.Priority == nil {
			return command.UsageError{Err: errors.New("give a new --queue or --priority")}
		}
		return nil
	}
	cmd.RunE = inv.onApplication(func(ctx context.Context, app application) error {
		request.ApplicationId = app.report.Id
		if client.Ended(app.report) {
			return fmt.Errorf("%s cannot be moved: it has ended", app.report.Id)
		}
		response, err := app.cluster.Service.UpdateApplication(ctx, request)
		if err != nil {
			return err
		}
		report := response.GetReport()
		return inv.Done(appstatus.JSON(report), "%s is in %s, with priority %d.", report.Id, report.Queue, report.Priority)
	})
	return cmd
}
