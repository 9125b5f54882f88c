package opscmd

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// A newcomer's machine trusts the organisation's certificate already. For the cluster's own
// authority, an administrator publishes its fingerprint, and the login fetches the certificate.

func newUserInviteCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:     "invite",
		Short:   "Print the command with which newcomers log in; it holds no secret",
		Example: "  bobbin admin user invite",
		Args:    command.Arity(0, 0),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, _ []string) error {
			file, err := inv.ClientFile()
			if err != nil {
				return err
			}
			described, err := c.Login.DescribeLogin(ctx, &pb.DescribeLoginRequest{})
			if err != nil {
				return err
			}
			if described.Provider == "" {
				return errors.New("this cluster has no single sign-on; add oidc to its config, or use: bobbin admin user add")
			}
			line := "bobbin login"
			for _, address := range file.Addresses {
				line += " " + render.ShellWord(address)
			}
			if first, _ := pem.Decode([]byte(described.Ca)); file.CA != "" && first != nil {
				line += " --fingerprint " + fingerprintOf(first)
			}
			return inv.Result(render.Document{"command": line}, func() error {
				_, err := fmt.Fprintln(inv.Stdout, line)
				return err
			})
		}),
	}
}

func fingerprintOf(certificate *pem.Block) string {
	sum := sha256.Sum256(certificate.Bytes)
	return hex.EncodeToString(sum[:])
}

// fetchAuthority returns the cluster's certificate that has a fingerprint, as PEM text. The
// connection that it comes over is not trusted, and nothing is sent on it.
func fetchAuthority(ctx context.Context, addresses []string, fingerprint string) (string, error) {
	fingerprint = strings.ToLower(strings.ReplaceAll(strings.TrimSpace(fingerprint), ":", "")) // as openssl prints it
	if ids.CheckDigest(fingerprint) != nil {
		return "", command.Usagef("--fingerprint must be 64 hexadecimal digits, as `bobbin admin user invite` prints them")
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // See above.
	defer transport.CloseIdleConnections()
	untrusted := &http.Client{Transport: transport, Timeout: 10 * time.Second}
	var failures error
	for _, address := range addresses {
		service := bobbinv1connect.NewLoginServiceClient(untrusted, address, connect.WithReadMaxBytes(1<<20))
		described, err := service.DescribeLogin(ctx, &pb.DescribeLoginRequest{})
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("ask %s for its certificate: %s", address, rpc.Message(err)))
			continue
		}
		for block, rest := pem.Decode([]byte(described.Ca)); block != nil; block, rest = pem.Decode(rest) {
			if fingerprintOf(block) == fingerprint {
				return string(pem.EncodeToMemory(block)), nil
			}
		}
		return "", fmt.Errorf("%s has no authority with that fingerprint: it is another cluster, or its authority has been "+
			"replaced; ask an administrator for the output of `bobbin admin user invite`", address)
	}
	return "", failures
}

// explainDistrust adds what to do about a certificate that this machine does not trust.
func explainDistrust(err error) error {
	if _, distrusted := errors.AsType[*tls.CertificateVerificationError](err); distrusted {
		return fmt.Errorf("%w\nIf the cluster signs its own certificate, you need its --fingerprint: "+
			"ask an administrator for the output of `bobbin admin user invite`", err)
	}
	return err
}
