package runcmd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/amsdk/environment"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/frameworks/appspec"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// jobFlags are the flags of the commands that run a MapReduce job.
type jobFlags struct {
	spec          job.Spec
	params, files []string
	transfer      transferFlags
	native        bool
	environment   string
	// requirements holds those of a Python job. It is fromSource if the user has its folder, and not only a bundle.
	requirements fs.FS
	fromSource   bool
}

func (f *jobFlags) register(cmd *cobra.Command) {
	f.spec = job.Spec{}.WithDefaults()
	spec, flags := &f.spec, cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&spec.Inputs, "input", nil,
		"file, folder, glob, or s3:// or hdfs:// URL to read, as `[NAME=]PATH`; may be repeated")
	flags.StringVar(&spec.Output, "output", "", "`folder` to create, or its URL")
	flags.BoolVar(&spec.Overwrite, "overwrite", false, "replace the output of an earlier job, once this one has succeeded")
	flags.Var(&spec.Compression, "compress", "compress the output, with gzip or zstd")
	flags.StringArrayVar(&f.files, "file", nil, "send a file or a folder to every task, as `SRC[:DEST]`; may be repeated")
	flags.IntVar(&spec.Reducers, "reducers", 0, "number of reduce tasks, and so of output files (default: by the input's size)")
	flags.Var((*resource.DataSize)(&spec.SplitSize), "split-size", "input for one map task (default: by the input's size)")
	flags.Var(&spec.Memory, "memory", "size of each worker's container; Python's default is "+job.DefaultPythonMemory.String())
	flags.Var((*resource.DataSize)(&spec.SortBuffer), "sort-buffer",
		"records that a task holds before it spills to disk (default: by --memory)")
	flags.DurationVar(&spec.TaskTimeout, "task-timeout", spec.TaskTimeout, "how long a task may go without progress")
	flags.IntVar(&spec.MaxAttempts, "max-attempts", spec.MaxAttempts, "how often a task may fail before the job does")
	registerEngine(cmd, &spec.Engine)
	registerEnvironment(cmd, &f.environment)
	f.transfer.register(cmd)
}

func registerEngine(cmd *cobra.Command, engine *string) {
	cmd.Flags().StringVar(engine, "engine", "", "`name` of what runs wasm: wazero or wasmtime (default: the fastest that the node has)")
}

// complete makes a valid spec of the flags, or returns a usage error.
func (f *jobFlags) complete(cmd *cobra.Command) (err error) {
	// In a spec, zero stands for the default, which is not what someone who types it means.
	for _, name := range []string{"reducers", "split-size", "memory", "sort-buffer", "task-timeout", "max-attempts"} {
		flag := cmd.Flag(name)
		isZero := strings.TrimRight(flag.Value.String(), "Bs") == "0" // 0, 0B or 0s
		if flag.Changed && isZero {
			return command.Usagef("--%s must be above zero; leave it out for the default", name)
		}
	}
	spec := &f.spec
	if !cmd.Flag("memory").Changed {
		spec.Memory = 0 // The default depends on the job's language.
	}
	spec.Params = map[string]string{}
	for _, param := range f.params {
		name, value, ok := strings.Cut(param, "=")
		if !ok {
			return command.Usagef("--param %q has no value: write it as NAME=VALUE", param)
		}
		spec.Params[name] = value
	}
	for i, entry := range spec.Inputs {
		path, selection := parseInput(entry)
		if spec.Inputs[i], err = dataPath("--input", path); err != nil {
			return command.UsageError{Err: err}
		}
		spec.Selections = append(spec.Selections, selection)
	}
	if spec.Output != "" {
		spec.Output, err = dataPath("--output", spec.Output)
	}
	if err == nil {
		err = spec.Validate()
	}
	if err != nil {
		return command.UsageError{Err: err}
	}
	return nil
}

// parseInput reads [NAME=]PATH, where the path may be a glob. A file that exists under
// the name as typed, such as year=2026 or a[1].txt, is taken as a plain path.
func parseInput(entry string) (path string, s job.Selection) {
	exists := func(path string) bool {
		_, err := os.Lstat(path)
		return err == nil
	}
	top, _, _ := strings.Cut(entry, "/")
	if name, rest, ok := strings.Cut(entry, "="); ok && abi.ValidName(name) && !exists(top) {
		if base, _ := mapreduce.SplitGlob(rest); base != "." || !matchesHere(top) {
			s.Name, entry = name, rest
		}
	}
	if !exists(command.ExpandHome(entry)) {
		entry, s.Pattern = mapreduce.SplitGlob(entry)
	}
	return entry, s
}

func matchesHere(pattern string) bool {
	matches, _ := filepath.Glob(pattern) // a malformed pattern matches nothing
	return matches != nil
}

