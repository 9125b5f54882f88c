package cluster

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm"
)

// ManagerOptions plugs MapReduce into a ResourceManager, whose web UI can then run bundles.
func ManagerOptions(log *slog.Logger) rm.Options {
	return rm.Options{Log: log, Framework: jobs{}, PrepareJob: prepareJob}
}

func prepareJob(j rm.Job) (*pb.Submission, error) {
	b, err := bundle.Read(j.Bundle, j.Bundle.Size())
	if err != nil {
		return nil, fmt.Errorf("the file cannot be run: %w", err)
	}
	spec := job.Spec{
		Output: tidy(j.Output), Params: j.Params,
		Reducers: j.Reducers, Memory: j.Memory, SplitSize: j.SplitSize,
	}
	spec.SetBundle(j.Digest, b.Manifest)
	for _, input := range j.Inputs {
		spec.Inputs = append(spec.Inputs, tidy(input))
	}
	return spec.Submission()
}

// tidy drops the slash that people put after a folder.
func tidy(path string) string { return cmp.Or(strings.TrimRight(path, "/"), path) }
