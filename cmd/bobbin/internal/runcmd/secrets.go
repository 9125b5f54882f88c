package runcmd

import (
	"context"
	"fmt"
	"os"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// lendSecrets gives an embedded cluster, which has none stored, each of a submission's secrets
// from the variable of that name in this command's environment.
func (inv *invocation) lendSecrets(ctx context.Context, c *client.Client, s *pb.Submission) error {
	if inv.Cluster != "" {
		return nil
	}
	for _, use := range s.Secrets {
		variable := protocol.SecretVariable(use.Name)
		value, set := os.LookupEnv(variable)
		if !set {
			return fmt.Errorf("without a cluster, secret %s is taken from the variable %s, which is not set: "+
				"export it, or name a cluster with --cluster", use.Name, variable)
		}
		if _, err := c.Secrets.SetSecret(ctx, &pb.SetSecretRequest{Name: use.Name, Value: []byte(value)}); err != nil {
			return err
		}
	}
	return nil
}
