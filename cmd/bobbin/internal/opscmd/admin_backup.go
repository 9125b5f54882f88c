package opscmd

import (
	"archive/zip"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/resource"
)

func newAdminBackupCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the cluster's state and bundles, while it runs",
		Long: `Save the cluster's state and bundles, while it runs. The file holds secrets. Keep a copy
of the config and of authority.pem with it. "bobbin resourcemanager --restore" reads it.`,
		Example: "  bobbin admin backup monday.zip",
		Args:    command.Arity(1, 1),
		RunE: inv.Connected(func(ctx context.Context, c *client.Client, args []string) error {
			path := args[0]
			if _, err := os.Lstat(path); err == nil {
				return fmt.Errorf("%s already exists: name a new file", path)
			}
			var size int64
			err := command.ReplaceFile(path, 0o600, func(f *os.File) (err error) {
				if err := c.Backup(ctx, f); err != nil {
					return err
				}
				if size, err = f.Seek(0, io.SeekEnd); err != nil {
					return err
				}
				if _, err := zip.NewReader(f, size); err != nil {
					return fmt.Errorf("it arrived incomplete; see the ResourceManager's log: %w", err)
				}
				return f.Sync()
			})
			if err != nil {
				return fmt.Errorf("back up to %s: %w", path, command.Cause(err))
			}
			return inv.Done(render.Document{"path": path, "size_bytes": size}, "Wrote %s (%v).", path, resource.Bytes(size))
		}),
	}
}
