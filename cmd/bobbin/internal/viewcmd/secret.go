package viewcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newSecretCommand(inv *invocation) *cobra.Command {
	set := &cobra.Command{
		Use:   "set NAME",
		Short: "Store a secret, or replace it",
		Long: `Store a secret, which your tasks get with --secret NAME. No command shows it again.

The value is read from standard input. A single line of text is stored without its line
end; anything else is stored byte for byte. A terminal asks for one line, and does not show it.`,
		Example: "  bobbin secret set db-password\n  bobbin secret set tls-key < key.pem",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "=") {
				return command.Usagef("a secret's value is read from standard input, since other users can see a command's arguments")
			}
			return command.Arity(1, 1)(cmd, args)
		},
		RunE: inv.Connected(inv.setSecret),
	}
	list := &cobra.Command{
		Use: "list", Short: "List the names of your secrets", Example: "  bobbin secret list",
		Args: command.Arity(0, 0), RunE: inv.Connected(inv.listSecrets),
	}
	remove := &cobra.Command{
		Use: "rm NAME", Short: "Remove a secret", Example: "  bobbin secret rm db-password",
		Args: command.Arity(1, 1), RunE: inv.Connected(inv.removeSecret),
	}
	const example = "  bobbin secret set db-password\n  bobbin exec --secret db-password -- ./load.sh"
	return command.Group("secret", "Keep passwords and keys for your tasks", example, set, list, remove)
}

func (inv *invocation) setSecret(ctx context.Context, c *client.Client, args []string) error {
	value, err := readSecret(ctx)
	if err != nil {
		return fmt.Errorf("read the secret: %w", err)
	}
	if _, err := c.Secrets.SetSecret(ctx, &pb.SetSecretRequest{Name: args[0], Value: value}); err != nil {
		return err
	}
	return inv.Done(map[string]any{"name": args[0]}, "Stored secret %s.", args[0])
}

func (inv *invocation) removeSecret(ctx context.Context, c *client.Client, args []string) error {
	if _, err := c.Secrets.RemoveSecret(ctx, &pb.RemoveSecretRequest{Name: args[0]}); err != nil {
		return err
	}
	return inv.Done(map[string]any{"name": args[0]}, "Removed secret %s.", args[0])
}

func (inv *invocation) listSecrets(ctx context.Context, c *client.Client, _ []string) error {
	response, err := c.Secrets.ListSecrets(ctx, &pb.ListSecretsRequest{})
	if err != nil {
		return err
	}
	return inv.Result(render.Objects(response.Secrets), func() error {
		t := render.NewTable(inv.Stdout, "NAME", "UPDATED")
		for _, s := range response.Secrets {
			t.Row(s.Name, s.Updated)
		}
		return t.Flush()
	})
}

// readSecret reads a little past the limit at most, which is enough for the value to be refused.
func readSecret(ctx context.Context) ([]byte, error) {
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, 2*int64(protocol.MaxSecret))) }
	if stdin := int(os.Stdin.Fd()); term.IsTerminal(stdin) {
		if state, err := term.GetState(stdin); err == nil {
			defer term.Restore(stdin, state) //nolint:errcheck // It brings the echo back after an interrupt, if anything can.
		}
		fmt.Fprint(os.Stderr, "Value: ")
		defer fmt.Fprintln(os.Stderr)
		read = func() ([]byte, error) { return term.ReadPassword(stdin) }
	}
	var value []byte
	done := make(chan error, 1)
	go func() { // A read of standard input cannot be interrupted, so this may end only with the process.
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return nil, err
		}
		return cleanSecret(value)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// cleanSecret removes what echo or an editor adds to a single line of text.
func cleanSecret(value []byte) ([]byte, error) {
	if bytes.HasPrefix(value, []byte("\xff\xfe")) && bytes.HasSuffix(value, []byte("\n\x00")) {
		return nil, errors.New("it is text in UTF-16: save it as UTF-8")
	}
	line := bytes.TrimRight(bytes.TrimPrefix(value, []byte("\uFEFF")), "\r\n")
	if utf8.Valid(line) && !bytes.ContainsAny(line, "\n\x00") {
		return line, nil
	}
	return value, nil
}
