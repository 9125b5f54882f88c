package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/objects"
)

func TestShortLogsShareSegments(t *testing.T) {
	const logs = 100
	ctx, folder, app := t.Context(), objects.Folder{Path: t.TempDir()}, ids.Application{Cluster: 1, Number: 1}
	open := func() *Archive {
		a := New(folder, Limits{Total: resource.GiB, LogsPerApplication: resource.GiB})
		if err := a.Measure(ctx); err != nil {
			t.Fatal(err)
		}
		return a
	}
	id := func(n int) ids.Container { return ids.Container{Application: app, Attempt: 1, Number: int64(n)} }
	readAll := func(a *Archive) {
		for n := range logs {
			page, err := a.ReadLog(ctx, id(n), &pb.LogRange{Stream: pb.LogStream_LOG_STREAM_STDERR, Offset: -3})
			if want := fmt.Sprintf("%03d", n); err != nil || string(page.Data) != want || !page.Complete {
				t.Fatalf("log %d is %v, %v", n, page, err)
			}
		}
		if _, err := a.ReadLog(ctx, id(logs), &pb.LogRange{}); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a log that never came: %v", err)
		}
	}
	a := open()
	for n := range logs {
		log := &pb.ContainerLog{ContainerId: id(n).String(), Stderr: fmt.Appendf(nil, "%s%03d", strings.Repeat("x", 4000), n)}
		if err := a.AddLog(ShortLog{log, id(n), "a"}, true); err != nil {
			t.Fatal(err)
		}
	}
	readAll(a)
	if stored, err := a.SaveLogs(ctx, app); err != nil || len(stored) != logs || len(a.Gathering()) > 0 {
		t.Fatalf("%d were stored: %v", len(stored), err)
	}
	next := open()
	readAll(next)
	if files, _ := os.ReadDir(folder.File(segmentFolder(app))); len(files) != 2 || next.Size() != a.Size() {
		t.Errorf("there are %d segments of %v, and the writer counted %v", len(files), next.Size(), a.Size())
	}
	err := next.Sweep(ctx, func([]ids.Application) ([]App, error) { return []App{{State: Forgotten}}, nil })
	if left, _ := os.ReadDir(folder.Path); err != nil || len(left) > 0 {
		t.Errorf("a sweep left %v: %v", left, err)
	}
}
