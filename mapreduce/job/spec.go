// Package job describes a MapReduce job as a client hands it to the cluster.
// Clients and the master share it, so it knows nothing of how a job runs.
package job

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/output"
)

// Defaults for the fields of a [Spec] that are left zero.
const (
	DefaultMemory      = 256 * resource.MiB
	DefaultTaskTimeout = 10 * time.Minute
	DefaultMaxAttempts = 4
)

// Limits that [Spec.Validate] holds a job to.
const (
	MaxInputs      = 10_000
	MaxReducers    = 2_000
	MaxAttempts    = 100
	MaxParamBytes  = 256 * resource.KiB
	MinMemory      = 64 * resource.MiB
	MinSortBuffer  = 4 * resource.KiB
	MinTaskTimeout = 100 * time.Millisecond
)

// A Spec is one run of a job.
type Spec struct {
	Bundle string   // digest of the bundle in the cluster's blob store
	Inputs []string // absolute paths or URLs of files and folders
	Output string   // absolute path or URL of a folder that does not exist yet
	Params map[string]string
	// Overwrite lets Output exist. It is replaced when the job commits, and not before.
	Overwrite bool
	// Selections[i] gives Inputs[i] a name or a pattern. The list may be shorter than Inputs.
	Selections     []Selection
	NoInput        bool   // the job makes its own data
	Files          []File // for the workers' working directories
	Compression    output.Compression
	SkipBadRecords int64 // how many malformed records may be set aside
	// Explain has the master print the plan, and run none of it. Output is not used.
	Explain bool
	// CheckOutput has a job that is only explained fail if it could not use its Output.
	CheckOutput bool
	// Incremental reuses the results of earlier runs. It compares itself with the last that had the same Name.
	Incremental bool
	Name        string
	// Language and Process are those of Bundle's manifest.
	Language string
	Process  *bundle.Process
	// Stream, if set, is the job in place of Bundle.
	Stream   *Stream
	Transfer Transfer
	// Engine runs the job's wasm: "wazero", "wasmtime", or "" for the fastest that each node has.
	Engine string
	// Environment, if set, is shown to the workers of a job that is no wasm.
	Environment *Environment

	Reducers    int            // partitions of every shuffle; zero lets the master choose
	SplitSize   resource.Bytes // input for one map task; zero lets the master choose
	Memory      resource.Bytes // size of a worker's container
	SortBuffer  resource.Bytes // records that a task holds before it spills; zero derives it from Memory
	TaskTimeout time.Duration  // how long a task may go without progress
	MaxAttempts int            // how often a task may fail

	// Staging is the hidden sibling of Output that tasks write into, and that
	// the commit renames. [Spec.Submission] chooses it.
	Staging string
}

// A Selection is the name and the pattern of one of a job's inputs.
type Selection struct {
	Name    string // what the job calls it; empty for its main input
	Pattern string // a glob for the files below it; empty for all
}

// A File is a blob that workers find under a name.
type File struct {
	Digest, Path        string
	Archive, Executable bool
}

// An Environment is a launch's archive, with the platform of the nodes that can run it.
type Environment struct {
	Name, Bin string
	Digests   []string
	Platform  string
}

// DefaultPythonMemory leaves room for an interpreter that has imported pandas.
const DefaultPythonMemory = 512 * resource.MiB

// Selected returns the inputs with their names and patterns.
func (s Spec) Selected() []input.Selection {
	all := make([]input.Selection, len(s.Inputs))
	for i, path := range s.Inputs {
		all[i].Path = path
		if i < len(s.Selections) {
			all[i].Name, all[i].Pattern = s.Selections[i].Name, s.Selections[i].Pattern
		}
	}
	return all
}

// ListInputs returns the files that the job reads, unless its output would replace one of them.
func (s Spec) ListInputs(fsys storage.FS) ([]input.File, error) {
	if s.Explain && !s.Incremental { // No task will read them.
		return input.Find(fsys, s.Selected())
	}
	files, err := input.List(fsys, s.Selected())
	// An output that is downloaded is on the client's disk, and the client checks it.
	if err == nil && s.Overwrite && s.stages() {
		err = input.CheckOverwrite(fsys, s.Output, "input", files)
	}
	return files, err
}

// ChecksOutput reports whether the master only looks at the output, on the nodes' side.
func (s Spec) ChecksOutput() bool { return s.Explain && s.CheckOutput && s.Output != "" }

// WithDefaults returns s with its defaults filled in.
func (s Spec) WithDefaults() Spec {
	if s.Language == bundle.Python {
		s.Memory = cmp.Or(s.Memory, DefaultPythonMemory)
	}
	s.Memory = cmp.Or(s.Memory, DefaultMemory)
	s.TaskTimeout = cmp.Or(s.TaskTimeout, DefaultTaskTimeout)
	s.MaxAttempts = cmp.Or(s.MaxAttempts, DefaultMaxAttempts)
	return s
}

