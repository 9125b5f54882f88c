package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strconv"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/archive"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

// ReadLog asks the container's node first, and then the history. Only the node has a log that is
// still growing, and all of one that the history has cut.
func (s clientService) ReadLog(ctx context.Context, request *pb.ReadLogRequest) (*pb.ReadLogResponse, error) {
	at := request.Range
	id, err := ids.ParseContainer(at.GetContainerId())
	if err != nil {
		return nil, invalid(err)
	}
	status, err := s.statusOf(ctx, id, func(c *core.Core) (core.Application, error) {
		return s.viewable(c, callerOf(ctx).user, id.Application.String())
	})
	if err != nil {
		return nil, err
	}
	knownStream := at.Stream == pb.LogStream_LOG_STREAM_STDOUT || at.Stream == pb.LogStream_LOG_STREAM_STDERR
	if !knownStream || at.Limit < 0 {
		return nil, invalid(errors.New("name a stream, stdout or stderr, and a limit that is not negative"))
	}
	if slices.Contains(status.GetEmptyLogs(), at.Stream) {
		return &pb.ReadLogResponse{Page: &pb.LogPage{NextOffset: max(at.Offset, 0), Complete: true}}, nil
	}
	var page *pb.LogPage
	nodeErr := errNotListed(id) // a report lists only so many containers, but the history may still have the log
	if status != nil {
		page, nodeErr = s.readFromNode(ctx, status.Node, at)
		if nodeErr == nil || status.State != pb.ContainerState_CONTAINER_STATE_ENDED {
			return &pb.ReadLogResponse{Page: page}, nodeErr
		}
	}
	if page, err = s.archive.ReadLog(ctx, id, at); errors.Is(err, fs.ErrNotExist) {
		return nil, rpc.Errorf(connect.CodeOf(nodeErr), "%s; nor is the log in the history", rpc.Message(nodeErr))
	} else if err != nil {
		return nil, rpc.Errorf(connect.CodeInternal, "read the history: %w", err)
	}
	return &pb.ReadLogResponse{Page: page}, nil
}

func (s *Service) readFromNode(ctx context.Context, node string, at *pb.LogRange) (*pb.LogPage, error) {
	address, err := query(ctx, s.loop, func(c *core.Core) (string, error) { return c.Address(node) })
	if err != nil {
		return nil, rpc.Errorf(connect.CodeFailedPrecondition, "the log cannot be read: %s", rpc.Message(err))
	}
	response, err := s.nodes.containers(node, address).ReadContainerLog(ctx, &pb.ReadContainerLogRequest{Range: at})
	if err != nil {
		code := connect.CodeOf(err)
		canceledByNode := code == connect.CodeCanceled && ctx.Err() == nil // as when its agent dies in a long poll
		if rpc.Transient(err) || canceledByNode {
			code = connect.CodeUnavailable
		}
		return nil, rpc.Errorf(code, "node %s: %s", node, rpc.Message(err))
	}
	return response.Page, nil
}

// statusOf returns a container of the application that find gives, or nil if its report lacks it.
func (s *Service) statusOf(
	ctx context.Context, id ids.Container, find func(*core.Core) (core.Application, error),
) (status *pb.ContainerStatus, err error) {
	ended, err := query(ctx, s.loop, func(c *core.Core) (bool, error) {
		app, err := find(c)
		if err != nil {
			return false, err
		}
		status = app.Container(id.String())
		if status == nil && !app.Ended() && c.Recovering() {
			return false, rpc.Errorf(connect.CodeUnavailable, "the ResourceManager has restarted, and waits for the node of %v",
				id)
		}
		return app.Ended(), nil
	})
	if ended {
		var final *finalReport
		if final, err = s.reports.get(s.config.Store, id.Application.String()); err == nil {
			status = final.containers[id.String()]
		}
	}
	return status, err
}

func errNotListed(id ids.Container) error {
	return rpc.Errorf(connect.CodeNotFound, "the report of %v does not list %v", id.Application, id)
}

// putLogs takes an ended container's output from the node that ran it.
func (s *Service) putLogs(w http.ResponseWriter, r *http.Request) error {
	ctx, node, limit := r.Context(), callerOf(r.Context()).node, s.config.Core.KeptLog
	id, err := ids.ParseContainer(r.PathValue("container"))
	if err != nil {
		return invalid(err)
	}
	stdout, err := strconv.ParseInt(r.URL.Query().Get("stdout"), 10, 64)
	stderr := r.ContentLength - stdout
	if err != nil || min(stdout, stderr) < 0 || max(stdout, stderr) > limit {
		return invalid(fmt.Errorf(
			"give the length of the body and of its standard output; a stream may have %d bytes (history.log)", limit))
	}
	status, err := s.statusOf(ctx, id, func(c *core.Core) (core.Application, error) {
		if err := c.CheckNode(node); err != nil {
			return core.Application{}, err
		}
		return c.Application(id.Application.String())
	})
	if err == nil && status == nil {
		err = errNotListed(id)
	}
	if err == nil && status.Node != node {
		return rpc.Errorf(connect.CodePermissionDenied, "%v did not run on node %s", id, node)
	}
	if err == nil {
		err = s.keepLogs(ctx, archive.Logs{Container: id, Stdout: stdout, Stderr: stderr, Body: r.Body, Routine: isRoutine(status)})
	}
	if err != nil { // such failures are normal, so answer here and keep them out of the audit log
		rpc.WriteError(w, r, err)
	}
	return nil
}

func (s *Service) keepLogs(ctx context.Context, logs archive.Logs) error {
	switch err := s.archive.PutLogs(ctx, logs); {
	case err == nil:
		return nil
	case errors.Is(err, archive.ErrOverLimit):
		return connect.NewError(connect.CodeResourceExhausted, err)
	default:
		return rpc.Errorf(connect.CodeUnavailable, "store the logs of %v: %w", logs.Container, err)
	}
}
