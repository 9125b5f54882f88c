package runcmd

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func (f *submitFlags) secretUses() (uses []*pb.SecretUse, _ error) {
	for _, entry := range f.secrets {
		use, err := protocol.ParseSecretUse(entry)
		if err != nil {
			return nil, command.Usagef("--secret: %v", err)
		}
		uses = append(uses, use)
	}
	return uses, nil
}

// addSecrets adds the flags' secrets to a submission. An embedded cluster has no stored
// secrets, so it is given each from the variable of that name in this command's environment.
func (inv *invocation) addSecrets(ctx context.Context, c *client.Client, flags submitFlags, s *pb.Submission) error {
	uses, err := flags.secretUses()
	s.Secrets = slices.Concat(s.Secrets, uses)
	if err != nil || inv.Cluster != "" {
		return err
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
