package viewcmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newWhoamiCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:     "whoami",
		Short:   "Show your user, groups, queues and data grants",
		Example: "  bobbin whoami --cluster ana.yaml",
		Args:    command.Arity(0, 0),
		RunE:    inv.Connected(inv.whoami),
	}
}

func (inv *invocation) whoami(ctx context.Context, c *client.Client, _ []string) error {
	me, err := c.Service.Whoami(ctx, &pb.WhoamiRequest{})
	if err != nil {
		return err
	}
	user := me.GetUser()
	fields := render.Object(user)
	fields["user"], fields["queues"] = user.GetName(), render.Objects(me.Queues)
	fields["stored_bytes"], fields["storage_quota_bytes"] = me.StoredBytes, me.StorageQuotaBytes
	return inv.Result(fields, func() error {
		t := render.NewTable(inv.Stdout)
		t.Row("User:", user.GetName())
		t.Row("Role:", render.Role(user))
		t.Row("Groups:", user.GetGroups())
		t.Field("Unix account", user.GetAccount())
		t.Row("May read:", user.GetData().GetRead())
		t.Row("May write:", user.GetData().GetWrite())
		t.Row("Stored:", fmt.Sprint(resource.Bytes(me.StoredBytes), " of ", resource.Bytes(me.StorageQuotaBytes)))
		t.Row()
		t.Row("QUEUE", "RUNS", "MAY ALSO READ", "MAY ALSO WRITE")
		for _, q := range me.Queues {
			t.Row(q.Name, payloads(q), q.GetData().GetRead(), q.GetData().GetWrite())
		}
		return t.Flush()
	})
}

func payloads(q *pb.QueueAccess) string {
	switch {
	case q.WasmOnly:
		return "wasm"
	case q.HostNetwork:
		return "wasm, native with network"
	}
	return "wasm, native"
}
