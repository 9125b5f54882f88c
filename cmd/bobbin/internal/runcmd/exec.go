package runcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/frameworks/appspec"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// execFlags are the flags of exec that need more work to become part of a group.
type execFlags struct {
	env, files, resources      []string
	network, stdin, entrypoint string
	paths                      pathFlags
}

func newExecCommand(inv *invocation) *cobra.Command {
	var (
		submit submitFlags
		extra  execFlags
		tasks  = appspec.Group{Name: "task", Resource: appspec.DefaultSize()}
	)
	cmd := &cobra.Command{
		Use:   "exec [flags] -- PROGRAM [ARG]...",
		Short: "Run a program in one container or many",
		Long: `Run a program in containers. A PROGRAM whose name ends in .wasm is a WASI command on
this machine. Any other is native: it is found on the node, or brought with --file.
With --image it is found in the image, and follows the image's entry point.

With one container, the program's output and exit status become those of this command.
With several, each line of output begins with the container's index, BOBBIN_INDEX.`,
		Example: `  bobbin exec -- uname -a
  bobbin exec --file book.txt -- count.wasm book.txt
  bobbin exec -n 8 --memory 1GiB --file scripts:. -- ./shard.sh
  bobbin exec --image python:3.13 --read /data/ana --output results -- python /data/ana/fit.py`,
		Args: command.Arity(0, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && tasks.Image == "" {
				return command.Usagef("name a program to run, or an image")
			}
			if err := extra.paths.complete(); err != nil {
				return err
			}
			if cmd.Flags().Changed("entrypoint") {
				tasks.Entrypoint = slices.DeleteFunc([]string{extra.entrypoint}, func(program string) bool { return program == "" })
			}
			tasks.Command, tasks.Read, tasks.Write = args, extra.paths.read, extra.paths.write
			name := filepath.Base(append(args, tasks.Image)[0])
			if err := extra.apply(&tasks); err != nil {
				return command.UsageError{Err: err}
			}
			spec := appspec.Spec{Name: fmt.Sprintf("%.60s", name), Groups: []appspec.Group{tasks}, Output: extra.paths.output != ""}
			if err := spec.Validate(); err != nil {
				return command.UsageError{Err: err}
			}
			return inv.exec(cmd.Context(), spec, extra, submit)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false) // the program's own flags are not ours
	flags.IntVarP(&tasks.Instances, "instances", "n", 1, "number of containers")
	flags.Var(&tasks.Resource.Memory, "memory", "memory of each container")
	flags.Var(&tasks.Resource.CPU, "cpu", "CPU of each container")
	flags.Var(&tasks.Resource.Disk, "disk", "scratch disk of each container (default: the node's bound)")
	flags.StringArrayVar(&extra.resources, "resource", nil, "`NAME=N` of a named resource, such as gpu=1; may be repeated")
	flags.Int64Var(&tasks.Pids, "pids", 0, "most processes and threads in each container (default: the node's bound)")
	flags.DurationVar(&tasks.Timeout, "timeout", 0, "how long each container may run (default: the node's bound)")
	flags.StringArrayVar(&extra.env, "env", nil, "`NAME=VALUE` for the program's environment; may be repeated")
	flags.StringArrayVar(&extra.files, "file", nil, "copy a file or a folder into the working directory, as `SRC[:DEST]`; may be repeated")
	flags.StringVar(&extra.stdin, "stdin", "", "`file` to give each container as standard input; - is this command's own")
	flags.StringVar(&extra.network, "network", "none", "`kind` of network: none, or host if the queue allows it")
	flags.IntVar(&tasks.Retries, "retries", 0, "how often to run a task again if it fails")
	flags.BoolVar(&tasks.Gang, "gang", false, "start all containers together, and stop all if one fails")
	flags.StringVar(&tasks.Engine, "engine", "", "`name` of what runs wasm: wazero or wasmtime (default: the fastest that the node has)")
	flags.StringVar(&tasks.Image, "image", "", "container image to run in: a `reference`, or the path of an OCI archive")
	flags.StringVar(&extra.entrypoint, "entrypoint", "", "`program` to run in place of the image's entry point; empty for none")
	extra.paths.register(cmd)
	registerEnvironment(cmd, &tasks.Environment)
	flags.Lookup("disk").DefValue = "" // the help would show 0B
	submit.register(cmd)
	return cmd
}

func (f execFlags) apply(g *appspec.Group) (err error) {
	if g.Resource.Memory == 0 || g.Resource.CPU == 0 {
		return errors.New("--memory and --cpu must be above zero")
	}
	if g.HostNetwork, err = appspec.ParseNetwork(f.network); err != nil {
		return err
	}
	if g.Env, err = namedValues("--env", "VALUE", f.env); err != nil {
		return err
	}
	g.Resource.Named = map[string]int64{}
	for _, entry := range f.resources {
		name, value, _ := strings.Cut(entry, "=")
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil {
			return fmt.Errorf("--resource %.80q must be NAME=N, with a whole number", entry)
		}
		g.Resource.Named[name] = n
	}
	for _, entry := range f.files {
		g.Files = append(g.Files, appspec.ParseFile("", entry))
	}
	return nil
}

func (inv *invocation) exec(ctx context.Context, spec appspec.Spec, extra execFlags, flags submitFlags) (err error) {
	stdin := extra.stdin
	if err := flags.check(inv); err != nil {
		return err
	}
	tasks := &spec.Groups[0]
	if stdin != "" {
		if tasks.Stdin, err = readStdin(ctx, stdin); err != nil {
			return fmt.Errorf("--stdin: %w", err)
		}
	}
	output := inv.newTaskOutput()
	output.alone, output.implied = tasks.Instances == 1, tasks.Name+" "
	w := inv.specWork(spec, output)
	if output.alone && !inv.JSON {
		w.outcome = func(_ context.Context, _ *client.Client, report *pb.ApplicationReport) error {
			return inv.passOnStatus(report, tasks)
		}
	}
	err = inv.submitWithOutput(ctx, flags, extra.paths, w)
	if stdin == "" && hasUnreadData(os.Stdin) {
		inv.Console.Note("The program did not get this command's standard input: to pass it on, add --stdin -")
	}
	return err
}

// hasUnreadData reports whether a file or a pipe holds data now. It takes none of it.
func hasUnreadData(f *os.File) bool {
	info, err := f.Stat()
	switch {
	case err != nil:
		return false
	case info.Mode().IsRegular():
		offset, err := f.Seek(0, io.SeekCurrent)
		return err == nil && offset < info.Size()
	case info.Mode().Type() != os.ModeNamedPipe:
		return false
	}
	pipe := []unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLIN}}
	_, err = unix.Poll(pipe, 0)
	return err == nil && pipe[0].Revents&unix.POLLIN != 0
}

