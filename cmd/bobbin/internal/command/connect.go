package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
)

// ClientFile reads the file that --cluster names.
func (inv *Invocation) ClientFile() (client.Config, error) {
	if inv.Cluster == "" {
		return client.Config{}, Usagef("name a cluster's client file with --cluster or BOBBIN_CLUSTER; " +
			"`bobbin dev` starts a local cluster")
	}
	config, err := client.Load(inv.Cluster)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return config, fmt.Errorf("the client file %s, from --cluster or BOBBIN_CLUSTER: %w", inv.Cluster, Cause(err))
	}
	return config, err
}

// Connect returns a client of the named cluster.
func (inv *Invocation) Connect() (*client.Client, error) {
	config, err := inv.ClientFile()
	if err != nil {
		return nil, err
	}
	c, err := client.New(config)
	if err != nil {
		return nil, err
	}
	c.OnNewCA = inv.saveCA
	c.OnOutage = func(cause error) {
		if cause == nil {
			inv.Console.Note("The cluster answers again.")
		} else {
			inv.Console.Note("Still trying: %v", cause)
		}
	}
	return c, nil
}

// Connected makes the body of a command that needs a named cluster.
func (inv *Invocation) Connected(
	run func(ctx context.Context, c *client.Client, args []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := inv.Connect()
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), c, args)
	}
}

// Dial returns a client of the cluster that a client file describes.
func Dial(clientFile string) (*client.Client, error) {
	config, err := client.Load(clientFile)
	if err != nil {
		return nil, err
	}
	return client.New(config)
}
