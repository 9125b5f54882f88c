package runcmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/frameworks/appspec"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newSubmitCommand(inv *invocation) *cobra.Command {
	var (
		submit submitFlags
		master masterFlags
		paths  pathFlags
	)
	cmd := &cobra.Command{
		Use:   "submit SPEC|MASTER [-- ARG...]",
		Short: "Run an app spec, or a custom master",
		Long: `Run groups of wasm or native programs, some after others, as a YAML file describes them:

  groups:
    prepare: {command: [sh, -c, "echo ready"]}
    crunch:  {wasm: crunch.wasm, instances: 4, memory: 128MiB, after: [prepare], retries: 2}

Each line of output begins with its group and index.

Or build and run a custom master: a folder of Go, a .wasm file or an executable. Its
last status line is the command's output. "bobbin new --master" starts one.`,
		Example: `  bobbin submit nightly.yaml
  bobbin submit --wasm ./mymaster --program fit=./fit --file data.csv -- --rounds 5`,
		Args: command.Arity(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := paths.complete(); err != nil {
				return err
			}
			if isMaster(args[0]) {
				master.framework.Read, master.framework.Write, master.framework.Output = paths.read, paths.write, paths.output != ""
				w, err := master.work(inv, args)
				if err != nil {
					return command.UsageError{Err: err}
				}
				return inv.submitWithOutput(cmd.Context(), submit, paths, w)
			}
			for _, name := range masterOnly {
				if cmd.Flags().Changed(name) {
					return command.Usagef("--%s is for a custom master, and %s is none", name, args[0])
				}
			}
			if len(args) > 1 {
				return command.Usagef("a spec takes no arguments, and %q follows it", args[1])
			}
			spec, err := appspec.Load(args[0])
			if err != nil {
				return err
			}
			spec.Output = paths.output != ""
			return inv.submitWithOutput(cmd.Context(), submit, paths, inv.specWork(spec, inv.newTaskOutput()))
		},
	}
	master.register(cmd)
	paths.register(cmd)
	submit.register(cmd)
	return cmd
}

// isMaster goes by the name first, since some disks mark every file as executable.
func isMaster(path string) bool {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir(), strings.HasSuffix(path, ".wasm"):
		return true
	case err != nil, strings.HasSuffix(path, ".yaml"), strings.HasSuffix(path, ".yml"), strings.HasSuffix(path, ".json"):
		return false
	}
	return info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// masterFlags are the flags of submit that describe a custom master.
type masterFlags struct {
	framework            client.Framework
	programs, files, env []string
}

var masterOnly = []string{"wasm", "program", "file", "env", "memory", "cpu", "unmanaged", "read", "write"}

func (f *masterFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.framework.Wasm, "wasm", false, "build the master and its programs to WebAssembly")
	flags.StringArrayVar(&f.programs, "program", nil, "`NAME=PATH` of a further program for the master's tasks; may be repeated")
	flags.StringArrayVar(&f.files, "file", nil, "copy a file or a folder to the master and its programs, as `SRC[:DEST]`; may be repeated")
	flags.StringArrayVar(&f.env, "env", nil, "`NAME=VALUE` for the master's environment; may be repeated")
	flags.Var(&f.framework.Size.Memory, "memory", "memory of the master (default 256MiB, or 512MiB as wasm)")
	flags.Var(&f.framework.Size.CPU, "cpu", "CPU of the master (default 0.5)")
	flags.BoolVar(&f.framework.Unmanaged, "unmanaged", false, "do not start the master, so that you can run it here")
	flags.Lookup("memory").DefValue, flags.Lookup("cpu").DefValue = "", "" // the help would show zeros
}

func (f *masterFlags) work(inv *invocation, args []string) (w work, err error) {
	framework := f.framework
	framework.Master, framework.Args = args[0], args[1:]
	if framework.Programs, err = namedValues("--program", "PATH", f.programs); err != nil {
		return w, err
	}
	if framework.Env, err = namedValues("--env", "VALUE", f.env); err != nil {
		return w, err
	}
	for _, entry := range f.files {
		framework.Files = append(framework.Files, client.File(appspec.ParseFile("", entry)))
	}
	w.prepare = func(ctx context.Context, c *client.Client) (*pb.Submission, error) {
		inv.Console.Note("Preparing %s", framework.Master)
		return c.Prepare(ctx, framework)
	}
	w.outcome = func(_ context.Context, _ *client.Client, report *pb.ApplicationReport) error {
		if status := report.GetProgress().GetStatus(); appstatus.Succeeded(report) && status != "" && !inv.JSON {
			_, err := fmt.Fprintln(inv.Stdout, render.OneLine(status))
			return err
		}
		return appstatus.Verdict(report)
	}
	if !framework.Unmanaged {
		return w, nil
	}
	w.follow = func(_ context.Context, _ *client.Client, id string) error {
		inv.Console.Note("Now run the master, with BOBBIN_CLUSTER=%s BOBBIN_ATTACH=%s", render.ShellWord(inv.Cluster), id)
		return nil
	}
	switch {
	case inv.Cluster == "":
		err = errors.New("--unmanaged needs a cluster that the master can find: name one with --cluster, or start one with `bobbin dev`")
	case len(framework.Args)+len(framework.Env) > 0 || framework.Size.Memory != 0 || framework.Size.CPU != 0 || framework.Output:
		err = errors.New("you run an unmanaged master yourself, so it takes no arguments, --env, --memory, --cpu or --output here")
	}
	return w, err
}

// namedValues reads the NAME=VALUE entries of a flag.
func namedValues(flag, what string, entries []string) (map[string]string, error) {
	values := map[string]string{}
	for _, entry := range entries {
		name, value, ok := strings.Cut(entry, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("%s %.80q must be NAME=%s", flag, entry, what)
		}
		values[name] = value
	}
	return values, nil
}

// specWork runs a spec and passes on its tasks' output.
func (inv *invocation) specWork(spec appspec.Spec, output *taskOutput) work {
	return work{
		prepare: func(ctx context.Context, c *client.Client) (*pb.Submission, error) {
			spec.Notes = inv.Console.Note
			return spec.Submission(ctx, inv.uploader(c))
		},
		follow: output.follow,
		quiet:  output.alone,
	}
}
