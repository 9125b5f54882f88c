// Package mapreduce is the MapReduce framework as a cluster and a client see it:
// the programs that run in containers, the service that runs in nodes, and the
// listing of inputs. Package [github.com/bobbin-run/bobbin/mapreduce/job] describes a run.
package mapreduce

import (
	"context"
	"io"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/preview"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/shuffle"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// RunMaster is the main function of a job's master.
func RunMaster(ctx context.Context) error { return master.Run(ctx) }

// RunWorker is the main function of a worker. The process should not catch
// SIGTERM: a guest that spins would keep it alive.
func RunWorker(ctx context.Context) error { return worker.Run(ctx) }

// RunNativeWorker is [RunWorker] for a job with native code or shell commands.
func RunNativeWorker(ctx context.Context) error { return worker.RunNative(ctx) }

// ShuffleName is the name under which a node must offer [ShuffleService].
const ShuffleName = shuffle.Name

// ShuffleService serves the map outputs that a node keeps.
var ShuffleService = shuffle.Service

// An Input is a path that a job was given to read.
type Input = input.Selection

// An InputFile is one of the files that an [Input] stands for.
type InputFile = input.File

// WalkInputs returns every path to a file that a master would find for the inputs.
func WalkInputs(fsys storage.FS, inputs []Input) ([]InputFile, error) {
	return input.Walk(fsys, inputs)
}

// Fingerprint makes files that [WalkInputs] found ready to be opened.
func Fingerprint(fsys storage.FS, files []InputFile) error { return input.Fingerprint(fsys, files) }

// NewFileIndex returns an empty index, which finds the paths that lead to one file.
func NewFileIndex(fsys storage.FS) input.Index { return input.NewIndex(fsys) }

// CheckOverwrite fails if one of the files is in the output. A message calls them by their role, such as "input".
func CheckOverwrite(fsys storage.FS, output, role string, files []InputFile) error {
	return input.CheckOverwrite(fsys, output, role, files)
}

// SplitGlob cuts a path before its first element that is a pattern.
func SplitGlob(path string) (base, pattern string) { return input.SplitGlob(path) }

// Preview reads the start of a file of a job's output, which may come from anyone.
func Preview(plan *pb.JobPlan, path string, content *io.SectionReader) (*pb.Table, error) {
	return preview.Read(plan, path, content)
}
