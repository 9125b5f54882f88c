package opscmd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/human"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

type loginFlags struct {
	fingerprint string
	device      bool
	port        uint16
}

func newLoginCommand(inv *invocation) *cobra.Command {
	var flags loginFlags
	cmd := &cobra.Command{
		Use:   "login [URL...]",
		Short: "Log in with your organisation's account, and write a client file",
		Long: `Log in with your organisation's account, and write a client file.

The first time, give the URL of each ResourceManager. The file goes where --cluster says, or else
into your config folder. Later, "bobbin login" alone renews the file that BOBBIN_CLUSTER names.`,
		Example: "  bobbin login https://rm.example.org:8032\n  bobbin login --device",
		RunE: func(cmd *cobra.Command, urls []string) error {
			if len(urls) > 0 && !cmd.Flags().Changed("cluster") {
				inv.Cluster = "" // BOBBIN_CLUSTER may name another cluster's file
			}
			return inv.login(cmd.Context(), urls, flags)
		},
	}
	cmd.Flags().StringVar(&flags.fingerprint, "fingerprint", "", "trust the cluster's own authority, which has this `SHA-256`")
	cmd.Flags().BoolVar(&flags.device, "device", false, "confirm a code in a browser on any machine, as over SSH")
	cmd.Flags().Uint16Var(&flags.port, "port", 0, "loopback `port` that the browser comes back to (default: any free one)")
	cmd.MarkFlagsMutuallyExclusive("device", "port")
	return cmd
}

func (inv *invocation) login(ctx context.Context, urls []string, flags loginFlags) error {
	path, file, err := loginTarget(inv.Cluster, urls)
	if err != nil {
		return err
	}
	if flags.fingerprint != "" {
		if file.CA, err = fetchAuthority(ctx, file.Addresses, flags.fingerprint); err != nil {
			return err
		}
	}
	c, err := client.Anonymous(file)
	if err != nil {
		return err
	}
	defer c.Close()
	described, err := c.Login.DescribeLogin(ctx, &pb.DescribeLoginRequest{})
	if err != nil {
		return explainDistrust(err)
	}
	if file.CA != "" { // while the authority is being replaced, this adds the next one
		file.CA = described.Ca
	}

	host, _ := os.Hostname() // it only tells the user's tokens apart
	finish := &pb.FinishLoginRequest{TokenName: fmt.Sprintf("login on %.64s", host)}
	var result *pb.FinishLoginResponse
	if flags.device {
		result, err = inv.loginByDevice(ctx, c, finish)
	} else {
		result, err = inv.loginByBrowser(ctx, c, finish, flags.port)
	}
	if err != nil {
		return err
	}
	file.Token = result.Secret
	if err := writeClientFile(path, file); err != nil {
		return fmt.Errorf("write the client file %s: %w", path, command.Cause(err))
	}
	return inv.reportLogin(path, result)
}

// loginTarget returns the path of the client file to write, and what is known of its content.
// named is the file that the user named, if any.
func loginTarget(named string, urls []string) (path string, file client.Config, err error) {
	addresses, err := managerAddresses(urls)
	if err != nil {
		return "", file, err
	}
	if named == "" && len(addresses) == 0 {
		return "", file, command.Usagef("give the cluster's URL, like: bobbin login https://rm.example.org:8032")
	}
	path = named
	if path == "" {
		folder, err := os.UserConfigDir()
		if err != nil {
			return "", file, fmt.Errorf("%w; name a file to write with --cluster", err)
		}
		host := strings.TrimPrefix(addresses[0], "https://")
		path = filepath.Join(folder, "bobbin", strings.ReplaceAll(host, ":", "-")+".yaml")
	}
	file, err = client.Load(path)
	switch isNew := errors.Is(err, fs.ErrNotExist) && len(addresses) > 0; {
	case isNew:
		return path, client.Config{Addresses: addresses}, os.MkdirAll(filepath.Dir(path), 0o700)
	case err != nil:
		return "", file, fmt.Errorf("%w; to begin anew, run: bobbin login URL --cluster NEW-FILE", err)
	case !strings.HasPrefix(file.Token, auth.LoginSecret):
		return "", file, fmt.Errorf("%s holds a token that is not from a login, and would be lost; "+
			"run: bobbin login %s --cluster NEW-FILE", path, file.Addresses[0])
	case len(addresses) == 0:
		return path, file, nil
	case slices.Contains(file.Addresses, addresses[0]) && len(addresses) == 1:
		return path, file, nil // keep the other ResourceManagers
	case slices.Contains(file.Addresses, addresses[0]):
		file.Addresses = addresses
		return path, file, nil
	}
	return path, client.Config{Addresses: addresses}, nil
}

// managerAddresses takes URLs as people copy them: with a page of the web UI, or without a scheme.
func managerAddresses(urls []string) (addresses []string, err error) {
	for _, given := range urls {
		text := strings.TrimSpace(given)
		if !strings.Contains(text, "://") {
			text = "https://" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "https" || u.Hostname() == "" {
			return nil, command.Usagef("%.80q must be like https://rm.example.org:8032", given)
		}
		addresses = append(addresses, "https://"+u.Host)
	}
	return addresses, nil
}

func writeClientFile(path string, file client.Config) error {
	text, err := file.Marshal()
	if err != nil {
		return err
	}
	return command.ReplaceFile(path, 0o600, func(f *os.File) error {
		_, err := f.Write(text)
		return err
	})
}

func (inv *invocation) reportLogin(path string, result *pb.FinishLoginResponse) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if ignored := result.IgnoredGroups; len(ignored) > 0 {
		inv.Console.Note("Left out %s with a name that the cluster cannot use, such as %q.",
			human.Count(len(ignored), "group"), ignored[0])
	}
	user := result.User
	fields := render.Document{"user": user.GetName(), "client_file": path, "token": render.Object(result.Token)}
	return inv.Result(fields, func() error {
		inv.Console.Note("Logged in as %s, until %s.", user.GetName(), expiry(result.Token))
		_, err := fmt.Fprintf(inv.Stdout, "export BOBBIN_CLUSTER=%s\n", render.ShellWord(path))
		return err
	})
}