// readStdin reads one byte past the limit at most, which is enough for the spec to be refused.
func readStdin(ctx context.Context, name string) ([]byte, error) {
	var data []byte
	read := make(chan error, 1)
	go func() { // Nothing can interrupt a read from a terminal, so this may be left to end with the process.
		file, err := os.Stdin, error(nil)
		if name != "-" {
			if file, err = os.Open(name); err != nil {
				read <- err
				return
			}
			defer file.Close()
		}
		data, err = io.ReadAll(io.LimitReader(file, int64(appspec.MaxStdin)+1))
		read <- err
	}()
	select {
	case err := <-read:
		return data, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// passOnStatus ends the command as its one program ended.
func (inv *invocation) passOnStatus(report *pb.ApplicationReport, tasks *appspec.Group) error {
	var master, last *pb.ContainerStatus
	for _, c := range report.GetContainers() {
		if isTask(c) {
			last = c
		} else {
			master = c
		}
	}
	// Anything else, such as a kill or a master that died, is not the program's doing.
	if appstatus.Standing(report) != "FAILED" || last == nil || master.GetReason() != pb.ExitReason_EXIT_REASON_COMPLETED {
		return appstatus.Verdict(report)
	}
	// The program's standard error has been passed on already, so the message leaves it out.
	// If the program simply exited with a status, there is nothing to add at all.
	const stderrFollows = "; its standard error ends:"
	if cause, _, _ := strings.Cut(last.GetDiagnostics(), stderrFollows); cause != fmt.Sprint("exited with status ", last.GetExitCode()) {
		message, _, _ := strings.Cut(report.GetDiagnostics(), stderrFollows)
		inv.Console.Note("bobbin: %s", message)
		if last.GetExitCode() == statusNotFound && tasks.Image == "" {
			inv.adviseOnMissing(tasks.Command[0])
		}
	}
	return command.ExitStatus(cmp.Or(max(last.GetExitCode(), 0), 1))
}

// statusNotFound is a container's status, as it is a shell's, for a missing program.
const statusNotFound = 127

// adviseOnMissing knows the two usual reasons why a node does not find a program.
func (inv *invocation) adviseOnMissing(program string) {
	if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() {
		inv.Console.Note("It is on this machine. Bring it along: --file %s -- ./%s", program, filepath.Base(program))
	} else if strings.ContainsAny(program, " |;") {
		inv.Console.Note("To run a command line, name a shell: -- sh -c '...'")
	}
}

func isTask(c *pb.ContainerStatus) bool { return c.GetRole() == pb.ContainerRole_CONTAINER_ROLE_TASK }
