package containers

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/nodeagent/internal/logs"
	"github.com/bobbin-run/bobbin/nodeagent/tracker"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestAnyNumberOfEndsFitsInMessages(t *testing.T) {
	m, err := Open(Config{Dir: t.TempDir(), Uploader: logs.NewUploader(logs.Store{}, nil)})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Detach()
	const ends = 3000
	diagnostics := strings.Repeat("x", maxDiagnostics)
	var latest *pb.ContainerStatus
	for i := range int64(ends) {
		id := ids.Container{Number: i}
		latest = &pb.ContainerStatus{
			Id: id.String(), State: pb.ContainerState_CONTAINER_STATE_ENDED,
			Diagnostics: diagnostics, Ended: timestamppb.New(time.Unix(i, 0)),
		}
		m.report(m.add(m.application(id.Application), id, latest).status)
	}
	delivered := 0
	for len(m.Changed()) > 0 {
		<-m.Changed()
		status := m.Status(tracker.News)
		if size := proto.Size(status); size > rpc.MaxRequest {
			t.Fatalf("a heartbeat takes %d bytes", size)
		}
		delivered += len(status.Containers)
		m.Delivered(status)
	}
	if delivered != ends {
		t.Errorf("%d of %d ends were delivered", delivered, ends)
	}
	if status := m.Status(tracker.Everything); proto.Size(status) > rpc.MaxRequest || status.Containers[0] != latest {
		t.Errorf("a registration takes %d bytes, and starts with %s", proto.Size(status), status.Containers[0].Id)
	}
}
