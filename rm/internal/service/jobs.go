package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"

	"connectrpc.com/connect"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// maxJob bounds the description of a job, in bytes.
const maxJob = 1 << 20

// A Framework turns jobs into submissions. The ResourceManager knows nothing else of MapReduce.
type Framework interface {
	// Prepare gets a job that has a digest.
	Prepare(job *pb.Job, blobs UserBlobs) (*pb.Submission, error)
	// Options returns a new set of the flags that a job's options stand for.
	Options() *pflag.FlagSet
	// Preview reads the start of a file of a job's result. The file and the plan may come from anyone.
	Preview(plan *pb.JobPlan, path string, content *io.SectionReader) (*pb.Table, error)
	// IsMaster reports whether a launch is that of the framework's built-in master.
	IsMaster(launch *pb.Launch) bool
}

// UserBlobs are the blobs of the user who makes a call.
type UserBlobs interface {
	Open(digest string) (*os.File, error)
	// Put stores a blob within the user's quota, and returns its digest.
	Put(blob *io.SectionReader) (string, error)
}

type callersBlobs struct {
	*Service
	ctx context.Context
}

func (b callersBlobs) Open(digest string) (*os.File, error) {
	if ids.CheckDigest(digest) != nil || !b.registry.MayRead(callerOf(b.ctx).user, digest) {
		return nil, errNoSuchBlob(digest)
	}
	if err := b.touchBlob(digest); err != nil {
		return nil, err
	}
	return b.config.Blobs.Get(digest)
}

func (b callersBlobs) Put(blob *io.SectionReader) (string, error) {
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(blob, 0, blob.Size())); err != nil {
		return "", err
	}
	digest := hex.EncodeToString(hash.Sum(nil))
	return digest, b.storeBlob(b.ctx, callerOf(b.ctx).user.Name, digest, blob.Size(), blob)
}

func errNoFramework() error {
	return rpc.Errorf(connect.CodeUnimplemented, "this ResourceManager was started without a framework to run bundles with")
}

// completeJob returns a copy of the job with the digest of its bundle.
func (s *Service) completeJob(ctx context.Context, job *pb.Job) (*pb.Job, error) {
	switch {
	case s.config.Framework == nil:
		return nil, errNoFramework()
	case job.GetBundle() == "" && job.GetDigest() == "":
		return nil, invalid(errors.New("the job has no bundle: upload one, or choose one that is on the cluster"))
	case proto.Size(job) > maxJob:
		return nil, invalid(fmt.Errorf("a job's options and the names of its uploads are limited to %d MiB", maxJob>>20))
	}
	job = proto.CloneOf(job)
	if job.Digest == "" {
		bundle, err := s.registry.Bundle(callerOf(ctx).user, job.Bundle)
		if err != nil {
			return nil, err
		}
		job.Bundle, job.Digest = fmt.Sprint(bundle.Name, "@", bundle.Version), bundle.Digest
	}
	return job, nil
}

func (s clientService) RunJob(ctx context.Context, request *pb.RunJobRequest) (*pb.RunJobResponse, error) {
	job, err := s.completeJob(ctx, request.Job)
	if err != nil {
		return nil, err
	}
	submission, err := s.config.Framework.Prepare(job, callersBlobs{s.Service, ctx})
	if connect.CodeOf(err) == connect.CodeUnknown && err != nil {
		err = invalid(err)
	}
	if err != nil {
		return nil, err
	}
	submission.Name, submission.Job = cmp.Or(submission.Name, job.Bundle), job
	// The job, and not its submission, is the same in a repeated request.
	report, err := s.submit(ctx, &pb.SubmitApplicationRequest{RequestId: request.RequestId, Submission: submission}, request.Job)
	return &pb.RunJobResponse{Report: report}, err
}
