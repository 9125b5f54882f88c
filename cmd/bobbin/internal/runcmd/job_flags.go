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
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/amsdk/environment"
	"github.com/bobbin-run/bobbin/cluster"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/frameworks/appspec"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// jobFlags are the flags of the commands that run a MapReduce job.
type jobFlags struct {
	job.Flags
	files       []string
	transfer    transferFlags
	native      bool
	environment string
	// requirements holds those of a Python job. It is fromSource if the user has its folder, and not only a bundle.
	requirements fs.FS
	fromSource   bool
	// options are what the application's report says was asked for.
	options []*pb.JobOption
}

// noteOptions takes the flags that the ResourceManager knows too, but for the paths.
func (f *jobFlags) noteOptions(given *pflag.FlagSet) {
	shared := cluster.JobOptions()
	given.Visit(func(flag *pflag.Flag) {
		if shared.Lookup(flag.Name) == nil || flag.Name == "input" || flag.Name == "output" {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			f.options = append(f.options, &pb.JobOption{Name: flag.Name, Value: strings.ToValidUTF8(value, "?")})
		}
	})
}

// describe returns the job for its report, or nil if it is no bundle, or is too long to be of use there.
func (f *jobFlags) describe(name string, moved job.Transfer) *pb.Job {
	const longest = 64 << 10
	text := func(s string) string { return strings.ToValidUTF8(s, "?") }
	j := &pb.Job{Bundle: text(name), Digest: f.Spec.Bundle}
	for _, in := range f.Spec.Selected() {
		path := text(strings.TrimSuffix(in.Path+"/"+in.Pattern, "/"))
		if moved.Inputs != "" && !storage.IsURL(path) {
			j.Uploads = append(j.Uploads, &pb.JobUpload{Path: path, Input: in.Name})
		} else {
			j.Options = append(j.Options, &pb.JobOption{Name: "input", Value: strings.TrimPrefix(in.Name+"=", "=") + path})
		}
	}
	if !moved.Output {
		j.Options = append(j.Options, &pb.JobOption{Name: "output", Value: text(f.Spec.Output)})
	}
	j.Options = append(j.Options, f.options...)
	for _, file := range f.Spec.Files {
		if !file.Archive {
			j.Uploads = append(j.Uploads, &pb.JobUpload{Digest: file.Digest, Path: file.Path, SideFile: true})
		}
	}
	if f.Spec.Stream != nil || proto.Size(j) > longest {
		return nil
	}
	return j
}

// registerLocal adds the flags that name this machine's files, beyond a job's data.
func (f *jobFlags) registerLocal(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.files, "file", nil, "send a file or a folder to every task, as `SRC[:DEST]`; may be repeated")
	registerEnvironment(cmd, &f.environment)
	f.transfer.register(cmd)
}

// complete makes a valid spec of the flags, or returns a usage error.
func (f *jobFlags) complete() error {
	if err := f.Complete(thisDisk{}); err != nil {
		return command.UsageError{Err: err}
	}
	return nil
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
	here := f.transfer.here(f.Spec)
	if err := checkJobPaths(here, inv.Cluster == ""); err != nil {
		return err
	}
	if err := f.checkOverwrite(code); err != nil {
		return err
	}
	if here.Explain || here.Output == "" {
		return run()
	}
	undo, err := makeParents(f.Spec.Output)
	if err != nil {
		err = fmt.Errorf("output %s: %w", f.Spec.Output, err)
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
	t := &transfer{inv: inv, flags: f.transfer, queue: submit.Queue}
	return work{
		paths: append([]string{f.Spec.Output}, f.Spec.Inputs...),
		prepare: func(ctx context.Context, c *client.Client) (*pb.Submission, error) {
			f.Spec.Files = nil // of an earlier submission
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
			submission, err := t.submission(ctx, c, f.Spec)
			if err == nil {
				submission.Name, submission.Job = name, f.describe(name, t.spec.Transfer)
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
		f.Spec.Files = append(f.Spec.Files, job.File{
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
	return checkOutput(spec.Output, spec.Overwrite, local)
}

// checkOutput says why a folder on this machine cannot become an output. Permissions count only if it is local.
func checkOutput(output string, overwrite, local bool) error {
	if err := checkReplaceable(output); err != nil {
		return err
	}
	switch _, err := os.Lstat(output); {
	case err == nil && overwrite:
		if !isJobOutput(output) {
			return fmt.Errorf("output %s has no %s, and --overwrite replaces only the output of a job: "+
				"remove it yourself, or name another", output, storage.SuccessMarker)
		}
	case err == nil:
		return fmt.Errorf("output %s already exists: remove it, name a new folder, or add --overwrite", output)
	case !errors.Is(err, fs.ErrNotExist) && (local || !errors.Is(err, fs.ErrPermission)):
		return fmt.Errorf("output %s: %w", output, command.Cause(err))
	}
	parent := filepath.Dir(output)
	if err := unix.Access(parent, unix.W_OK); local && err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("output %s cannot be created in %s: %w", output, parent, err)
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
