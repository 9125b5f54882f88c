package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
)

// clientFile reads the file that --cluster names.
func (inv *invocation) clientFile() (client.Config, error) {
	if inv.cluster == "" {
		return client.Config{}, usagef("name a cluster's client file with --cluster or BOBBIN_CLUSTER; `bobbin dev` starts a local cluster")
	}
	config, err := client.Load(inv.cluster)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return config, fmt.Errorf("the client file %s, from --cluster or BOBBIN_CLUSTER: %w", inv.cluster, cause(err))
	}
	return config, err
}

// connect returns a client of the named cluster.
func (inv *invocation) connect() (*client.Client, error) {
	config, err := inv.clientFile()
	if err != nil {
		return nil, err
	}
	c, err := client.New(config)
	if err != nil {
		return nil, err
	}
	c.OnOutage = func(cause error) {
		if cause == nil {
			inv.console.note("The cluster answers again.")
		} else {
			inv.console.note("Still trying: %v", cause)
		}
	}
	return c, nil
}

// connected makes the body of a command that needs a named cluster.
func (inv *invocation) connected(run func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := inv.connect()
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), c, args)
	}
}
