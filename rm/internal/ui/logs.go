package ui

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// logPageSize is the most of a log that one page shows, in bytes.
const logPageSize = 64 << 10

// logTasks is how many of its container's tasks the page of a log lists.
const logTasks = 5

var streams = map[string]pb.LogStream{"stdout": pb.LogStream_LOG_STREAM_STDOUT, "stderr": pb.LogStream_LOG_STREAM_STDERR}

type logPage struct {
	App       *pb.ApplicationReport
	Container *pb.ContainerStatus
	Problem   string // why the log cannot be read
	// Tasks are the latest attempts in the container, and Failed the latest that failed.
	Tasks, Failed *pb.ListTasksResponse

	Stream   string
	Sizes    map[string]int64 // by stream
	Text     string
	From, To int64 // where Text is in the log
	Tail     bool  // the page stays at the end as the log grows
}

func (p logPage) Size() int64 { return p.Sizes[p.Stream] }

// Growing reports whether more may be written.
func (p logPage) Growing() bool { return p.Container.State != pb.ContainerState_CONTAINER_STATE_ENDED }

// Outlived reports whether the container is a worker that went on after a task in it had failed.
// Its own exit and its peak of memory then say nothing about that task.
func (p logPage) Outlived() bool {
	return p.Failed.GetTotal() > 0 && (p.Growing() || p.Container.Reason == pb.ExitReason_EXIT_REASON_COMPLETED)
}

func (v *visit) log() error {
	id, err := ids.ParseContainer(v.path("container"))
	if err != nil {
		return connect.NewError(connect.CodeNotFound, err)
	}
	app, err := v.report(id.Application.String())
	if err != nil {
		return err
	}
	// A report may have dropped a container whose log is still kept.
	page := logPage{
		App: app, Container: &pb.ContainerStatus{Id: id.String(), State: pb.ContainerState_CONTAINER_STATE_ENDED},
	}
	if i := slices.IndexFunc(app.Containers, func(c *pb.ContainerStatus) bool { return c.Id == id.String() }); i >= 0 {
		page.Container = app.Containers[i]
	}
	request := &pb.ListTasksRequest{
		ApplicationId: app.Id,
		ContainerId:   id.String(),
		Order:         pb.TaskOrder_TASK_ORDER_LATEST,
		Limit:         logTasks,
	}
	if page.Tasks, err = v.cluster.ListTasks(v.ctx, request); err != nil {
		return err
	}
	request.Outcome, request.Limit = pb.TaskOutcome_TASK_OUTCOME_FAILED, 1
	if page.Failed, err = v.cluster.ListTasks(v.ctx, request); err != nil {
		return err
	}
	if err := v.fillLog(&page); connect.CodeOf(err) == connect.CodeInvalidArgument {
		return err
	} else if err != nil {
		page.Problem = sentence(err)
	}
	return v.show("log", "Log of "+id.String(), page)
}

// fillLog reads the lines that start at the parameter "from", or end at "to", or else the last ones.
func (v *visit) fillLog(page *logPage) error {
	query := v.r.URL.Query()
	page.Tail = !query.Has("from") && !query.Has("to")
	page.Sizes = map[string]int64{}
	for stream := range streams {
		last, err := v.readLog(page.Container.Id, stream, -1, 1)
		if err != nil {
			return err
		}
		page.Sizes[stream] = last.Size
	}
	page.Stream = cmp.Or(query.Get("stream"), "stderr")
	if !query.Has("stream") && page.Size() == 0 {
		page.Stream = "stdout"
	}
	from, err := v.number("from", 0)
	if err != nil {
		return err
	}
	to, err := v.number("to", page.Size())
	if err != nil {
		return err
	}
	forwards := query.Has("from")
	from, to = min(from, page.Size()), min(to, page.Size())
	if forwards {
		to = min(to, from+logPageSize)
	} else {
		from = max(0, to-logPageSize)
	}
	read, err := v.readLog(page.Container.Id, page.Stream, from, max(1, to-from))
	if err != nil {
		return err
	}
	data := read.Data[:max(0, min(int64(len(read.Data)), to-from))]

	// A line that does not fit whole is left to the neighbouring page, unless it is all that this one has.
	switch {
	case forwards && to < page.Size():
		if last := bytes.LastIndexByte(data, '\n'); last >= 0 {
			data = data[:last+1]
		}
	case !forwards && from > 0:
		if first := bytes.IndexByte(data, '\n'); first < len(data)-1 {
			data, from = data[first+1:], from+int64(first+1)
		}
	}
	page.Text, page.From, page.To = string(data), from, from+int64(len(data))
	return nil
}

func (v *visit) readLog(container, stream string, offset, limit int64) (*pb.LogPage, error) {
	if _, ok := streams[stream]; !ok {
		return nil, rpc.Errorf(connect.CodeInvalidArgument, "a container has the logs stdout and stderr, and no %.40q",
			stream)
	}
	response, err := v.cluster.ReadLog(v.ctx, &pb.ReadLogRequest{
		Range: &pb.LogRange{ContainerId: container, Stream: streams[stream], Offset: offset, Limit: limit},
	})
	return response.GetPage(), err
}

// downloadLog sends as much of a log as there is now, holding one page at a time.
func (v *visit) downloadLog() error {
	container, stream := v.path("container"), v.path("stream")
	last, err := v.readLog(container, stream, -1, 1)
	if err != nil {
		return err
	}
	h := v.w.Header()
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Disposition", fmt.Sprintf("attachment; filename=%s.%s.log", container, stream))
	h.Set("Content-Length", strconv.FormatInt(last.Size, 10))
	for offset := int64(0); offset < last.Size; {
		page, err := v.readLog(container, stream, offset, last.Size-offset)
		if err == nil {
			_, err = v.w.Write(page.Data)
		}
		if err != nil || len(page.Data) == 0 {
			panic(http.ErrAbortHandler) // so that the browser does not take a part for the whole
		}
		offset = page.NextOffset
	}
	return nil
}

// number returns a parameter that counts something, or otherwise if it is absent.
func (v *visit) number(name string, otherwise int64) (int64, error) {
	text := v.r.URL.Query().Get(name)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseUint(text, 10, 48)
	if err != nil {
		return 0, rpc.Errorf(connect.CodeInvalidArgument, "the address has %s=%.40q, where a whole number belongs",
			name, text)
	}
	return int64(n), nil
}
