// Package cli is the bobbin command: one file for each command or family of
// commands, over shared code for output, submission and progress.
//
// Results go to standard output and everything else to standard error. Text
// that someone else may have written passes through [safe] or [oneLine] on its
// way to a terminal.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/version"
)

// An invocation is one run of the command, and the flags that all commands share.
type invocation struct {
	stdout  io.Writer
	console *console // standard error

	cluster string // the client file; empty if none is named
	json    bool

	wroteJSON bool
}

func newRoot(inv *invocation) *cobra.Command {
	root := group("bobbin", "Run WebAssembly and native jobs on a shared cluster", `  bobbin new wordcount
  bobbin run wordcount --input books --output counts`)
	root.Version = version.Read().Version
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(inv.stdout)
	root.PersistentFlags().StringVar(&inv.cluster, "cluster", "", "client `file` of the cluster to use (default $BOBBIN_CLUSTER)")
	root.PersistentFlags().BoolVar(&inv.json, "json", false, "print the result as one JSON document")

	section := func(title string, commands ...func(*invocation) *cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, build := range commands {
			cmd := build(inv)
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Running work",
		newNewCommand,
		newBuildCommand,
		newRunCommand,
		newStreamCommand,
		newExecCommand,
		newSubmitCommand,
		newBundleCommand,
	)
	section("Looking at a cluster",
		newAppCommand,
		newNodeCommand,
		newQueueCommand,
		newStorageCommand,
		newTopCommand,
		newWhoamiCommand,
	)
	section("Running a cluster",
		newDevCommand,
		newClusterCommand,
		newConfigCommand,
		newResourceManagerCommand,
		newNodeManagerCommand,
		newDoctorCommand,
		newAdminCommand,
		newSimulateCommand,
	)
	root.AddCommand(newVersionCommand(inv))
	inv.addCompletion(root)
	return root
}

// Main runs the command line args and returns the exit status: 0 for success,
// 1 for failure and 2 for wrong usage.
func Main(args []string) int {
	ctx, stop := interruptible()
	defer stop()

	inv := &invocation{stdout: os.Stdout, console: newConsole(os.Stderr)}
	root := newRoot(inv)
	root.SetArgs(respell(root, args))
	// Whatever fails before a command starts is a fault in the command line.
	started := false
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) {
		started = true
		if !cmd.Flags().Changed("cluster") {
			inv.cluster = os.Getenv("BOBBIN_CLUSTER")
		}
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	message := credential.ReplaceAllString(err.Error(), "[credential]")
	inv.console.note("bobbin: %s", message)
	if (inv.json || !started && slices.Contains(args, "--json")) && !inv.wroteJSON {
		_ = inv.printJSON(map[string]string{"error": message}) // it is on standard error in any case
	}
	if _, wrong := errors.AsType[usageError](err); wrong || !started {
		inv.console.note("See '%s --help'.", cmd.CommandPath())
		return 2
	}
	return 1
}

// credential finds a secret that an error quotes because it stood in the wrong
// place, such as in a client file's key.
var credential = regexp.MustCompile(`(` + auth.UserSecret + `|` + auth.JoinSecret + `|` + auth.MetricsSecret + `)[A-Z0-9]+`)

var errInterrupted = errors.New("interrupted")

// interruptible returns a context that ends on SIGINT or SIGTERM.
func interruptible() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signalled, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(signalled, func() { cancel(errInterrupted) })
	return ctx, stop
}

// outliveTerminal is for commands with something to clean up. A closed pipe only
// fails their writes, and a closed terminal ends the returned context.
func outliveTerminal(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// A usageError is a command line that could never work. It exits with status 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// An exitStatus ends the command with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// group returns a command that only holds others.
func group(name, short, example string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: example,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.SetOut(cmd.ErrOrStderr())
				return errors.Join(cmd.Help(), exitStatus(2))
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return usagef("unknown command %q: did you mean %s?", args[0], strings.Join(similar, " or "))
			}
			return usagef("unknown command %q", args[0])
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// arity checks the number of arguments, and shows how the command is used. A negative most is no bound.
func arity(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		case most >= 0 && len(args) > most:
			return fmt.Errorf("unexpected argument %q: %s %s", args[most], cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
}
