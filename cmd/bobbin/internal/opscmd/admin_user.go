package opscmd

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newAdminUserCommand(inv *invocation) *cobra.Command {
	return command.Group("user", "Add, change, revoke and remove users", "  bobbin admin user add ana > ana.yaml",
		newUserAddCommand(inv),
		&cobra.Command{
			Use: "list", Short: "List the users", Example: "  bobbin admin user list", Args: command.Arity(0, 0),
			RunE: inv.Connected(inv.listUsers),
		},
		newUserUpdateCommand(inv),
		&cobra.Command{
			Use: "revoke NAME", Short: "Withdraw all of a user's tokens and kill their applications",
			Example: "  bobbin admin user revoke ana", Args: command.Arity(1, 1),
			RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
				if _, err := c.Admin.RevokeUser(ctx, &pb.RevokeUserRequest{Name: args[0]}); err != nil {
					return err
				}
				return inv.Done(map[string]any{"name": args[0], "revoked": true},
					"Revoked %s. `bobbin admin user rotate` lets them back in.", args[0])
			}),
		},
		newUserRotateCommand(inv),
		newUserRemoveCommand(inv),
		newUserInviteCommand(inv),
	)
}

const (
	lifetimeUsage = "how long the token lasts, like 12h or 90d (default: until it is revoked)"
	subjectUsage  = "the OIDC provider's `id` of the person who logs in as this user"
)

func newUserRotateCommand(inv *invocation) *cobra.Command {
	request := &pb.RotateUserRequest{}
	cmd := &cobra.Command{
		Use: "rotate NAME", Short: "Replace all of a user's tokens with one, and print their new client file",
		Example: "  bobbin admin user rotate ana > ana.yaml", Args: command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			request.Name = args[0]
			return inv.printClientFile(func() (string, error) {
				response, err := c.Admin.RotateUser(ctx, request)
				return response.GetToken(), err
			})
		}),
	}
	cmd.Flags().Var(lifetimeFlag{&request.Lifetime}, "lifetime", lifetimeUsage)
	return cmd
}

func newUserRemoveCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Revoke a user, and delete all that is theirs",
		Long: `Revoke a user, wait for their applications to end, and delete their grants, bundles, secrets and
storage credentials. This cannot be undone. A later user of the same name starts with nothing.

Someone whom the OIDC provider still admits can log in again, as a new user. To keep them out, revoke them instead.`,
		Example: "  bobbin admin user remove ana",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			if _, err := c.Admin.RemoveUser(ctx, &pb.RemoveUserRequest{Name: args[0]}); err != nil {
				return err
			}
			return inv.Done(render.Document{"name": args[0], "removed": true}, "Removed %s.", args[0])
		}),
	}
}

const accountUsage = "Unix `account` that the user's jobs read and write files as: " +
	"a name, UID or UID:GID (default: an unprivileged id of the user's own)"

func newUserAddCommand(inv *invocation) *cobra.Command {
	request := &pb.AddUserRequest{}
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Add a user, and print their client file",
		Long: `Add a user, and print their client file. This is the only time that their
credential is seen: the cluster keeps just its hash.`,
		Example: "  bobbin admin user add ana --group research > ana.yaml",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			request.Name = args[0]
			if request.Subject != "" {
				if _, err := c.Admin.AddUser(ctx, request); err != nil {
					return err
				}
				return inv.Done(render.Document{"name": request.Name, "subject": request.Subject},
					"Added %s, who gets a client file with `bobbin login`.", request.Name)
			}
			return inv.printClientFile(func() (string, error) {
				response, err := c.Admin.AddUser(ctx, request)
				return response.GetToken(), err
			})
		}),
	}
	cmd.Flags().StringSliceVar(&request.Groups, "group", nil, "`group` of the user; may be repeated")
	cmd.Flags().BoolVar(&request.Admin, "admin", false, "let the user administer the cluster")
	cmd.Flags().StringVar(&request.Account, "account", "", accountUsage)
	cmd.Flags().Var(lifetimeFlag{&request.Lifetime}, "lifetime", lifetimeUsage)
	cmd.Flags().StringVar(&request.Subject, "subject", "", subjectUsage+"; no client file is printed")
	cmd.MarkFlagsMutuallyExclusive("lifetime", "subject")
	return cmd
}

// printClientFile prints the caller's client file with the token that issue returns.
func (inv *invocation) printClientFile(issue func() (string, error)) error {
	file, err := inv.ClientFile()
	if err != nil {
		return err
	}
	if file.Token, err = issue(); err != nil {
		return err
	}
	text, err := file.Marshal()
	if err != nil {
		return err
	}
	return inv.printSecret(map[string]any{"addresses": file.Addresses, "ca": file.CA, "token": file.Token}, text)
}

// printSecret prints a result that holds a credential. If standard output is a
// file that the shell has just made, it first closes that to other users.
func (inv *invocation) printSecret(fields any, text []byte) error {
	if f, ok := inv.Stdout.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
			if err := f.Chmod(0o600); err != nil {
				inv.Console.Note("The output holds a secret, and could not be made private: %v", command.Cause(err))
			}
		}
	}
	return inv.Result(fields, func() error {
		_, err := inv.Stdout.Write(text)
		return err
	})
}

func newUserUpdateCommand(inv *invocation) *cobra.Command {
	var (
		request = &pb.UpdateUserRequest{Groups: &pb.ListEdit{}}
		admin   bool
		account string
		subject string
	)
	cmd := &cobra.Command{
		Use:     "update NAME",
		Short:   "Change a user's groups, role, Unix account or login",
		Example: "  bobbin admin user update ana --add-group etl --admin=false",
		Args:    command.Arity(1, 1),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&request.Groups.Add, "add-group", nil, "`group` to join; may be repeated")
	flags.StringSliceVar(&request.Groups.Remove, "remove-group", nil, "`group` to leave; may be repeated")
	flags.BoolVar(&admin, "admin", false, "whether the user may administer the cluster")
	flags.StringVar(&account, "account", "", accountUsage)
	flags.StringVar(&subject, "subject", "", subjectUsage+"; empty for nobody")
	cmd.RunE = inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
		request.Name = args[0]
		if flags.Changed("admin") {
			request.Admin = &admin
		}
		if flags.Changed("account") {
			request.Account = &account
		}
		if flags.Changed("subject") {
			request.Subject = &subject
		}
		changesGroups := len(request.Groups.Add)+len(request.Groups.Remove) > 0
		if request.Admin == nil && request.Account == nil && request.Subject == nil && !changesGroups {
			return command.Usagef("say what to change, with --add-group, --remove-group, --admin, --account or --subject")
		}
		response, err := c.Admin.UpdateUser(ctx, request)
		if err != nil {
			return err
		}
		return inv.Result(render.Object(response.User), func() error { return inv.printUsers(response.User) })
	})
	return cmd
}

func (inv *invocation) listUsers(ctx context.Context, c *client.Client, _ []string) error {
	response, err := c.Admin.ListUsers(ctx, &pb.ListUsersRequest{})
	if err != nil {
		return err
	}
	return inv.Result(render.Objects(response.Users), func() error { return inv.printUsers(response.Users...) })
}

func (inv *invocation) printUsers(users ...*pb.User) error {
	t := render.NewTable(inv.Stdout, "USER", "ROLE", "GROUPS", "ACCOUNT", "MAY READ", "MAY WRITE", "SUBJECT")
	for _, u := range users {
		t.Row(u.GetName(), render.Role(u), u.GetGroups(), u.GetAccount(), u.GetData().GetRead(), u.GetData().GetWrite(),
			u.GetSubject())
	}
	return t.Flush()
}
