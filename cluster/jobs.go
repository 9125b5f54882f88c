package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"connectrpc.com/connect"
	"github.com/spf13/pflag"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/appflags"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/packfile"
	"github.com/bobbin-run/bobbin/mapreduce"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm"
)

// Where a job that has no paths of its user's finds its uploads, and leaves its result.
const (
	uploadsFolder = "/uploads"
	resultFolder  = "/result"
)

// maxUploads keeps a job's blobs within those that one submission may name.
const maxUploads = 1000

// ManagerOptions plugs MapReduce into a ResourceManager, which can then run bundles for its clients and its web UI.
func ManagerOptions(log *slog.Logger) rm.Options { return rm.Options{Log: log, Framework: jobs{}} }

// jobs is the ResourceManager's way to run MapReduce. It reads a job's options with the flags of "bobbin run".
type jobs struct{}

type jobFlags struct {
	*pflag.FlagSet
	job job.Flags
	app appflags.Flags
}

func newJobFlags() *jobFlags {
	f := &jobFlags{FlagSet: pflag.NewFlagSet("run", pflag.ContinueOnError)}
	f.job.RegisterForBundle(f.FlagSet)
	f.app.Register(f.FlagSet)
	return f
}

// JobOptions returns the flags of "bobbin run" that a ResourceManager takes too.
func JobOptions() *pflag.FlagSet { return newJobFlags().FlagSet }

func (jobs) Options() *pflag.FlagSet { return JobOptions() }

func (jobs) Preview(plan *pb.JobPlan, path string, content *io.SectionReader) (*pb.Table, error) {
	return mapreduce.Preview(plan, path, content)
}

func (jobs) IsMaster(launch *pb.Launch) bool {
	return launch.GetBuiltin().GetName() == job.MasterBuiltin
}

func (jobs) Prepare(j *pb.Job, blobs rm.UserBlobs) (*pb.Submission, error) {
	flags := newJobFlags()
	for _, option := range j.GetOptions() {
		flag := flags.Lookup(option.GetName())
		if flag == nil {
			return nil, fmt.Errorf("a job has no option %.80q", option.GetName())
		}
		if err := flags.Set(flag.Name, option.GetValue()); err != nil {
			return nil, fmt.Errorf("--%s cannot be %.80q: %w", flag.Name, option.GetValue(), plainCause(err))
		}
	}
	spec := &flags.job.Spec
	inputs, err := addUploads(spec, j.GetUploads(), blobs)
	if err != nil {
		return nil, err
	}
	spec.CheckOutput = true
	if spec.Output == "" && !spec.Explain {
		spec.Output, spec.Transfer.Output = resultFolder, true
	}
	if err := flags.job.Complete(nodesDisk{}); err != nil {
		return nil, err
	}
	manifest, err := readManifest(blobs, j.GetDigest())
	if err != nil {
		return nil, err
	}
	spec.SetBundle(j.GetDigest(), manifest)
	spec.Name, _, _ = strings.Cut(j.GetBundle(), "@")
	if len(inputs.Files) > 0 {
		if spec.Transfer.Inputs, err = inputs.Save(packStore{blobs}); err != nil {
			return nil, err
		}
	}
	submission, err := spec.Submission()
	if err != nil {
		return nil, err
	}
	if spec.Explain {
		submission.Type = rm.PlanType
	}
	if spec.Transfer.Inputs != "" {
		submission.Blobs = slices.Concat(submission.Blobs, inputs.Digests(), []string{spec.Transfer.Inputs})
	}
	return submission, flags.app.Apply(submission)
}

// plainCause leaves out what the flag's parser says of its own workings.
func plainCause(err error) error {
	if _, ok := errors.AsType[*strconv.NumError](err); ok {
		return errors.New("give a whole number")
	}
	return cmp.Or(errors.Unwrap(err), err)
}

func readManifest(blobs rm.UserBlobs, digest string) (manifest bundle.Manifest, _ error) {
	f, err := blobs.Open(digest)
	if connect.CodeOf(err) == connect.CodeNotFound {
		return manifest, errors.New("the bundle has expired, or is another user's: upload it")
	} else if err != nil {
		return manifest, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return manifest, err
	}
	b, err := bundle.Read(f, info.Size())
	if err != nil {
		return manifest, fmt.Errorf("the bundle cannot be run: %w", err)
	}
	return b.Manifest, nil
}

// addUploads gives a spec its side files and the folders of its uploaded inputs, and returns what those hold.
func addUploads(spec *job.Spec, uploads []*pb.JobUpload, blobs rm.UserBlobs) (*packfile.Packfile, error) {
	if len(uploads) > maxUploads {
		return nil, fmt.Errorf("a job may have at most %d uploaded files; join some, or put them in S3 or HDFS", maxUploads)
	}
	files, folders, seen := &packfile.Packfile{}, map[string]string{}, map[string]bool{}
	for _, upload := range uploads {
		name := path.Clean(upload.GetPath())
		if !filepath.IsLocal(name) || name == "." || upload.GetInput() != "" && !abi.ValidName(upload.GetInput()) {
			return nil, fmt.Errorf("an uploaded file cannot be called %.200q in the input %.80q", upload.GetPath(), upload.GetInput())
		}
		size, err := blobSize(blobs, upload.GetDigest())
		if connect.CodeOf(err) == connect.CodeNotFound {
			return nil, fmt.Errorf("the upload of %s has expired: upload it again", name)
		} else if err != nil {
			return nil, fmt.Errorf("the file %s: %w", name, err)
		}
		if upload.GetSideFile() {
			spec.Files = append(spec.Files, job.File{Digest: upload.GetDigest(), Path: name})
			continue
		}
		folder := path.Join(uploadsFolder, cmp.Or(upload.GetInput(), "(main)"))
		folders[upload.GetInput()], name = folder, path.Join(folder, name)
		if seen[name] {
			return nil, fmt.Errorf("--input has two uploaded files called %.200q; rename one", upload.GetPath())
		}
		seen[name] = true
		files.AddPlain(name, upload.GetDigest(), size)
	}
	isPath := func(entry string) bool {
		path, _ := job.ParseInput(nodesDisk{}, entry)
		return !storage.IsURL(path)
	}
	if len(folders) > 0 && slices.ContainsFunc(spec.Inputs, isPath) {
		return nil, errors.New("--input names a path on the nodes, and a job with uploaded inputs can add only URLs: upload that too")
	}
	for _, input := range slices.Sorted(maps.Keys(folders)) {
		spec.Inputs = append(spec.Inputs, strings.TrimPrefix(input+"="+folders[input], "="))
	}
	return files, nil
}

func blobSize(blobs rm.UserBlobs, digest string) (int64, error) {
	f, err := blobs.Open(digest)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.Seek(0, io.SeekEnd)
}

// A packStore only stores.
type packStore struct{ rm.UserBlobs }

func (packStore) Get(string, int64) (io.ReadCloser, error) { return nil, errors.ErrUnsupported }

// nodesDisk is the [job.Disk] of paths that only the nodes can see.
type nodesDisk struct{}

func (nodesDisk) Exists(string) bool  { return false }
func (nodesDisk) Matches(string) bool { return false }

func (nodesDisk) Absolute(flag, name string) (string, error) {
	if !path.IsAbs(name) {
		return "", fmt.Errorf("%s %.200q is a path on the cluster's nodes, so it must start with a slash", flag, name)
	}
	return path.Clean(name), nil
}
