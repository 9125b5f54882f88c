package runcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/appflags"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// submitFlags are the flags of every command that starts an application.
type submitFlags struct {
	appflags.Flags
	detach bool
	nodes  int
}

func (f *submitFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.Register(flags)
	flags.BoolVar(&f.detach, "detach", false, "print the application's id and return, leaving it to run")
	flags.IntVar(&f.nodes, "nodes", 0, "number of nodes in the embedded cluster (default 1)")
}

// check refuses flags that do not go together, and a bad client file. A command
// that has slow work to do before [invocation.submit] calls it first.
func (f *submitFlags) check(inv *invocation) error {
	if err := f.Check(); err != nil {
		return command.UsageError{Err: err}
	}
	switch {
	case f.detach && inv.Cluster == "":
		return command.Usagef("--detach needs a cluster that outlives this command: " +
			"name one with --cluster, or start one with `bobbin dev`")
	case f.nodes != 0 && inv.Cluster != "":
		return command.Usagef("--nodes sizes the embedded cluster, but the cluster %s is named", inv.Cluster)
	case inv.Cluster != "":
		_, err := inv.ClientFile()
		return err
	}
	return command.CheckNodeCount(cmp.Or(f.nodes, 1))
}

// work is what one command adds to the way that all applications are run.
type work struct {
	// prepare uploads what the application needs, and describes it.
	prepare func(context.Context, *client.Client) (*pb.Submission, error)
	// paths are the data that it uses. An embedded cluster gets an endpoint for each URL among them.
	paths []string
	// follow, if set, runs beside the application, to pass on its output. It must
	// return once the application has ended. If it fails, the application is killed.
	follow func(ctx context.Context, c *client.Client, id string) error
	// quiet leaves out the progress and the summary, but not why the application waits.
	quiet bool
	// settle, if set, runs once the application has ended or is detached. On a named cluster it also
	// runs, with nil, if the application was not submitted. There it may return [errAgain].
	settle func(context.Context, *client.Client, *pb.ApplicationReport) error
	// outcome, if set, replaces [appstatus.Verdict]. It may return an [command.ExitStatus].
	outcome func(context.Context, *client.Client, *pb.ApplicationReport) error
}

// submit runs an application on the named cluster, or else on an embedded one,
// and sees it to its end unless it is detached.
func (inv *invocation) submit(ctx context.Context, flags submitFlags, w work) error {
	if err := flags.check(inv); err != nil {
		return err
	}
	ctx, stop := command.OutliveTerminal(ctx)
	defer stop()
	if inv.Cluster == "" {
		return inv.submitEmbedded(ctx, flags, w)
	}
	c, err := inv.Connect()
	if err != nil {
		return err
	}
	defer c.Close()
	report, err := inv.carryOut(ctx, c, flags, w)
	if errors.Is(err, errAgain) {
		report, err = inv.carryOut(ctx, c, flags, w)
	}
	if err != nil {
		return err
	}
	if flags.detach {
		return inv.Result(appstatus.JSON(report), func() error {
			_, err := fmt.Fprintln(inv.Stdout, render.OneLine(report.Id))
			return err
		})
	}
	return inv.conclude(ctx, c, report, w)
}

func (inv *invocation) carryOut(ctx context.Context, c *client.Client, flags submitFlags, w work) (*pb.ApplicationReport, error) {
	report, err := inv.start(ctx, c, flags, w)
	if err == nil && !flags.detach {
		if report, err = inv.attend(ctx, c, report.Id, w); err != nil {
			return nil, err
		}
	}
	if w.settle != nil {
		err = cmp.Or(err, w.settle(ctx, c, report))
	}
	return report, err
}

// submitGrace is how long a submission that is on its way may still take after
// an interrupt. Abandoning it could start an application that nobody knows of.
const submitGrace = 3 * time.Second

func (inv *invocation) start(ctx context.Context, c *client.Client, flags submitFlags, w work) (*pb.ApplicationReport, error) {
	submission, err := w.prepare(ctx, c)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	if err := cmp.Or(flags.Apply(submission), inv.lendSecrets(ctx, c, submission)); err != nil {
		return nil, err
	}
	patient, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(submitGrace, func() { cancel(context.Cause(ctx)) }) })()
	report, err := c.Submit(patient, submission)
	if err == nil && !w.quiet && !flags.detach {
		inv.Console.Note("Submitted %s to %s.", report.Id, report.Queue)
	}
	return report, err
}

// attend returns an application's final report. When ctx ends it kills the
// application, and goes on waiting.
func (inv *invocation) attend(ctx context.Context, c *client.Client, id string, w work) (*pb.ApplicationReport, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	waiting, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)
	defer context.AfterFunc(ctx, func() { giveUp(inv.kill(waiting, c, id, context.Cause(ctx))) })()

	followed := make(chan error, 1)
	go func() {
		var err error
		if w.follow != nil {
			if err = w.follow(waiting, c, id); err != nil {
				abort(err)
			}
		}
		followed <- err
	}()
	report, err := appstatus.Watch(waiting, inv.Console, c, id, w.quiet)
	if err != nil {
		giveUp(err)
	}
	switch lost := <-followed; {
	case err != nil:
		return nil, fmt.Errorf("%s may still be running: %w", id, err)
	case lost != nil && appstatus.Succeeded(report):
		return nil, fmt.Errorf("%s succeeded, but its output is incomplete here: %w", id, lost)
	case lost != nil && appstatus.Standing(report) == "FAILED":
		inv.Console.Note("bobbin: the output is incomplete here: %v", lost)
	}
	return report, nil
}

const (
	// A supervisor often signals both a command and its process group. That is one interrupt.
	interruptEcho = 250 * time.Millisecond
	killPatience  = time.Minute
	// commitPatience is longer than a kill can be held up by a commit that came first.
	commitPatience = 12 * time.Minute
)

// kill kills an application, and returns when there is no point in waiting for it any longer.
func (inv *invocation) kill(ctx context.Context, c *client.Client, id string, cause error) error {
	reason := "its submitter was interrupted"
	if errors.Is(cause, command.ErrInterrupted) {
		inv.Console.Note("Interrupted: killing %s. Interrupt again to stop waiting.", id)
	} else {
		reason = "its submitter stopped: " + cause.Error()
	}
	answered := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeoutCause(ctx, killPatience, fmt.Errorf("the kill had no answer in %v", killPatience))
		defer cancel()
		answered <- c.Kill(ctx, id, reason)
	}()
	overdue := time.After(commitPatience)
	again := make(chan os.Signal, 1)
	signal.Notify(again, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(again)
	for began := time.Now(); ; {
		select {
		case <-again:
			if time.Since(began) > interruptEcho {
				return command.ErrInterrupted
			}
		case err := <-answered:
			if err != nil {
				return err
			}
		case <-overdue:
			return fmt.Errorf("it has not ended %v after the kill", commitPatience)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// conclude prints how an application ended, and returns the command's outcome.
func (inv *invocation) conclude(ctx context.Context, c *client.Client, report *pb.ApplicationReport, w work) error {
	if ctx.Err() != nil && appstatus.Succeeded(report) {
		inv.Console.Note("The interrupt came too late to stop %s.", report.Id)
	}
	if err := appstatus.Summarize(inv.Invocation, report, w.quiet); err != nil {
		return err
	}
	if w.outcome != nil && ctx.Err() == nil {
		return w.outcome(ctx, c, report)
	}
	return appstatus.Verdict(report)
}
