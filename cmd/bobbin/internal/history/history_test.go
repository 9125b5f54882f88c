package history

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func application(n int) ids.Application {
	return ids.Application{Cluster: 1798185600000 + int64(n), Number: 1}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOldestAreForgottenUnlessTheyRun(t *testing.T) {
	h := &History{t.TempDir()}
	var report *pb.ApplicationReport
	for n := range maxApplications + 5 {
		report = &pb.ApplicationReport{Id: application(n).String()}
		record := Record{Report: report}
		if n == 0 {
			record.Cluster = h.dir // a path that exists, as a running cluster's file does
		}
		check(t, h.Put(record))
	}
	check(t, h.KeepLogs(report, nil))
	list, err := h.IDs()
	check(t, err)
	if len(list) != maxApplications+1 || list[0] != report.Id || list[maxApplications] != application(0).String() {
		t.Errorf("kept %v", list)
	}
}

func TestLongLogKeepsItsEndAndSaysSo(t *testing.T) {
	h, source := &History{t.TempDir()}, t.TempDir()
	check(t, os.WriteFile(filepath.Join(source, "stdout"), []byte("start"+strings.Repeat(".", int(maxLog))+"end"), 0o600))
	container := ids.Container{Application: application(0), Attempt: 1, Number: 1}.String()
	report := &pb.ApplicationReport{Id: application(0).String(), Containers: []*pb.ContainerStatus{{Id: container}}}
	check(t, h.KeepLogs(report, func(_ *pb.ContainerStatus, stream string) string { return filepath.Join(source, stream) }))

	var log strings.Builder
	check(t, h.CopyLog(t.Context(), &log, client.Log{Container: container, Stream: pb.LogStream_LOG_STREAM_STDOUT}))
	got := log.String()
	if !strings.HasPrefix(got, "[bobbin: the first 8B") || !strings.HasSuffix(got, ".end") || strings.Contains(got, "start") {
		t.Errorf("kept %.60q ... %q", got, got[max(0, len(got)-10):])
	}
}

func TestUnreadableRecordsAreExplained(t *testing.T) {
	h, id := &History{t.TempDir()}, application(0).String()
	dir, err := h.create(id)
	check(t, err)
	for text, want := range map[string]string{`{"format": 2}`: "has format 2", `{"format": 1, "rep`: "is damaged", "": "is damaged"} {
		check(t, os.WriteFile(filepath.Join(dir, recordFile), []byte(text), 0o600))
		if _, err := h.Get(id); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
