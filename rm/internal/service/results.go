package service

import (
	"archive/zip"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/result"
)

const maxListedResults = 10_000

// result returns the files of an application that the caller may view.
func (s *Service) result(ctx context.Context, id string) (iter.Seq2[result.File, error], error) {
	report, err := s.report(ctx, id, new(uint64))
	if err != nil {
		return nil, err
	}
	if report.FinalStatus != pb.FinalStatus_FINAL_STATUS_SUCCEEDED || report.Finished == nil {
		return nil, rpc.Errorf(connect.CodeFailedPrecondition, "%s has no result, since it has not succeeded", id)
	}
	// Its master wrote the list of files, so it must not lead to anyone else's blobs.
	own, err := query(ctx, s.loop, func(c *core.Core) ([]string, error) {
		app, err := c.Application(id)
		if err != nil {
			return nil, err
		}
		return slices.Sorted(slices.Values(app.Submission().GetBlobs())), nil
	})
	gone := rpc.Errorf(connect.CodeNotFound, "the output of %s is gone: it was fetched before, or has expired (timeouts.unused_blob)", id)
	return result.Files(report, func(digest string) (*os.File, error) {
		if _, found := slices.BinarySearch(own, digest); !found {
			return nil, gone
		}
		f, err := s.config.Blobs.Get(digest)
		if errors.Is(err, fs.ErrNotExist) {
			err = gone
		}
		return f, err
	}), err
}

func (s clientService) ListResult(ctx context.Context, request *pb.ListResultRequest) (*pb.ListResultResponse, error) {
	files, err := s.result(ctx, request.ApplicationId)
	if err != nil {
		return nil, err
	}
	response := &pb.ListResultResponse{}
	for f, err := range files {
		if err != nil {
			return nil, err
		}
		response.Count++
		response.SizeBytes += f.Content.Size()
		if len(response.Files) < maxListedResults {
			response.Files = append(response.Files, &pb.ResultFile{Path: strings.ToValidUTF8(f.Path, "?"), SizeBytes: f.Content.Size()})
		}
	}
	return response, nil
}

func (s *Service) getResult(w http.ResponseWriter, r *http.Request) error {
	files, err := s.result(r.Context(), r.PathValue("application"))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/zip")
	archive, begun := zip.NewWriter(w), false
	for f, err := range files {
		if err != nil && !begun {
			return err
		}
		begun = true
		if err != nil || addToZip(archive, f) != nil {
			panic(http.ErrAbortHandler) // so that the caller sees a broken download, and not a short result
		}
	}
	_ = archive.Close() // The caller has gone if this fails.
	return nil
}

func addToZip(archive *zip.Writer, f result.File) error {
	to, err := archive.CreateHeader(&zip.FileHeader{Name: f.Path, Method: zip.Store, Modified: time.Now()})
	if err == nil {
		_, err = io.CopyN(to, f.Content, f.Content.Size())
	}
	return err
}

// withResultFile calls use with one file of a result.
func (s *Service) withResultFile(ctx context.Context, id, path string, use func(*io.SectionReader) error) error {
	files, err := s.result(ctx, id)
	if err != nil {
		return err
	}
	for f, err := range files {
		if err != nil {
			return err
		}
		if f.Path == path {
			return use(f.Content)
		}
	}
	return rpc.Errorf(connect.CodeNotFound, "the result has no file %.200q", path)
}

func (s *Service) getResultFile(w http.ResponseWriter, r *http.Request) error {
	return s.withResultFile(r.Context(), r.PathValue("application"), r.PathValue("path"), func(content *io.SectionReader) error {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		http.ServeContent(w, r, "", time.Time{}, content)
		return nil
	})
}

func (s clientService) PreviewResult(ctx context.Context, request *pb.PreviewResultRequest) (*pb.PreviewResultResponse, error) {
	if s.config.Framework == nil {
		return nil, errNoFramework()
	}
	report, err := s.report(ctx, request.ApplicationId, nil)
	if err != nil {
		return nil, err
	}
	response := &pb.PreviewResultResponse{}
	return response, s.withResultFile(ctx, report.Id, request.Path, func(content *io.SectionReader) (err error) {
		s.previewing.Lock()
		defer s.previewing.Unlock()
		if response.Table, err = s.config.Framework.Preview(report.Progress.GetPlan(), request.Path, content); err != nil {
			return connect.NewError(connect.CodeFailedPrecondition, err)
		}
		return nil
	})
}
