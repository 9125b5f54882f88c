package opscmd

import (
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"time"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/rm"
)

// restore puts a backup in place, rotates the credentials of the stopped cluster, or does both. It
// then lists the credentials that work.
func (inv *invocation) restore(ctx context.Context, config rm.Config, backup, tokenFile string) error {
	if _, err := os.Lstat(tokenFile); tokenFile != "" && err == nil {
		return fmt.Errorf("%s already exists: give --rotate-tokens a new file", tokenFile)
	}
	fields := render.Document{}
	if backup != "" {
		if err := rm.Restore(ctx, config, backup); err != nil {
			return err
		}
		fields["restored"] = backup
		inv.Console.Note("Restored %s.", backup)
	}
	if tokenFile != "" {
		err := rm.RotateTokens(ctx, config, func(tokens []rm.NewToken) error { return writeTokens(tokenFile, tokens) })
		if err != nil {
			return fmt.Errorf("%w; the old tokens may still work, so run --rotate-tokens again, without --restore", err)
		}
		fields["new_tokens"] = tokenFile
	}
	credentials, err := rm.Credentials(ctx, config)
	if err != nil {
		return err
	}
	fields["credentials"] = credentials
	return inv.Result(fields, func() error {
		t := render.NewTable(inv.Stdout, "CREDENTIAL", "OF", "ID", "NAME", "EXPIRES")
		for _, c := range credentials {
			expires := "never"
			if !c.Expires.IsZero() {
				expires = c.Expires.Local().Format(time.DateTime)
			}
			t.Row(c.Kind, c.Owner, c.ID, c.Name, expires)
		}
		err := t.Flush()
		if tokenFile == "" {
			inv.Console.Note("These credentials work again, even those that were revoked after the backup was taken.\n" +
				"To replace all tokens, run this with --rotate-tokens FILE in place of --restore.")
		} else {
			inv.Console.Note("All earlier tokens have ended. %s holds the new ones, for the users' client files.", tokenFile)
		}
		inv.Console.Note("Start the ResourceManager without these flags. Then revoke again any user, and exclude again any node,\n" +
			"that was shut out after the backup. Tell users that their secrets and storage credentials are as they were then.")
		return err
	})
}

func writeTokens(path string, tokens []rm.NewToken) error {
	rows := [][]string{{"user", "name", "token"}}
	for _, token := range tokens {
		rows = append(rows, []string{token.User, token.Name, token.Secret})
	}
	err := command.ReplaceFile(path, 0o600, func(f *os.File) error {
		if err := csv.NewWriter(f).WriteAll(rows); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", path, command.Cause(err))
	}
	return nil
}
