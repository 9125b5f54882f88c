package rm

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/bobbin-run/bobbin/rm/internal/audit"
	"github.com/bobbin-run/bobbin/rm/internal/backup"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// Restore puts a file from `bobbin admin backup` in place, for a cluster whose
// ResourceManagers are all stopped and that has no state. A backup of a state
// file can be restored into etcd, and the other way round.
func Restore(ctx context.Context, c Config, file string) error {
	if err := c.Validate(); err != nil {
		return err
	}
	archive, err := zip.OpenReader(file)
	if errors.Is(err, zip.ErrFormat) {
		return fmt.Errorf("%s is not a backup, or was cut short", file)
	} else if err != nil {
		return err
	}
	defer archive.Close()
	c = c.withDefaults()
	blobs, _, err := c.openBlobDir(ctx, true, slog.Default())
	if err != nil {
		return err
	}
	err = c.withStore(ctx, func(store state.Store) error {
		if err := backup.Restore(&archive.Reader, store, blobs); err != nil {
			return err
		}
		if err := c.putInForce(store); err != nil {
			return err
		}
		return c.auditStopped(store, "Restore", "from "+file)
	})
	if err != nil {
		return fmt.Errorf("restore from %s: %w", file, err)
	}
	return nil
}

// auditStopped records what an operator did to a stopped cluster, by running a command with this config.
func (c *Config) auditStopped(store state.Store, action, detail string) error {
	entry := audit.Entry{Caller: "a local command", Remote: configFile{*c}.Name(), Action: action, Detail: detail}
	return audit.RecordStopped(store, entry)
}

// withStore gives use the store to itself.
func (c *Config) withStore(ctx context.Context, use func(state.Store) error) error {
	if c.Etcd == nil {
		if err := os.MkdirAll(c.DataDir, 0o700); err != nil {
			return err
		}
		file, err := state.OpenFile(c.stateFile(), true)
		if err != nil {
			return err
		}
		return errors.Join(use(file), file.Close())
	}
	election, err := c.Etcd.dial("", slog.Default())
	if err != nil {
		return err
	}
	defer election.Close()
	ctx, cancel := context.WithTimeout(ctx, 3*max(c.Etcd.Lease, defaultLease))
	defer cancel()
	term, err := election.Win(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("etcd cannot be reached, or a ResourceManager is still active; stop them all first")
	} else if err != nil {
		return err
	}
	return errors.Join(use(term), term.Close())
}
