package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/mapreduce/job"
	"github.com/bobbin-run/bobbin/internal/storage"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newRunCommand(inv *invocation) *cobra.Command {
	var (
		submit submitFlags
		spec   = job.Spec{}.WithDefaults()
		params []string
		remote bool
	)
	cmd := &cobra.Command{
		Use:   "run JOB --input PATH --output DIR",
		Short: "Run a MapReduce job",
		Long: `Run a MapReduce job. JOB is a folder of Go source, a bundle from "bobbin build",
or a bundle on the cluster, as [OWNER/]NAME[@VERSION].

Without --cluster the job runs on an embedded cluster, which ends with it.
The output is a new folder of part-* files and _SUCCESS. It appears only if the job succeeds.`,
		Example: `  bobbin run ./wordcount --input books --output counts
  bobbin run grep@3 --input /data/logs --output /data/hits --param pattern=ERROR --queue etl`,
		Args: arity(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := submit.check(inv); err != nil {
				return err
			}
			// In a spec, zero stands for the default, which is not what someone who types it means.
			for _, name := range []string{"reducers", "split-size", "memory", "sort-buffer", "task-timeout", "max-attempts"} {
				if flag := cmd.Flag(name); flag.Changed && strings.TrimRight(flag.Value.String(), "Bs") == "0" {
					return usagef("--%s must be above zero; leave it out for the default", name)
				}
			}
			if err := completeSpec(&spec, params); err != nil {
				return usageError{err}
			}
			if remote {
				return inv.runJob(cmd.Context(), args[0], spec, submit)
			}
			if err := checkJobPaths(spec, inv.cluster == ""); err != nil {
				return err
			}
			undo, err := makeParents(spec.Output)
			if err != nil {
				err = fmt.Errorf("output %s: %w", spec.Output, err)
			} else {
				err = inv.runJob(cmd.Context(), args[0], spec, submit)
			}
			if err != nil {
				undo()
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&spec.Inputs, "input", nil, "`path` of a file or a folder to read, or an s3:// or hdfs:// URL; may be repeated")
	flags.StringVar(&spec.Output, "output", "", "`folder` to create, or its URL")
	flags.StringArrayVar(&params, "param", nil, "`NAME=VALUE` for the job to read; may be repeated")
	flags.IntVar(&spec.Reducers, "reducers", 0, "number of reduce tasks, and so of output files (default: by the input's size)")
	flags.Var(&spec.SplitSize, "split-size", "input for one map task (default: by the input's size)")
	flags.Var(&spec.Memory, "memory", "size of each worker's container")
	flags.Var(&spec.SortBuffer, "sort-buffer", "records that a task holds before it spills to disk (default: by --memory)")
	flags.DurationVar(&spec.TaskTimeout, "task-timeout", spec.TaskTimeout, "how long a task may go without progress")
	flags.IntVar(&spec.MaxAttempts, "max-attempts", spec.MaxAttempts, "how often a task may fail before the job does")
	flags.BoolVar(&remote, "remote-paths", false, "the paths exist on the cluster's nodes only: do not look for them here")
	flags.Lookup("split-size").DefValue, flags.Lookup("sort-buffer").DefValue = "", "" // the help would show 0B
	submit.register(cmd)
	return cmd
}

// completeSpec adds the parameters to spec, makes its paths absolute, and validates it.
func completeSpec(spec *job.Spec, params []string) (err error) {
	spec.Params = map[string]string{}
	for _, param := range params {
		name, value, ok := strings.Cut(param, "=")
		if !ok {
			return fmt.Errorf("--param %q has no value: write it as NAME=VALUE", param)
		}
		spec.Params[name] = value
	}
	for i, input := range spec.Inputs {
		if spec.Inputs[i], err = dataPath("--input", input); err != nil {
			return err
		}
	}
	if spec.Output != "" {
		if spec.Output, err = dataPath("--output", spec.Output); err != nil {
			return err
		}
	}
	return spec.Validate()
}

func absolute(flag, path string) (string, error) {
	switch {
	case path == "":
		return "", fmt.Errorf("%s is empty", flag)
	case strings.Contains(path, "://"):
		return "", fmt.Errorf("%s %s is a URL: give the path of a file or a folder", flag, path)
	}
	return filepath.Abs(path)
}

// checkJobPaths finds the commonest mistakes before anything is built. A cluster's
// nodes may be allowed more than this process, so permissions count only for a local run.
func checkJobPaths(spec job.Spec, local bool) error {
	matters := func(err error) bool { return err != nil && (local || !errors.Is(err, fs.ErrPermission)) }
	advice := ""
	if !local {
		advice = " (if only the cluster's nodes have it, add --remote-paths)"
	}
	for _, input := range spec.Inputs {
		if storage.IsURL(input) { // The master looks, with the user's credential.
			continue
		}
		info, err := os.Stat(input)
		switch {
		case errors.Is(err, fs.ErrNotExist) && strings.ContainsAny(input, "*?["):
			return fmt.Errorf("input %s does not exist, and patterns are not expanded: name the folder, or repeat --input", input)
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("input %s does not exist%s", input, advice)
		case matters(err):
			return fmt.Errorf("input %s: %w", input, cause(err))
		case err == nil && !info.IsDir() && !info.Mode().IsRegular():
			return fmt.Errorf("input %s is a pipe or a device: tasks read their parts at once, so save it to a file first", input)
		}
	}
	if storage.IsURL(spec.Output) {
		return nil
	}
	switch _, err := os.Lstat(spec.Output); {
	case err == nil:
		return fmt.Errorf("output %s already exists: remove it, or name a new folder", spec.Output)
	case !errors.Is(err, fs.ErrNotExist) && matters(err):
		return fmt.Errorf("output %s: %w", spec.Output, cause(err))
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

func (inv *invocation) runJob(ctx context.Context, source string, spec job.Spec, flags submitFlags) error {
	var data []byte
	pushed := inv.isPushed(source)
	if !pushed {
		var err error
		if data, err = inv.loadJob(ctx, source); err != nil {
			return err
		}
	}
	return inv.submit(ctx, flags, work{paths: append([]string{spec.Output}, spec.Inputs...), prepare: func(ctx context.Context, c *client.Client) (_ *pb.Submission, err error) {
		name := jobName(source)
		if pushed {
			var found *pb.Bundle
			found, err = findPushed(ctx, c, source)
			spec.Bundle, name = found.GetDigest(), fmt.Sprint(found.GetName(), "@", found.GetVersion())
		} else {
			spec.Bundle, err = c.Upload(ctx, bytes.NewReader(data), int64(len(data)))
		}
		if err != nil {
			return nil, err
		}
		submission, err := spec.Submission()
		if err == nil {
			submission.Name = name
		}
		return submission, err
	}})
}

// isPushed reports whether source can only mean a bundle on the cluster. A local path goes first.
func (inv *invocation) isPushed(source string) bool {
	_, err := os.Lstat(source)
	return errors.Is(err, fs.ErrNotExist) && inv.cluster != "" && strings.IndexAny(source, "./") != 0 && strings.Count(source, "/") < 2
}

func findPushed(ctx context.Context, c *client.Client, reference string) (*pb.Bundle, error) {
	found, err := c.FindBundle(ctx, reference)
	if code := connect.CodeOf(err); code == connect.CodeNotFound || code == connect.CodeInvalidArgument {
		return nil, fmt.Errorf("%s is no file or folder here, and on the cluster: %w", reference, err)
	}
	return found, err
}
