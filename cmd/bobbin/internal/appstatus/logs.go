package appstatus

import (
	"fmt"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	"github.com/bobbin-run/bobbin/internal/human"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// CheckLog returns an error if a log that was read from its start to its end, and
// had size bytes, is not what the container wrote.
func CheckLog(c *pb.ContainerStatus, stream pb.LogStream, size int64) error {
	written := c.GetStdoutBytes()
	if stream == pb.LogStream_LOG_STREAM_STDERR {
		written = c.GetStderrBytes()
	}
	if written == 0 || written == size {
		return nil
	}
	return fmt.Errorf("%s wrote %s bytes to %s, and its log has %s: the log was cut at a limit, which a note in it names, "+
		"or a disk was full", c.GetId(), human.Grouped(written), render.Lower(stream), human.Grouped(size))
}
