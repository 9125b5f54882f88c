package history

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/client"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestAStateFolderOfFormat1Opens(t *testing.T) {
	state, err := filepath.Abs("testdata/format1")
	check(t, err)
	t.Setenv("XDG_STATE_HOME", state)
	h, err := Open()
	check(t, err)
	list, err := h.IDs()
	if err != nil || len(list) != 1 {
		t.Fatalf("it lists %q, %v", list, err)
	}
	record, err := h.Get(list[0])
	check(t, err)
	report, container := record.Report, record.Report.Containers[0]
	var got strings.Builder
	fmt.Fprintln(&got, record.Cluster, report.Id, report.State, report.Progress.Counters[0].Value,
		container.Reason, container.Usage.PeakMemoryBytes)
	for _, stream := range []pb.LogStream{pb.LogStream_LOG_STREAM_STDOUT, pb.LogStream_LOG_STREAM_STDERR} {
		check(t, h.CopyLog(t.Context(), &got, client.Log{Container: container.Id, Stream: stream}))
	}
	want := "/cluster/admin.yaml application_1798185600000_0001 APPLICATION_STATE_FAILED 42 EXIT_REASON_OUT_OF_MEMORY 67108864\n" +
		"its stdout\nits stderr\n"
	if got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}
