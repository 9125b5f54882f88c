package opscmd

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newTokenCommand(inv *invocation) *cobra.Command {
	return command.Group("token", "Make, list and revoke your tokens", "  bobbin token create nightly --lifetime 30d > nightly.yaml",
		newTokenCreateCommand(inv),
		newTokenListCommand(inv),
		&cobra.Command{
			Use: "revoke ID", Short: "Revoke one token; its user's applications run on",
			Example: "  bobbin token revoke 3fa94c07be21d586", Args: command.Arity(1, 1),
			RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
				response, err := c.Tokens.RevokeToken(ctx, &pb.RevokeTokenRequest{Id: args[0]})
				if err != nil {
					return err
				}
				token := response.Token
				return inv.Done(render.Object(token), "Revoked the token %q of %s.", token.GetName(), token.GetUser())
			}),
		},
	)
}

func newTokenCreateCommand(inv *invocation) *cobra.Command {
	request := &pb.CreateTokenRequest{}
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make another token, and print a client file with it",
		Long: `Make another token, such as for a script, and print a client file with it. It has all the
rights of its user. Unless you are an administrator, it cannot outlast the token that you make it with.`,
		Example: "  bobbin token create nightly --lifetime 30d > nightly.yaml",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			request.Name = args[0]
			return inv.printClientFile(func() (string, error) {
				response, err := c.Tokens.CreateToken(ctx, request)
				if err == nil {
					inv.Console.Note("Token %s expires at %s.", response.Token.GetId(), expiry(response.Token))
				}
				return response.GetSecret(), err
			})
		}),
	}
	cmd.Flags().Var(lifetimeFlag{&request.Lifetime}, "lifetime", "how long it lasts, like 12h or 30d (default 90d)")
	cmd.Flags().StringVar(&request.User, "user", "", "make it for this `user` (administrators only)")
	return cmd
}

func newTokenListCommand(inv *invocation) *cobra.Command {
	request := &pb.ListTokensRequest{}
	cmd := &cobra.Command{
		Use: "list", Short: "List the tokens that have not expired",
		Example: "  bobbin token list\n  bobbin token list --all", Args: command.Arity(0, 0),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, _ []string) error {
			response, err := c.Tokens.ListTokens(ctx, request)
			if err != nil {
				return err
			}
			return inv.Result(render.Objects(response.Tokens), func() error {
				t := render.NewTable(inv.Stdout, "ID", "USER", "NAME", "CREATED", "EXPIRES")
				for _, token := range response.Tokens {
					name := token.Name
					if token.Id == response.Current.GetId() {
						name += " (this one)"
					}
					t.Row(token.Id, token.User, name, token.Created, expiry(token))
				}
				return t.Flush()
			})
		}),
	}
	cmd.Flags().StringVar(&request.User, "user", "", "list those of this `user` (administrators only)")
	cmd.Flags().BoolVar(&request.AllUsers, "all", false, "list everyone's (administrators only)")
	cmd.MarkFlagsMutuallyExclusive("user", "all")
	return cmd
}

func expiry(token *pb.UserToken) string {
	if token.GetExpires() == nil {
		return "never"
	}
	return token.Expires.AsTime().Local().Format(time.DateTime)
}

// A lifetimeFlag is a duration that may also be given in days. It stays nil unless it is given.
type lifetimeFlag struct{ value **durationpb.Duration }

func (lifetimeFlag) Type() string   { return "duration" }
func (lifetimeFlag) String() string { return "" }

func (f lifetimeFlag) Set(text string) error {
	lifetime, err := time.ParseDuration(text)
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		var n int64
		n, err = strconv.ParseInt(days, 10, 16)
		lifetime = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || lifetime <= 0 {
		return errors.New("give a time like 12h or 30d, of at most 3650d")
	}
	*f.value = durationpb.New(lifetime)
	return nil
}
