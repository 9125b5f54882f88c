package service

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/reuse"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/reusestore"
)

// reuser describes the calling container's application, if that may use kept results. Only the framework's own
// master may, since it gives a user a result only while they can still read its input.
func (s *Service) reuser(ctx context.Context) (reusestore.Result, error) {
	container := callerOf(ctx).token.Container
	return query(ctx, s.loop, func(c *core.Core) (r reusestore.Result, _ error) {
		app, err := c.Application(container.Application.String())
		switch {
		case err != nil:
			return r, err
		case app.Over(container) || s.config.Framework == nil || !s.config.Framework.IsMaster(app.Submission().GetMaster()):
			return r, rpc.Errorf(connect.CodePermissionDenied, "kept results are for running MapReduce jobs only")
		case len(app.Submission().GetSecrets()) > 0:
			return r, rpc.Errorf(connect.CodePermissionDenied, "the job has secrets, which may have changed and must not be stored")
		}
		return reusestore.Result{User: app.User(), Job: app.Name(), Since: app.Submitted()}, nil
	})
}

func (s *Service) keepResult(w http.ResponseWriter, r *http.Request) error {
	result, err := s.reuser(r.Context())
	if err != nil {
		return err
	}
	result.Key, result.ID, result.Content, result.Size = r.PathValue("key"), r.URL.Query().Get("id"), r.Body, r.ContentLength
	result.NoteSize, _ = strconv.ParseInt(r.URL.Query().Get("note"), 10, 64) // Zero is refused.
	switch err := s.config.Reuse.Put(result); {
	case errors.Is(err, reusestore.ErrMalformed):
		return invalid(err)
	case errors.Is(err, reusestore.ErrFull): // It is no refusal to audit: every further task of the job will meet it.
		rpc.WriteError(w, r, connect.NewError(connect.CodeResourceExhausted, err))
	case err != nil:
		return rpc.Errorf(connect.CodeInternal, "the ResourceManager could not keep the result: %w", err)
	}
	return nil
}

// answerEach answers a batch. For each of its words, find returns a length and as many bytes.
func (s *Service) answerEach(w http.ResponseWriter, r *http.Request, find func(user, word string) (int64, io.ReadCloser)) error {
	who, err := s.reuser(r.Context())
	if err != nil {
		return err
	}
	text, err := io.ReadAll(r.Body)
	words := strings.Fields(string(text))
	if err != nil || len(words) > reuse.MaxBatch {
		return invalid(fmt.Errorf("a batch has up to %d lines", reuse.MaxBatch))
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	out := bufio.NewWriterSize(struct{ io.Writer }{w}, 128<<10)
	defer out.Flush()
	for _, word := range words {
		length, content := find(who.User, word)
		err := binary.Write(out, binary.LittleEndian, length)
		if content != nil {
			_, err = io.CopyN(out, content, length)
			content.Close()
		}
		if err != nil {
			break // The caller sees a short answer.
		}
	}
	return nil
}

func (s *Service) serveNotes(w http.ResponseWriter, r *http.Request) error {
	return s.answerEach(w, r, func(user, key string) (int64, io.ReadCloser) {
		if note := s.config.Reuse.Note(user, key); note != nil {
			return int64(len(note)), io.NopCloser(bytes.NewReader(note))
		}
		return reuse.Missing, nil
	})
}

func (s *Service) serveRanges(w http.ResponseWriter, r *http.Request) error {
	return s.answerEach(w, r, func(user, word string) (int64, io.ReadCloser) {
		at, _ := reuse.ParseRange(word) // What is malformed is missing.
		if file := s.config.Reuse.Open(user, at); file != nil {
			return at.Size, file
		}
		return reuse.Missing, nil
	})
}

func (s *Service) sweepResults(ctx context.Context) {
	for sleep(ctx, time.Hour) {
		s.config.Reuse.Sweep()
	}
}

func (s clientService) ListCache(ctx context.Context, _ *pb.ListCacheRequest) (*pb.ListCacheResponse, error) {
	store := s.config.Reuse
	return &pb.ListCacheResponse{Jobs: cachedJobs(store.List(callerOf(ctx).user.Name)), QuotaBytes: int64(store.Quota)}, nil
}

func (s clientService) ClearCache(ctx context.Context, request *pb.ClearCacheRequest) (*pb.ClearCacheResponse, error) {
	removed, err := s.config.Reuse.Clear(
		callerOf(ctx).user.Name,
		func(job string) bool { return request.Name == nil || job == *request.Name },
	)
	return &pb.ClearCacheResponse{Removed: cachedJobs(removed)}, err
}

func cachedJobs(jobs []reusestore.Job) (all []*pb.CachedJob) {
	for _, job := range jobs {
		all = append(
			all,
			&pb.CachedJob{Name: job.Name, Results: job.Results, SizeBytes: int64(job.Size), LastUsed: timestamppb.New(job.LastUsed)},
		)
	}
	return all
}
