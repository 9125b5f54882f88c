// Package mapreduce is the MapReduce framework as a cluster and a client see it:
// the programs that run in containers, the service that runs in nodes, and the
// listing of inputs. Package [github.com/bobbin-run/bobbin/mapreduce/job] describes a run.
package mapreduce

import (
	"context"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/shuffle"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker"
)

// RunMaster is the main function of a job's master.
func RunMaster(ctx context.Context) error { return master.Run(ctx) }

// RunWorker is the main function of a worker. The process should not catch
// SIGTERM: a guest that spins would keep it alive.
func RunWorker(ctx context.Context) error { return worker.Run(ctx) }

// RunNativeWorker is [RunWorker] for a streaming job with shell commands.
func RunNativeWorker(ctx context.Context) error { return worker.RunNative(ctx) }

// ShuffleName is the name under which a node must offer [ShuffleService].
const ShuffleName = shuffle.Name

// ShuffleService serves the map outputs that a node keeps.
var ShuffleService = shuffle.Service

// An Input is a path that a job was given to read.
type Input = input.Selection

// An InputFile is one of the files that an [Input] stands for.
type InputFile = input.File

// ListInputs returns the files that a master would find for the inputs.
func ListInputs(fsys storage.FS, inputs []Input) ([]InputFile, error) {
	return input.List(fsys, inputs)
}

// SplitGlob cuts a path before its first element that is a pattern.
func SplitGlob(path string) (base, pattern string) { return input.SplitGlob(path) }
