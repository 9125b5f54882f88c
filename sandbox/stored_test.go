package sandbox

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

// The container in testdata/format1 ran into its time limit while no agent watched.
func TestAContainerOfFormat1IsAdopted(t *testing.T) {
	r, dir := monitored(t), t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	c, _, err := r.Adopt(dir)
	must(t, err)
	want := Exit{
		Reason: Timeout, Limit: LimitTime, Code: 143, Signal: syscall.SIGTERM, Message: "stopped at its time limit of 300ms",
		Wall: 302268737, Usage: Usage{CPU: 2248000, PeakMemory: 106496, PeakScratch: 4096},
	}
	if got := r.wait(c); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	p := c.plan
	sameLimits := p.Memory == 64<<20 && p.Pids == 32 && p.Scratch == 1<<20 && p.Grace == 2*time.Second
	if !sameLimits || len(c.Layers()) != 5 || c.Isolation() != Monitor {
		t.Errorf("its plan is %+v", p)
	}
}

func TestCountersOfFormat1AreRead(t *testing.T) {
	var record countersRecord
	must(t, readRecord(filepath.Join("testdata/format1", countersFile), &record))
	want := counters{
		Usage: Usage{
			CPU: time.Second, Throttled: time.Minute, PeakMemory: 64 * resource.MiB, OOMKills: 1,
			Pressure: Pressure{CPU: 1, Memory: 2, IO: 3},
		},
		ForksRefused: true, MemoryRefused: true,
	}
	if record.Counters != want {
		t.Errorf("got %+v, want %+v", record.Counters, want)
	}
}