// withPaths calls run if the job's paths look right, with the folders above its output in place.
// The job's code is the local files and folders that it is made from.
func (f *jobFlags) withPaths(inv *invocation, code []string, run func() error) error {
	for _, entry := range f.files {
		file := appspec.ParseFile("", entry)
		if err := file.Validate(); err != nil {
			return command.Usagef("--file %s: %v", entry, err)
		}
		if _, err := os.Stat(file.Source); err != nil {
			return fmt.Errorf("--file %s: %w", entry, command.Cause(err))
		}
	}
	if f.environment != "" {
		if err := environment.Check(f.environment); err != nil {
			return err
		}
		code = append(code, f.environment)
	}
	sweepDownloads()
	here := f.transfer.here(f.spec)
	if err := checkJobPaths(here, inv.Cluster == ""); err != nil {
		return err
	}
	if err := f.checkOverwrite(code); err != nil {
		return err
	}
	if here.Explain || here.Output == "" {
		return run()
	}
	undo, err := makeParents(f.spec.Output)
	if err != nil {
		err = fmt.Errorf("output %s: %w", f.spec.Output, err)
	} else {
		err = run()
	}
	if err != nil {
		undo()
	}
	return err
}

// A codeUploader uploads what a job runs, and returns the name of the application.
type codeUploader func(context.Context, *client.Client) (name string, _ error)

// work is the job as [invocation.submit] takes it.
func (f *jobFlags) work(inv *invocation, submit submitFlags, code codeUploader) work {
	t := &transfer{inv: inv, flags: f.transfer, queue: submit.queue}
	return work{
		paths: append([]string{f.spec.Output}, f.spec.Inputs...),
		prepare: func(ctx context.Context, c *client.Client) (*pb.Submission, error) {
			f.spec.Files = nil // of an earlier submission
			name, err := code(ctx, c)
			if err == nil {
				err = f.upload(ctx, c)
			}
			if err == nil {
				err = f.uploadEnvironment(ctx, inv, c)
			}
			if err != nil {
				return nil, err
			}
			submission, err := t.submission(ctx, c, f.spec)
			if err == nil {
				submission.Name = name
			}
			return submission, err
		},
		settle: t.settle,
	}
}

// upload stores the side files on the cluster, and adds them to the spec.
func (f *jobFlags) upload(ctx context.Context, c *client.Client) error {
	for _, entry := range f.files {
		file, err := appspec.ParseFile("", entry).Upload(ctx, c)
		if err != nil {
			return fmt.Errorf("--file %s: %w", entry, err)
		}
		f.spec.Files = append(f.spec.Files, job.File{
			Digest: file.Digest, Path: file.Path, Archive: file.Archive, Executable: file.Executable,
		})
	}
	return nil
}

// isJobOutput reports whether dir can be replaced without the loss of anything but a job's results.
func isJobOutput(dir string) bool {
	if _, err := os.Lstat(filepath.Join(dir, storage.SuccessMarker)); err == nil {
		return true
	}
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}

// checkJobPaths finds the commonest mistakes before anything is built. A cluster's
// nodes may be allowed more than this process, so permissions count only for a local run.
func checkJobPaths(spec job.Spec, local bool) error {
	matters := func(err error) bool { return err != nil && (local || !errors.Is(err, fs.ErrPermission)) }
	advice := ""
	if !local {
		advice = " (if only the cluster's nodes have it, add --remote-paths)"
	}
	for _, path := range spec.Inputs {
		if storage.IsURL(path) { // The master looks, with the user's credential.
			continue
		}
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("input %s does not exist%s", path, advice)
		case matters(err):
			return fmt.Errorf("input %s: %w", path, command.Cause(err))
		case err == nil && !info.IsDir() && !info.Mode().IsRegular():
			return fmt.Errorf("input %s is a pipe or a device: tasks read their parts at once, so save it to a file first", path)
		}
	}
	for _, selection := range spec.Selected() {
		if selection.Pattern != "" && local && !storage.IsURL(selection.Path) {
			if _, err := mapreduce.WalkInputs(storage.Local{}, []mapreduce.Input{selection}); err != nil {
				return err
			}
		}
	}
	if storage.IsURL(spec.Output) || spec.Explain || spec.Output == "" {
		return nil
	}
	if err := checkReplaceable(spec.Output); err != nil {
		return err
	}
	switch _, err := os.Lstat(spec.Output); {
	case err == nil && spec.Overwrite:
		if !isJobOutput(spec.Output) {
			return fmt.Errorf("output %s has no %s, and --overwrite replaces only the output of a job: "+
				"remove it yourself, or name another", spec.Output, storage.SuccessMarker)
		}
	case err == nil:
		return fmt.Errorf("output %s already exists: remove it, name a new folder, or add --overwrite", spec.Output)
	case !errors.Is(err, fs.ErrNotExist) && matters(err):
		return fmt.Errorf("output %s: %w", spec.Output, command.Cause(err))
	}
	parent := filepath.Dir(spec.Output)
	if err := unix.Access(parent, unix.W_OK); local && err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("output %s cannot be created in %s: %w", spec.Output, parent, err)
	}
	return nil
}

// makeParents creates the folders above path. undo removes those of them that are still empty.
func makeParents(path string) (undo func(), err error) {
	var missing []string
	for dir := filepath.Dir(path); !storage.IsURL(path); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, dir)
	}
	if missing != nil {
		err = os.MkdirAll(missing[0], 0o777)
	}
	return func() {
		for _, dir := range missing {
			_ = os.Remove(dir) // it may hold another job's output by now
		}
	}, err
}
