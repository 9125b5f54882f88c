package viewcmd

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/awsprofile"
	"github.com/bobbin-run/bobbin/internal/storage/endpoint"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newStorageCommand(inv *invocation) *cobra.Command {
	list := &cobra.Command{
		Use: "list", Short: "List the cluster's S3 and HDFS endpoints", Example: "  bobbin storage list",
		Args: command.Arity(0, 0), RunE: inv.Connected(inv.listEndpoints),
	}
	logout := &cobra.Command{
		Use: "logout ENDPOINT", Short: "Remove your credential for an endpoint", Example: "  bobbin storage logout lake",
		Args: command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			return inv.setCredential(ctx, c, args[0], nil, "You have no credential for %s now.")
		}),
	}
	return command.Group("storage", "Give your jobs access to S3 and HDFS", "  bobbin storage list\n  bobbin storage login lake",
		list, newLoginCommand(inv), logout)
}

func (inv *invocation) listEndpoints(ctx context.Context, c *client.Client, _ []string) error {
	response, err := c.Storage.ListEndpoints(ctx, &pb.ListEndpointsRequest{})
	if err != nil {
		return err
	}
	return inv.Result(render.Objects(response.Endpoints), func() error {
		t := render.NewTable(inv.Stdout, "NAME", "ADDRESS", "SERVES", "YOUR CREDENTIAL")
		for _, e := range response.Endpoints {
			serves := e.Kind + "://" + cmp.Or(strings.Join(e.Hosts, ", "+e.Kind+"://"), "*")
			t.Row(e.Name, e.Url, serves, describeCredential(e))
		}
		return t.Flush()
	})
}

func describeCredential(e *pb.EndpointStatus) string {
	switch {
	case e.HasCredential:
		return "stored"
	case e.AwsProfile != "":
		return "the cluster's AWS profile " + e.AwsProfile
	}
	return "none"
}

func newLoginCommand(inv *invocation) *cobra.Command {
	var fromEnv bool
	var profile string
	cmd := &cobra.Command{
		Use:   "login ENDPOINT",
		Short: "Store your credential for an endpoint",
		Long: `Store your credential for an endpoint. Nodes use it for your jobs, which never see it,
and no command shows it again.

It is read from standard input, one value a line: for S3 the access key's id, its secret,
and a session token if there is one; for HDFS a delegation token. HDFS without Kerberos needs none.`,
		Example: "  bobbin storage login lake\n  bobbin storage login lake --from-env\n  bobbin storage login lake --profile work",
		Args:    command.Arity(1, 1),
	}
	cmd.Flags().BoolVar(&fromEnv, "from-env", false,
		"read AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or BOBBIN_HDFS_TOKEN, instead")
	cmd.Flags().StringVar(&profile, "profile", "", "take the present key of the AWS profile `NAME` instead")
	cmd.MarkFlagsMutuallyExclusive("from-env", "profile")
	cmd.RunE = inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
		response, err := c.Storage.ListEndpoints(ctx, &pb.ListEndpointsRequest{})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(response.Endpoints, func(e *pb.EndpointStatus) bool { return e.Name == args[0] })
		if i < 0 {
			return fmt.Errorf("there is no endpoint %.80q; `bobbin storage list` shows them", args[0])
		}
		kind := response.Endpoints[i].Kind
		var credential endpoint.Credential
		switch {
		case fromEnv:
			credential = endpoint.CredentialFrom(os.Getenv, kind)
		case profile != "" && kind != storage.S3:
			err = fmt.Errorf("--profile is for S3, and %s is HDFS", args[0])
		case profile != "":
			credential, err = inv.profileCredential(ctx, profile)
		default:
			credential, err = inv.readCredential(ctx, kind)
		}
		if err != nil {
			return err
		}
		if err := credential.Check(kind); err != nil {
			return fmt.Errorf("%w; see `bobbin storage login --help`", err)
		}
		return inv.setCredential(ctx, c, args[0], credential.Proto(), "Stored your credential for %s.")
	})
	return cmd
}

func (inv *invocation) setCredential(
	ctx context.Context, c *client.Client, name string, credential *pb.StorageCredential, note string,
) error {
	if _, err := c.Storage.SetCredential(ctx, &pb.SetCredentialRequest{Endpoint: name, Credential: credential}); err != nil {
		return err
	}
	return inv.Result(map[string]any{"name": name, "has_credential": credential != nil}, func() error {
		inv.Console.Note(note, name)
		return nil
	})
}

// profileCredential returns the key that one of the user's own AWS profiles has now.
func (inv *invocation) profileCredential(ctx context.Context, name string) (endpoint.Credential, error) {
	profile, err := awsprofile.Load(ctx, name, slog.New(slog.DiscardHandler))
	if err != nil {
		return endpoint.Credential{}, err
	}
	if !profile.HasCredentials() {
		const advice = "run `aws configure`, or for an EC2 instance's role set " + awsprofile.MetadataVariable + "=false"
		return endpoint.Credential{}, fmt.Errorf("the AWS profile %s has no credentials: %s", name, advice)
	}
	key, expires, err := profile.Key(ctx)
	if !expires.IsZero() {
		inv.Console.Note("The key expires at %s, and the cluster cannot renew it: log in again before then.",
			expires.Local().Format(time.DateTime))
	}
	return endpoint.CredentialFor(key), err
}

// readCredential asks on a terminal, without echo, and otherwise reads lines.
func (inv *invocation) readCredential(ctx context.Context, kind string) (endpoint.Credential, error) {
	var c endpoint.Credential
	prompts := []string{"Access key id", "Secret access key", "Session token (Enter for none)"}
	fields := []*string{&c.KeyID, &c.Secret, &c.Token}
	if kind == storage.HDFS {
		prompts, fields = []string{"Delegation token"}, []*string{&c.Token}
	}
	lines := bufio.NewScanner(io.LimitReader(os.Stdin, 1<<20))
	next := func(string) ([]byte, error) {
		lines.Scan()
		return lines.Bytes(), lines.Err()
	}
	if stdin := int(os.Stdin.Fd()); term.IsTerminal(stdin) {
		if state, err := term.GetState(stdin); err == nil {
			defer term.Restore(stdin, state) //nolint:errcheck // It brings the echo back after an interrupt, if anything can.
		}
		next = func(prompt string) ([]byte, error) {
			fmt.Fprint(os.Stderr, prompt, ": ")
			defer fmt.Fprintln(os.Stderr)
			return term.ReadPassword(stdin)
		}
	}
	done := make(chan error, 1)
	go func() { // A read of standard input cannot be interrupted, so this may end only with the process.
		var err error
		for i := 0; i < len(fields) && err == nil; i++ {
			var line []byte
			line, err = next(prompts[i])
			*fields[i] = strings.TrimSpace(strings.TrimPrefix(string(line), "\uFEFF"))
		}
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return endpoint.Credential{}, fmt.Errorf("read the credential: %w", err)
		}
		return c, nil
	case <-ctx.Done():
		return endpoint.Credential{}, context.Cause(ctx)
	}
}
