package job

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/keyfield"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// NativeWorkerBuiltin is the only worker that runs native commands. Its name
// tells the cluster so.
const NativeWorkerBuiltin = WorkerBuiltin + protocol.NativeSuffix

// DefaultStreamReducers is Hadoop's number, since a script written for it may count on seeing every key.
const DefaultStreamReducers = 1

// Limits of a [Stream].
const (
	MaxCommandBytes = 64 * resource.KiB
	MaxSeparator    = 64
)

// A Role is what a program does in a streaming job. It also names its module.
type Role string

// The roles.
const (
	Mapper   Role = "mapper"
	Combiner Role = "combiner"
	Reducer  Role = "reducer"
)

// Roles lists them in the order that they run.
var Roles = [...]Role{Mapper, Combiner, Reducer}

// A Stream is a job of programs that read and print lines, as in Hadoop Streaming.
// They find the job's parameters in their environment.
type Stream struct {
	// Programs lacks the roles that pass their lines on unchanged.
	Programs map[Role]Program
	MapOnly  bool // there is no shuffle, and so no combiner or reducer
	// Aggregate has the worker do the work of both, as Hadoop's -reducer aggregate does.
	Aggregate bool

	// InputKeySeparator, if set, ends the key of an input line. A mapper gets MapInputSeparator in its place.
	InputKeySeparator, MapInputSeparator string

	MapOutput, ReduceOutput KeyRule
	// These go between a key and its value: for a reducer, and in the output.
	ReduceInputSeparator, OutputSeparator string

	// Order and Partition are key options, over fields that FieldSeparator
	// parts. Empty, they take the whole key as it is.
	Order, Partition, FieldSeparator string

	IgnoreStatus bool // a program may exit with any status
	ZeroBytes    bool // the input is text, even if it has the zero bytes that mark binary data
}

// A Program is a shell command line or a WASI module.
type Program struct {
	Shell string

	Argv   []string
	Digest string // of the blob that is the module
	Member string // if set, the blob is a zip that holds it
}

func (p Program) String() string { return cmp.Or(p.Shell, strings.Join(p.Argv, " ")) }

// A KeyRule says that a line's key ends at a separator, after so many fields.
type KeyRule struct {
	Separator string
	Fields    int
}

// NewStream returns a job that only sorts its lines, with Hadoop's defaults.
func NewStream() *Stream {
	firstTab := KeyRule{"\t", 1}
	return &Stream{
		Programs: map[Role]Program{}, MapOutput: firstTab, ReduceOutput: firstTab,
		MapInputSeparator: "\t", ReduceInputSeparator: "\t", OutputSeparator: "\t", FieldSeparator: "\t",
	}
}

// SetBundle makes s run the bundle that has the given digest and manifest.
func (s *Spec) SetBundle(digest string, manifest bundle.Manifest) {
	s.Bundle, s.Language, s.Process = digest, manifest.Language, manifest.Process
	if len(manifest.Programs) == 0 {
		return
	}
	s.Stream, s.Reducers = NewStream(), cmp.Or(s.Reducers, DefaultStreamReducers)
	for role, argv := range manifest.Programs {
		s.Stream.Programs[Role(role)] = Program{Argv: argv, Digest: digest, Member: bundle.ProgramMember(role)}
	}
}

// Native reports whether a program is a shell command. A nil Stream has none.
func (s *Stream) Native() bool {
	if s == nil {
		return false
	}
	for _, p := range s.Programs {
		if p.Shell != "" {
			return true
		}
	}
	return false
}

func (s *Stream) validate(params map[string]string) error {
	if s == nil {
		return nil
	}
	for role, p := range s.Programs {
		if text := p.String(); text == "" || resource.Bytes(len(text)) > MaxCommandBytes || strings.ContainsRune(text, 0) {
			return fmt.Errorf("the %s must be a command of 1 byte to %v, without NUL: put a longer one in a file", role, MaxCommandBytes)
		}
	}
	for name, value := range params {
		if strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) || resource.Bytes(len(name)+len(value)) > MaxCommandBytes {
			return fmt.Errorf("the variable %.40q must be at most %v, without NUL: put more in a file", name, MaxCommandBytes)
		}
	}
	for _, separator := range []string{
		cmp.Or(s.InputKeySeparator, "\t"), cmp.Or(s.MapInputSeparator, "\t"), s.MapOutput.Separator, s.FieldSeparator,
		s.ReduceInputSeparator, s.ReduceOutput.Separator, cmp.Or(s.OutputSeparator, "\t"),
	} {
		if separator == "" || len(separator) > MaxSeparator || strings.Contains(separator, "\n") {
			return fmt.Errorf("the separator %.80q must be 1 to %d bytes, without a line break", separator, MaxSeparator)
		}
	}
	if s.MapOutput.Fields < 1 || s.ReduceOutput.Fields < 1 {
		return errors.New("a key must have at least 1 field")
	}
	_, order := keyfield.Parse(s.Order, s.FieldSeparator)
	_, partition := keyfield.Parse(s.Partition, s.FieldSeparator)
	return cmp.Or(order, partition)
}

// equip gives a worker's launch what it needs to run the programs.
func (s *Stream) equip(worker *bobbinv1.Launch) {
	if s.Native() {
		worker.GetBuiltin().Name = NativeWorkerBuiltin
	}
	for _, role := range Roles {
		if p, ok := s.Programs[role]; ok && p.Shell == "" {
			worker.Modules = append(worker.Modules, &bobbinv1.Module{Name: string(role), Digest: p.Digest, Member: p.Member})
		}
	}
}
