package amsdk

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// MaxCapture bounds the standard output that a group captures of a task.
	MaxCapture = 64 * KiB
	// maxOutputs bounds the outputs that a master reads, since it holds them in memory.
	maxOutputs = 64 * MiB
)

// collect ends a task's try, once what the group captures of it has been read.
// If that cannot be read, the try counts as lost with its node.
func (r *Runner) collect(ctx context.Context, t *task, status *ContainerStatus) {
	delete(r.running, status.GetId())
	t.live = nil
	if !t.group.config.Capture || status.GetReason() != Completed {
		r.exited(t, status)
		return
	}
	r.readers.Go(func() {
		request := &pb.ReadContainerLogRequest{Range: &pb.LogRange{
			ContainerId: status.GetId(), Stream: pb.LogStream_LOG_STREAM_STDOUT, Limit: int64(MaxCapture) + 1,
		}}
		answer, err := callNode(ctx, r.master, request, r.master.node(status.GetNode()).ReadContainerLog)
		stdout, status := answer.GetPage().GetData(), proto.CloneOf(status)
		if err != nil {
			status.Reason, status.Diagnostics = Lost, "read its standard output: "+rpc.Message(err)
		} else if Bytes(len(stdout)) > MaxCapture {
			stdout = nil
			status.Reason = Failed
			status.Diagnostics = fmt.Sprintf("its standard output is larger than the limit of %v; return more as outputs", MaxCapture)
		} else if written := status.GetStdoutBytes(); written != 0 && written != int64(len(stdout)) {
			stdout = nil
			status.Reason = Failed
			status.Diagnostics = "its node did not keep all of its standard output: a disk is full, or limits.log is low"
		}
		_ = r.Do(ctx, func() { // It fails only once Run is over.
			t.stdout = stdout
			r.exited(t, status)
		})
	})
}

// Outputs returns the files that a completed container left, as its launch's
// Outputs named them, up to 64 MiB. To give outputs of any size to another task,
// add them to its launch: File{Digest: status.Output, Path: folder, Archive: true}.
func (m *Master) Outputs(ctx context.Context, status *ContainerStatus) (fs.FS, error) {
	if ids.CheckDigest(status.GetOutput()) != nil {
		return nil, fmt.Errorf("%s has no outputs: its launch names none, or it did not complete", status.GetId())
	}
	data, err := rpc.Retry(ctx, func() ([]byte, error) { return m.download(ctx, status.GetOutput()) })
	if err != nil {
		return nil, fmt.Errorf("read the outputs of %s: %w", status.GetId(), err)
	}
	return zip.NewReader(bytes.NewReader(data), int64(len(data)))
}

func (m *Master) download(ctx context.Context, digest string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, BlobURL(digest), nil)
	if err != nil {
		return nil, err
	}
	response, err := m.client.Do(request)
	if err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	defer response.Body.Close()
	if err := rpc.ResponseError(response); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, int64(maxOutputs)+1))
	if err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	if Bytes(len(data)) > maxOutputs {
		return nil, fmt.Errorf("they are larger than the limit of %v", maxOutputs)
	}
	return data, nil
}
