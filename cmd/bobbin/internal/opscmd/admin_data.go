package opscmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAdminDataCommand(inv *invocation) *cobra.Command {
	const example = "  bobbin admin data grant --user ana --read /data/books --write /data/ana"
	return command.Group("data", "Say which paths the jobs of a user or a queue may use", example,
		newDataCommand(inv, "grant", "Let jobs read or write a file, or all below a folder", example,
			func(paths []string) *pb.ListEdit { return &pb.ListEdit{Add: paths} }),
		newDataCommand(inv, "revoke", "Take a grant back", "  bobbin admin data revoke --queue etl --write /data/warehouse",
			func(paths []string) *pb.ListEdit { return &pb.ListEdit{Remove: paths} }),
		newDataCommand(inv, "list", "Show the grants of a user or a queue", "  bobbin admin data list --user ana", nil),
	)
}

// newDataCommand makes a command that applies edit, if there is one, and prints the grants.
func newDataCommand(inv *invocation, verb, short, example string, edit func(paths []string) *pb.ListEdit) *cobra.Command {
	var user, queue string
	var read, write []string
	cmd := &cobra.Command{Use: verb + " --user NAME | --queue QUEUE", Short: short, Example: example, Args: command.Arity(0, 0)}
	cmd.Flags().StringVar(&user, "user", "", "the user whose jobs it concerns")
	cmd.Flags().StringVar(&queue, "queue", "", "the queue whose jobs it concerns")
	if edit != nil {
		cmd.Flags().StringArrayVar(&read, "read", nil, "`path` to read; may be repeated")
		cmd.Flags().StringArrayVar(&write, "write", nil, "`path` to read and write; may be repeated")
	}
	cmd.RunE = inv.Connected(func(ctx context.Context, c *client.Client, _ []string) (err error) {
		request := &pb.EditDataAccessRequest{Subject: &pb.EditDataAccessRequest_User{User: user}}
		switch {
		case (user == "") == (queue == ""):
			return command.Usagef("name either a --user or a --queue")
		case edit != nil && len(read)+len(write) == 0:
			return command.Usagef("name a path with --read or --write")
		case queue != "":
			request.Subject = &pb.EditDataAccessRequest_Queue{Queue: queue}
		}
		for flag, paths := range map[string][]string{"--read": read, "--write": write} {
			for i := range paths {
				if paths[i], err = command.Absolute(flag, paths[i]); err != nil {
					return command.UsageError{Err: err}
				}
			}
		}
		if edit != nil {
			request.Read, request.Write = edit(read), edit(write)
		}
		response, err := c.Admin.EditDataAccess(ctx, request)
		if err != nil {
			return err
		}
		return inv.printDataAccess(response.GetData())
	})
	return cmd
}

func (inv *invocation) printDataAccess(data *pb.DataAccess) error {
	return inv.Result(render.Object(data), func() error {
		t := render.NewTable(inv.Stdout, "ACCESS", "PATH")
		for _, path := range data.GetRead() {
			t.Row("read", path)
		}
		for _, path := range data.GetWrite() {
			t.Row("write", path)
		}
		return t.Flush()
	})
}
