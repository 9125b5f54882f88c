package opscmd

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAdminAuditCommand(inv *invocation) *cobra.Command {
	request := &pb.ReadAuditRequest{}
	var since, until, outcome string
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show the latest submissions, kills, refusals and admin actions",
		Long: `Show the latest submissions, kills, refusals and admin actions, of the whole cluster.
A time is a span back from now (90m), a day (2026-11-01), a local time ("2026-11-01 14:30")
or RFC 3339. For older entries, give the time of the first one shown as --until.`,
		Example: `  bobbin admin audit --limit 20
  bobbin admin audit --user ana --action kill --since 24h --outcome refused`,
		Args: command.Arity(0, 0),
	}
	flags := cmd.Flags()
	flags.Int32Var(&request.Limit, "limit", 100, "how many entries, at most 1000")
	flags.StringVar(&request.Caller, "user", "", "only the calls of the user with this `name`")
	flags.StringVar(&request.Action, "action", "", "only actions with this `text` in their name, in any case")
	flags.StringVar(&since, "since", "", "only entries from this `time` on")
	flags.StringVar(&until, "until", "", "only entries before this `time`, or up to the end of this day")
	flags.StringVar(&outcome, "outcome", "", "only what was \"done\", or \"refused\"")
	cmd.RunE = inv.Connected(func(ctx context.Context, c *client.Client, _ []string) (err error) {
		if request.Limit < 1 || request.Limit > 1000 {
			return command.Usagef("--limit is %d: give 1 to 1000", request.Limit)
		}
		switch outcome {
		case "":
		case "done", "refused":
			request.Refused = new(outcome == "refused")
		default:
			return command.Usagef("--outcome is %q: give done or refused", outcome)
		}
		if request.Since, err = parseBound("--since", since, time.Now()); err != nil {
			return err
		}
		if request.Until, err = parseBound("--until", until, time.Now()); err != nil {
			return err
		}
		response, err := c.Admin.ReadAudit(ctx, request)
		if err != nil {
			return err
		}
		return inv.Result(render.Objects(response.Entries), func() error {
			t := render.NewTable(inv.Stdout, "TIME", "CALLER", "FROM", "ACTION", "DETAIL")
			for _, e := range response.Entries {
				detail := e.Detail
				if e.Refusal != "" {
					detail += " REFUSED: " + e.Refusal
				}
				t.Row(e.Time, e.Caller, e.Remote, e.Action, detail)
			}
			return t.Flush()
		})
	})
	return cmd
}

// parseBound reads the value of --since or --until, in now's time zone. It returns nil for none.
func parseBound(flag, text string, now time.Time) (*timestamppb.Timestamp, error) {
	if text == "" {
		return nil, nil
	}
	if span, err := time.ParseDuration(text); err == nil {
		return timestamppb.New(now.Add(-span.Abs())), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		t, err := time.ParseInLocation(layout, text, now.Location())
		if err != nil {
			continue
		}
		if layout == time.DateOnly && flag == "--until" { // the last day counts, as in `admin usage`
			t = t.AddDate(0, 0, 1)
		}
		return timestamppb.New(t), nil
	}
	return nil, command.Usagef(`%s is %q: give a span like 48h, a day like 2026-11-01, or a time like "2026-11-01 14:30"`,
		flag, text)
}
