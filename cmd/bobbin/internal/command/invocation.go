// Package command is what all of bobbin's commands share: the invocation with its
// global flags, the way to a cluster, usage errors and signals.
//
// Results go to standard output, and everything else goes to standard error.
package command

import (
	"encoding/json"
	"io"
	"log/slog"
	"os"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
)

// An Invocation is one run of the command, and the flags that all commands share.
type Invocation struct {
	Stdout  io.Writer
	Console *render.Console // standard error

	Cluster string // the client file; empty if none is named
	JSON    bool

	WroteJSON bool // the one document that --json allows
}

// PrintJSON writes the command's one JSON document.
func (inv *Invocation) PrintJSON(value any) error {
	inv.WroteJSON = true
	encoder := json.NewEncoder(inv.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Result prints value under --json, and otherwise calls text.
func (inv *Invocation) Result(value any, text func() error) error {
	if inv.JSON {
		return inv.PrintJSON(value)
	}
	return text()
}

// Done reports a change that was made: as value under --json, and otherwise as a message.
func (inv *Invocation) Done(value any, format string, args ...any) error {
	return inv.Result(value, func() error {
		inv.Console.Note(format, args...)
		return nil
	})
}

// Logger writes a daemon's log to standard error, from the level that BOBBIN_LOG
// names or else from the given one, in the form that BOBBIN_LOG_FORMAT names.
func (inv *Invocation) Logger(level slog.Level) (*slog.Logger, error) {
	if name := os.Getenv("BOBBIN_LOG"); name != "" {
		if err := level.UnmarshalText([]byte(name)); err != nil {
			return nil, Usagef("BOBBIN_LOG is %q: give debug, info, warn or error", name)
		}
	}
	options := &slog.HandlerOptions{Level: level}
	switch format := os.Getenv("BOBBIN_LOG_FORMAT"); format {
	case "", "text":
		return slog.New(slog.NewTextHandler(inv.Console, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(inv.Console, options)), nil
	default:
		return nil, Usagef("BOBBIN_LOG_FORMAT is %q: give text or json", format)
	}
}
