// Package cli is the root of the bobbin command. It gathers the commands of each
// audience (runcmd, viewcmd and opscmd), and turns their errors into exit statuses.
package cli

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/opscmd"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/runcmd"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/viewcmd"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/version"
)

type section struct {
	title    string
	commands []command.Entry
}

func sections(inv *command.Invocation) []section {
	return []section{
		{"Running work", runcmd.Commands(inv)},
		{"Looking at a cluster", viewcmd.Commands(inv, runcmd.FetchCommand)},
		{"Getting access", opscmd.AccessCommands(inv)},
		{"Running a cluster", opscmd.Commands(inv)},
		{"", []command.Entry{command.Lazy("version", newVersionCommand, inv)}},
	}
}

// newRoot returns the tree of commands, or only the one that args begin with.
func newRoot(inv *command.Invocation, args ...string) *cobra.Command {
	root := command.Group("bobbin", "Run WebAssembly and native jobs on a shared cluster", `  bobbin new wordcount
  bobbin run wordcount --input books --output counts`)
	root.Version = version.Read().Version
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(inv.Stdout)
	root.PersistentFlags().StringVar(&inv.Cluster, "cluster", "", "client `file` of the cluster to use (default $BOBBIN_CLUSTER)")
	root.PersistentFlags().BoolVar(&inv.JSON, "json", false, "print the result as one JSON document")

	all := sections(inv)
	isNamed := func(e command.Entry) bool { return len(args) > 0 && e.Name == args[0] }
	needsOne := slices.ContainsFunc(all, func(s section) bool { return slices.ContainsFunc(s.commands, isNamed) })
	for _, s := range all {
		if s.title != "" {
			root.AddGroup(&cobra.Group{ID: s.title, Title: s.title + ":"})
		}
		for _, entry := range s.commands {
			if !needsOne || isNamed(entry) {
				cmd := entry.New()
				cmd.GroupID = s.title
				root.AddCommand(cmd)
			}
		}
	}
	addCompletion(inv, root)
	useDecimalFlags(root)
	return root
}

// Main runs the command line args and returns the exit status: 0 for success,
// 1 for failure and 2 for wrong usage.
func Main(args []string) int {
	ctx, stop := command.Interruptible()
	defer stop()

	inv := &command.Invocation{Stdout: os.Stdout, Console: render.NewConsole(os.Stderr)}
	root := newRoot(inv, args...)
	root.SetArgs(runcmd.Respell(root, args))
	// Whatever fails before a command starts is a fault in the command line.
	started := false
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) {
		started = true
		if !cmd.Flags().Changed("cluster") {
			inv.Cluster = os.Getenv("BOBBIN_CLUSTER")
		}
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[command.ExitStatus](err); ok {
		return int(status)
	}
	message := credential().ReplaceAllString(err.Error(), "[credential]")
	inv.Console.Note("bobbin: %s", message)
	wantsJSON := inv.JSON || !started && slices.Contains(args, "--json") // The flags may not have been parsed.
	if wantsJSON && !inv.WroteJSON {
		_ = inv.PrintJSON(map[string]string{"error": message}) // it is on standard error in any case
	}
	if _, wrong := errors.AsType[command.UsageError](err); wrong || !started {
		inv.Console.Note("See '%s --help'.", cmd.CommandPath())
		return 2
	}
	return 1
}

// credential finds a secret that an error quotes because it stood in the wrong
// place, such as in a client file's key.
var credential = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(
		`(` + auth.UserSecret + `|` + auth.LoginSecret + `|` + auth.JoinSecret + `|` + auth.MetricsSecret + `)[A-Z0-9]+`)
})
