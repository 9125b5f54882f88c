package runcmd

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/history"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func (inv *invocation) submitEmbedded(ctx context.Context, flags submitFlags, w work) error {
	endpoints, err := ownersEndpoints(ctx, w.paths)
	if err != nil {
		return err
	}
	e, err := inv.StartEmbedded(ctx, cmp.Or(flags.nodes, 1), slog.LevelError, endpoints)
	if err != nil {
		return err
	}
	// The application's outcome stands, whatever becomes of its cluster afterwards.
	defer func() {
		if err := e.Close(); err != nil {
			inv.Console.Note("The embedded cluster did not end cleanly: %v", err)
		}
	}()
	inv.embedded = e
	c, err := command.Dial(e.ClientFile())
	if err != nil {
		return err
	}
	defer c.Close()

	ctx, abort := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer abort(nil)
	watcher.Go(func() { abort(e.AwaitStall(ctx, c)) })

	if err := loginAsOwner(ctx, c, endpoints); err != nil {
		return err
	}

	report, err := inv.start(ctx, c, flags, w)
	if err != nil {
		return err
	}
	_ = remember(e, report) // if this fails, so will the next, which says so
	if report, err = inv.attend(ctx, c, report.Id, w); err != nil {
		return err
	}
	if err := remember(e, report); err != nil && !errors.Is(err, history.ErrNoHome) {
		inv.Console.Note("The report and logs were not kept for `bobbin app`: %v", err)
	}
	if w.settle != nil {
		if err := w.settle(ctx, c, report); err != nil {
			return err
		}
	}
	return inv.conclude(ctx, c, report, w)
}

// remember records an application: where to find it while it runs, and its logs once it has ended.
func remember(e *cluster.Embedded, report *pb.ApplicationReport) error {
	h, err := history.Open()
	if err != nil {
		return err
	}
	if !client.Ended(report) {
		return h.Put(history.Record{Report: report, Cluster: e.ClientFile()})
	}
	return cmp.Or(
		h.KeepLogs(report, func(c *pb.ContainerStatus, stream string) string { return e.LogFile(c.Node, report.Id, c.Id, stream) }),
		h.Put(history.Record{Report: report}),
	)
}
