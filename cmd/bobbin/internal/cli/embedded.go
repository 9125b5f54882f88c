package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/history"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm"
	"github.com/bobbin-run/bobbin/sandbox"
)

// logger writes a daemon's log to standard error, from the level that BOBBIN_LOG
// names or else from the given one, in the form that BOBBIN_LOG_FORMAT names.
func (inv *invocation) logger(level slog.Level) (*slog.Logger, error) {
	if name := os.Getenv("BOBBIN_LOG"); name != "" && level.UnmarshalText([]byte(name)) != nil {
		return nil, usagef("BOBBIN_LOG is %q: give debug, info, warn or error", name)
	}
	switch options, format := (&slog.HandlerOptions{Level: level}), os.Getenv("BOBBIN_LOG_FORMAT"); format {
	case "", "text":
		return slog.New(slog.NewTextHandler(inv.console, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(inv.console, options)), nil
	default:
		return nil, usagef("BOBBIN_LOG_FORMAT is %q: give text or json", format)
	}
}

// startEmbedded starts a cluster in this process, and says what isolation it got.
func (inv *invocation) startEmbedded(ctx context.Context, nodes int, level slog.Level, endpoints rm.Endpoints) (*cluster.Embedded, error) {
	log, err := inv.logger(level)
	if err != nil {
		return nil, err
	}
	e, err := cluster.Start(ctx, nodes, cluster.NodeOptions(log), endpoints)
	if err != nil {
		return nil, err
	}
	meaning := ""
	if e.Isolation() == sandbox.Monitor {
		meaning = " (memory is polled, CPU is not capped; see `bobbin doctor`)"
	}
	inv.console.note("Embedded cluster: %s, isolation %s%s.", count(nodes, "node"), e.Isolation(), meaning)
	return e, nil
}

func (inv *invocation) submitEmbedded(ctx context.Context, flags submitFlags, w work) error {
	endpoints, err := ownersEndpoints(w.paths)
	if err != nil {
		return err
	}
	e, err := inv.startEmbedded(ctx, cmp.Or(flags.nodes, 1), slog.LevelError, endpoints)
	if err != nil {
		return err
	}
	// The application's outcome stands, whatever becomes of its cluster afterwards.
	defer func() {
		if err := e.Close(); err != nil {
			inv.console.note("The embedded cluster did not end cleanly: %v", err)
		}
	}()
	c, err := dial(e.ClientFile())
	if err != nil {
		return err
	}
	defer c.Close()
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
		inv.console.note("The report and logs were not kept for `bobbin app`: %v", err)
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

func dial(clientFile string) (*client.Client, error) {
	config, err := client.Load(clientFile)
	if err != nil {
		return nil, err
	}
	return client.New(config)
}
