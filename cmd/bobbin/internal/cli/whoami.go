package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newWhoamiCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:     "whoami",
		Short:   "Show your user, groups, queues and data grants",
		Example: "  bobbin whoami --cluster ana.yaml",
		Args:    arity(0, 0),
		RunE:    inv.connected(inv.whoami),
	}
}

func (inv *invocation) whoami(ctx context.Context, c *client.Client, _ []string) error {
	me, err := c.Service.Whoami(ctx, &pb.WhoamiRequest{})
	if err != nil {
		return err
	}
	user := me.GetUser()
	fields := object(user)
	fields["user"], fields["queues"] = user.GetName(), objects(me.Queues)
	fields["stored_bytes"], fields["storage_quota_bytes"] = me.StoredBytes, me.StorageQuotaBytes
	return inv.result(fields, func() error {
		t := newTable(inv.stdout)
		t.row("User:", user.GetName())
		t.row("Role:", role(user))
		t.row("Groups:", user.GetGroups())
		t.field("Unix account", user.GetAccount())
		t.row("May read:", user.GetData().GetRead())
		t.row("May write:", user.GetData().GetWrite())
		t.row("Stored:", fmt.Sprint(resource.Bytes(me.StoredBytes), " of ", resource.Bytes(me.StorageQuotaBytes)))
		t.row()
		t.row("QUEUE", "RUNS", "MAY ALSO READ", "MAY ALSO WRITE")
		for _, q := range me.Queues {
			t.row(q.Name, payloads(q), q.GetData().GetRead(), q.GetData().GetWrite())
		}
		return t.flush()
	})
}

func role(user *pb.User) string {
	switch {
	case user.GetRevoked():
		return "revoked"
	case user.GetAdmin():
		return "admin"
	}
	return "user"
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
