// Package result reads the files that an application has left among the cluster's blobs for its
// user: a job's output, or what containers wrote to their output folders. It does not know who may read them.
package result

import (
	"archive/zip"
	"errors"
	"io"
	"iter"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/storage/packfile"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Blobs opens one of the application's blobs.
type Blobs func(digest string) (*os.File, error)

// A File can be read until the next is yielded. Its path is local, with slashes.
type File struct {
	Path    string
	Content *io.SectionReader
}

// Files yields the result of an application that has succeeded, whose report lists its containers.
func Files(report *pb.ApplicationReport, blobs Blobs) iter.Seq2[File, error] {
	return func(yield func(File, error) bool) {
		each := ofContainers
		if report.GetProgress().GetResult() != "" {
			each = ofJob
		}
		err := each(report, blobs, func(f File) error {
			if !filepath.IsLocal(f.Path) {
				return errors.New("the result has a file that lies outside its folder")
			}
			if !yield(f, nil) {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(File{}, err)
		}
	}
}

var errEnough = errors.New("the caller wants no more")

func ofJob(report *pb.ApplicationReport, blobs Blobs, visit func(File) error) error {
	files, err := packfile.Load(blobs, report.GetProgress().GetResult())
	if err != nil {
		return err
	}
	content, done := files.Open(blobs)
	defer done()
	for _, f := range files.Files {
		if err := visit(File{f.Path, io.NewSectionReader(content, f.Offset, f.Size)}); err != nil {
			return err
		}
	}
	return nil
}

// Get makes Blobs a [packfile.Store].
func (b Blobs) Get(digest string, offset int64) (io.ReadCloser, error) {
	f, err := b(digest)
	if err != nil {
		return nil, err
	}
	_, _ = f.Seek(offset, io.SeekStart) // Past the end, the read fails.
	return f, nil
}

// Put fails, since a result is only read.
func (Blobs) Put(*io.SectionReader) (string, error) { return "", errors.ErrUnsupported }

// ofContainers gives each container a folder, unless only one has left any.
func ofContainers(report *pb.ApplicationReport, blobs Blobs, visit func(File) error) error {
	zips := map[string]string{} // by folder; a task's later try replaces an earlier one
	fromMaster := false
	for _, c := range report.GetContainers() {
		if c.GetOutput() == "" {
			continue
		}
		err := eachOutput(blobs, c.GetOutput(), func(string, *zip.File, io.ReaderAt) error { return errEnough })
		if errors.Is(err, errEnough) {
			folder := strings.ReplaceAll(strings.TrimPrefix(c.GetName(), "task "), " ", "/")
			zips[folder] = c.GetOutput()
			fromMaster = fromMaster || c.GetRole() == pb.ContainerRole_CONTAINER_ROLE_MASTER
		} else if err != nil {
			return err
		}
	}
	if len(zips) > 0 && !fromMaster && report.GetContainersOmitted() > 0 {
		return errors.New("the application ran too many containers for the cluster to know all their outputs")
	}
	for _, folder := range slices.Sorted(maps.Keys(zips)) {
		err := eachOutput(blobs, zips[folder], func(name string, f *zip.File, blob io.ReaderAt) error {
			if len(zips) > 1 {
				name = path.Join(folder, name)
			}
			offset, err := f.DataOffset() // A node stores the files as they are.
			if err != nil || f.Mode().IsDir() {
				return err
			}
			return visit(File{name, io.NewSectionReader(blob, offset, int64(f.UncompressedSize64))})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eachOutput visits the output folder in a container's zip, and all in it.
func eachOutput(blobs Blobs, digest string, visit func(name string, f *zip.File, blob io.ReaderAt) error) error {
	blob, err := blobs(digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	info, err := blob.Stat()
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(blob, info.Size())
	for i := 0; err == nil && i < len(archive.File); i++ {
		if name, ok := strings.CutPrefix(archive.File[i].Name, protocol.OutputFolder+"/"); ok {
			err = visit(name, archive.File[i], blob)
		}
	}
	return err
}
