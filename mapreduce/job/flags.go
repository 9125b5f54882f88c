package job

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
)

// Flags turn what a user types, on a command line or in a form, into a [Spec].
type Flags struct {
	Spec Spec
	// Params are NAME=VALUE.
	Params []string

	set *pflag.FlagSet
}

// A Disk is where a user's paths are, as far as that decides what they mean.
type Disk interface {
	// Exists reports whether a file has just that name, and Matches whether a glob has a match.
	Exists(path string) bool
	Matches(glob string) bool
	// Absolute returns the full form of a path that was given to a flag.
	Absolute(flag, path string) (string, error)
}

// Register adds the flags of every job to a set.
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.Spec, f.set = Spec{}.WithDefaults(), flags
	spec := &f.Spec
	flags.SortFlags = false
	flags.StringArrayVar(&spec.Inputs, "input", nil,
		"file, folder, glob, or s3:// or hdfs:// URL to read, as `[NAME=]PATH`; may be repeated")
	flags.StringVar(&spec.Output, "output", "", "`folder` to create, or its URL")
	flags.BoolVar(&spec.Overwrite, "overwrite", false, "replace the output of an earlier job, once this one has succeeded")
	flags.Var(&spec.Compression, "compress", "compress the output, with gzip or zstd")
	flags.IntVar(&spec.Reducers, "reducers", 0, "number of reduce tasks, and so of output files (default: by the input's size)")
	flags.Var((*resource.DataSize)(&spec.SplitSize), "split-size", "input for one map task (default: by the input's size)")
	flags.Var(&spec.Memory, "memory", "size of each worker's container; Python's default is "+DefaultPythonMemory.String())
	flags.Var((*resource.DataSize)(&spec.SortBuffer), "sort-buffer",
		"records that a task holds before it spills to disk (default: by --memory)")
	flags.DurationVar(&spec.TaskTimeout, "task-timeout", spec.TaskTimeout, "how long a task may go without progress")
	flags.IntVar(&spec.MaxAttempts, "max-attempts", spec.MaxAttempts, "how often a task may fail before the job does")
	flags.StringVar(&spec.Engine, "engine", "", "`name` of what runs wasm: wazero or wasmtime (default: the fastest that the node has)")
}

// RegisterForBundle is [Flags.Register] with the flags of a job that has a bundle.
func (f *Flags) RegisterForBundle(flags *pflag.FlagSet) {
	f.Register(flags)
	flags.StringArrayVar(&f.Params, "param", nil, "`NAME=VALUE` for the job to read; may be repeated")
	flags.Int64Var(&f.Spec.SkipBadRecords, "skip-bad-records", 0,
		"set aside up to `N` malformed records in the output's _bad-records, instead of failing")
	flags.BoolVar(&f.Spec.NoInput, "no-input", false, "the job makes its own data")
	flags.BoolVar(&f.Spec.Incremental, "incremental", false, "keep each task's result, and reuse those of earlier runs that still hold")
	flags.BoolVar(&f.Spec.Explain, "explain", false, "print the job's stages and tasks, and run none of them")
}

// Complete makes a valid spec of the flags, once they are parsed. Call it once.
func (f *Flags) Complete(disk Disk) (err error) {
	// In a spec, zero stands for the default, which is not what someone who types it means.
	for _, name := range []string{"reducers", "split-size", "memory", "sort-buffer", "task-timeout", "max-attempts"} {
		flag := f.set.Lookup(name)
		isZero := strings.TrimRight(flag.Value.String(), "Bs") == "0" // 0, 0B or 0s
		if flag.Changed && isZero {
			return fmt.Errorf("--%s must be above zero; leave it out for the default", name)
		}
	}
	spec := &f.Spec
	if !f.set.Changed("memory") {
		spec.Memory = 0 // The default depends on the job's language.
	}
	spec.Params = map[string]string{}
	for _, param := range f.Params {
		name, value, ok := strings.Cut(param, "=")
		if !ok {
			return fmt.Errorf("--param %.100q has no value: write it as NAME=VALUE", param)
		}
		if strings.HasSuffix(name, " ") { // as in "mode = fancy"
			value = strings.TrimLeft(value, " ")
		}
		spec.Params[strings.TrimSpace(name)] = value
	}
	for i, entry := range spec.Inputs {
		path, selection := ParseInput(disk, entry)
		if spec.Inputs[i], err = DataPath(disk, "--input", path); err != nil {
			return err
		}
		spec.Selections = append(spec.Selections, selection)
	}
	if spec.Output != "" {
		if spec.Output, err = DataPath(disk, "--output", spec.Output); err != nil {
			return err
		}
	}
	return spec.Validate()
}

// ParseInput reads [NAME=]PATH, where the path may be a glob. A file that exists under
// the name as typed, such as year=2026 or a[1].txt, is taken as a plain path.
func ParseInput(disk Disk, entry string) (path string, s Selection) {
	top, _, _ := strings.Cut(entry, "/")
	if name, rest, ok := strings.Cut(entry, "="); ok && abi.ValidName(name) && !disk.Exists(top) {
		if base, _ := input.SplitGlob(rest); base != "." || !disk.Matches(top) {
			s.Name, entry = name, rest
		}
	}
	if !disk.Exists(entry) {
		entry, s.Pattern = input.SplitGlob(entry)
	}
	return entry, s
}

// DataPath returns a job's input or output as the cluster takes it.
func DataPath(disk Disk, flag, path string) (string, error) {
	if local, ok := strings.CutPrefix(path, "file:///"); ok {
		return disk.Absolute(flag, "/"+local)
	}
	if !storage.IsURL(path) {
		return disk.Absolute(flag, path)
	}
	u, err := storage.ParseURL(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	u.Path = strings.TrimRight(u.Path, "/")
	return u.String(), nil
}
