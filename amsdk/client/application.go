package client

import (
	"context"
	"crypto/rand"
	"io"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Submit starts an application. However often the request has to be repeated,
// it makes one.
func (c *Client) Submit(ctx context.Context, submission *pb.Submission) (*pb.ApplicationReport, error) {
	response, err := c.Service.SubmitApplication(ctx, &pb.SubmitApplicationRequest{RequestId: rand.Text(), Submission: submission})
	return response.GetReport(), err
}

// Report returns all that is known of an application, its containers included.
func (c *Client) Report(ctx context.Context, id string) (*pb.ApplicationReport, error) {
	response, err := c.Service.GetApplication(ctx, &pb.GetApplicationRequest{ApplicationId: id})
	return response.GetReport(), err
}

// Ended reports whether an application is over, and every container of it gone.
func Ended(report *pb.ApplicationReport) bool {
	switch report.GetState() {
	case pb.ApplicationState_APPLICATION_STATE_FINISHED,
		pb.ApplicationState_APPLICATION_STATE_FAILED,
		pb.ApplicationState_APPLICATION_STATE_KILLED:
		return true
	}
	return false
}

// Watch calls changed with each new report of an application, without its
// containers, until it has ended. It returns the final [Client.Report].
func (c *Client) Watch(ctx context.Context, id string, changed func(*pb.ApplicationReport)) (*pb.ApplicationReport, error) {
	var last *pb.ApplicationReport
	for !Ended(last) {
		response, err := c.Service.WatchApplication(ctx, &pb.WatchApplicationRequest{ApplicationId: id, Version: last.GetVersion()})
		if err != nil {
			return nil, err
		}
		if last == nil || response.GetReport().GetVersion() != last.GetVersion() {
			changed(response.GetReport())
		}
		last = response.GetReport()
	}
	return c.Report(ctx, id)
}

// Wait returns an application's report once it has ended.
func (c *Client) Wait(ctx context.Context, id string) (*pb.ApplicationReport, error) {
	return c.Watch(ctx, id, func(*pb.ApplicationReport) {})
}

// Kill starts to end an application. [Client.Wait] tells when it has.
func (c *Client) Kill(ctx context.Context, id, reason string) error {
	_, err := c.Service.KillApplication(ctx, &pb.KillApplicationRequest{ApplicationId: id, Reason: reason})
	return err
}

// Explain says what holds an application back, if anything does.
func (c *Client) Explain(ctx context.Context, id string) ([]string, error) {
	response, err := c.Service.ExplainApplication(ctx, &pb.ExplainApplicationRequest{ApplicationId: id})
	return response.GetReasons(), err
}

// A Log names what to read of a container's output.
type Log struct {
	Container string
	Stream    pb.LogStream
	// Offset is where to start. A negative one counts from the end.
	Offset int64
	// Follow goes on reading until the container has ended.
	Follow bool
}

// CopyLog writes a container's output to w.
func (c *Client) CopyLog(ctx context.Context, w io.Writer, log Log) error {
	at := &pb.LogRange{ContainerId: log.Container, Stream: log.Stream, Offset: log.Offset, Wait: log.Follow}
	for {
		response, err := c.Service.ReadLog(ctx, &pb.ReadLogRequest{Range: at})
		if err != nil {
			return err
		}
		page := response.GetPage()
		if len(page.GetData()) > 0 {
			if _, err := w.Write(page.GetData()); err != nil {
				return err
			}
		}
		if page.GetComplete() || len(page.GetData()) == 0 && !log.Follow {
			return nil
		}
		at.Offset = page.GetNextOffset()
	}
}
