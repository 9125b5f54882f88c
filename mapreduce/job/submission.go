package job

import (
	"fmt"
	"unicode/utf8"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// The names under which a node runs the two halves of MapReduce.
const (
	MasterBuiltin = "mapreduce-master"
	WorkerBuiltin = "mapreduce-worker"
)

// ModuleName is what a worker's launch calls the job's wasm module.
const ModuleName = "JOB"

// BundleFolder is where a worker finds the bundle of a job that runs as a process, unpacked.
const BundleFolder = ".bobbin-bundle"

const (
	moduleMember = "modules/job.wasm"
	masterMemory = 256 * resource.MiB
	masterCPU    = resource.Core / 10
)

// Submission returns the application that runs s, without a name or a queue.
// Each call chooses a new staging folder.
func (s Spec) Submission() (*bobbinv1.Submission, error) {
	s = s.WithDefaults()
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if s.stages() {
		s.Staging = storage.NewStaging(s.Output)
	}
	master, err := s.launch(MasterBuiltin)
	if err != nil {
		return nil, err
	}
	if s.stages() {
		s.grantCommit(master)
	} else if s.ChecksOutput() {
		s.grantOutput(master)
	}
	worker, err := s.WorkerLaunch()
	if err != nil {
		return nil, err
	}
	submission := &bobbinv1.Submission{
		Type:           "mapreduce",
		Master:         master,
		MasterResource: protocol.ToProto(resource.Resource{Memory: masterMemory, CPU: masterCPU}),
		TaskResource:   protocol.ToProto(s.WorkerSize()),
		Blobs:          protocol.Blobs(worker),
		NativeTasks:    protocol.RunsNative(worker),
		// An older master would ignore what it does not know of the spec.
		MinFeatureLevel: protocol.FeatureLevel,
	}
	protocol.AddNeeds(submission, worker)
	if s.Process != nil {
		protocol.Need(submission, s.Process.Platform)
	}
	if s.Environment != nil {
		protocol.Need(submission, s.Environment.Platform)
	}
	return submission, nil
}

// stages reports whether the output is written on the nodes' side, through a staging folder.
func (s Spec) stages() bool { return !s.Explain && !s.Transfer.Output }

// WorkerSize is the size of a worker's container.
func (s Spec) WorkerSize() resource.Resource {
	return resource.Resource{Memory: s.Memory, CPU: resource.Core}
}

// WorkerLaunch describes a worker, which can create files only in s.Staging.
func (s Spec) WorkerLaunch() (*bobbinv1.Launch, error) {
	s.Transfer.Expected = nil // Only the master checks them.
	worker, err := s.launch(WorkerBuiltin)
	if err != nil {
		return nil, err
	}
	switch {
	case s.Stream != nil:
		s.Stream.equip(worker)
	case s.Process != nil:
		worker.GetBuiltin().Name = NativeWorkerBuiltin
		worker.Files = []*bobbinv1.File{{Digest: s.Bundle, Path: BundleFolder, Archive: true}}
	default:
		worker.Modules = []*bobbinv1.Module{{Name: ModuleName, Digest: s.Bundle, Member: moduleMember}}
	}
	for _, module := range worker.Modules {
		module.Engine = s.Engine
	}
	if e := s.Environment; e != nil {
		worker.Archives = []*bobbinv1.Archive{{Name: e.Name, Digests: e.Digests, Bin: e.Bin}}
	}
	for _, f := range s.Files {
		mayBeScript := s.Stream != nil && !f.Archive // which must run even if it was saved without the executable bit
		worker.Files = append(worker.Files, &bobbinv1.File{
			Digest: f.Digest, Path: f.Path, Archive: f.Archive, Executable: f.Executable || mayBeScript,
		})
	}
	if s.stages() {
		s.grantAttempts(worker)
	}
	return worker, nil
}

func (s Spec) launch(builtin string) (*bobbinv1.Launch, error) {
	input, err := s.Encode()
	if err != nil {
		return nil, err
	}
	if !utf8.ValidString(s.Output) {
		return nil, fmt.Errorf("the output %q has a name that is not UTF-8: choose another", s.Output)
	}
	launch := &bobbinv1.Launch{
		Payload: &bobbinv1.Launch_Builtin{Builtin: &bobbinv1.BuiltinPayload{Name: builtin}},
		Input:   input,
	}
	for _, path := range s.Inputs {
		if s.Transfer.Inputs == "" || storage.IsURL(path) {
			grant(launch, path, read)
		}
	}
	return launch, nil
}