// Validate reports the first setting that is missing or out of range. It does
// not look at the file system or at Bundle, so a client can call it before it
// builds and uploads anything.
func (s Spec) Validate() error {
	s = s.WithDefaults()
	var paramBytes resource.Bytes
	for name, value := range s.Params {
		if name == "" {
			return errors.New("a --param has no name: write it as NAME=VALUE")
		}
		paramBytes += resource.Bytes(len(name) + len(value))
	}
	if err := protocol.CheckEngine(s.Engine); err != nil {
		return err
	}
	switch {
	case s.Reducers < 0 || s.Reducers > MaxReducers:
		return fmt.Errorf("--reducers is %d: give 1 to %d, or leave it out", s.Reducers, MaxReducers)
	case s.SplitSize < 0:
		return errors.New("--split-size is negative")
	case s.Memory < MinMemory:
		return fmt.Errorf("--memory is %v: a worker needs at least %v", s.Memory, MinMemory)
	case s.SortBuffer != 0 && (s.SortBuffer < MinSortBuffer || s.SortBuffer > s.Memory/2):
		return fmt.Errorf("the sort buffer is %v: give %v to %v, half of --memory", s.SortBuffer, MinSortBuffer, s.Memory/2)
	case s.TaskTimeout < MinTaskTimeout:
		return fmt.Errorf("--task-timeout is %v: give at least %v", s.TaskTimeout, MinTaskTimeout)
	case s.MaxAttempts < 1 || s.MaxAttempts > MaxAttempts:
		return fmt.Errorf("a task is given %d attempts: give 1 to %d", s.MaxAttempts, MaxAttempts)
	case s.Process != nil && len(s.Process.Argv) == 0:
		return errors.New("the job's process has no name")
	case s.SkipBadRecords < 0:
		return errors.New("--skip-bad-records is negative")
	case paramBytes > MaxParamBytes:
		return fmt.Errorf("the --param values take %v: the limit is %v", paramBytes, MaxParamBytes)
	}
	return cmp.Or(s.Stream.validate(s.Params), s.validatePaths())
}

func (s Spec) validatePaths() error {
	switch {
	case len(s.Inputs) == 0 && !s.NoInput && !s.Explain:
		return errors.New("the job has no input: name a file or a folder with --input")
	case len(s.Inputs) > 0 && s.NoInput:
		return errors.New("--input and --no-input do not go together")
	case len(s.Inputs) > MaxInputs:
		return fmt.Errorf("the job names %d inputs and the limit is %d: name the folders that hold them", len(s.Inputs), MaxInputs)
	case s.Explain && !s.ChecksOutput():
		return checkPaths(s.Inputs)
	case s.Output == "":
		return errors.New("the job has no output: name a new folder with --output")
	case storage.Dir(s.Output) == s.Output:
		return fmt.Errorf("the output cannot be %s: name a new folder with --output", s.Output)
	}
	for _, path := range s.Inputs {
		if s.Overwrite && strings.HasPrefix(path+"/", s.Output+"/") {
			return fmt.Errorf("--overwrite would remove the input %s: name an output that does not hold it", path)
		}
	}
	return checkPaths(append([]string{s.Output}, s.Inputs...))
}

func checkPaths(paths []string) error {
	for _, path := range paths {
		if err := checkPath(path); err != nil {
			return err
		}
	}
	return nil
}

// The encoding is a version byte and a gob, which unlike JSON keeps paths and
// parameters that are not UTF-8.
const formatVersion = 1

// Encode returns s in the form that [Decode] reads.
func (s Spec) Encode() ([]byte, error) {
	buf := bytes.NewBuffer([]byte{formatVersion})
	if err := gob.NewEncoder(buf).Encode(s); err != nil {
		return nil, fmt.Errorf("encode the job description: %w", err)
	}
	return buf.Bytes(), nil
}

// Decode reads a valid Spec and fills in its defaults.
func Decode(r io.Reader) (Spec, error) {
	var version [1]byte
	if _, err := io.ReadFull(r, version[:]); err != nil {
		return Spec{}, fmt.Errorf("read the job description: %w", err)
	}
	if version[0] != formatVersion {
		return Spec{}, fmt.Errorf("the job description has format %d and this node reads format %d: use the cluster's version of bobbin",
			version[0], formatVersion)
	}
	var s Spec
	if err := gob.NewDecoder(r).Decode(&s); err != nil {
		return Spec{}, fmt.Errorf("read the job description: %w", err)
	}
	return s.WithDefaults(), s.Validate()
}
