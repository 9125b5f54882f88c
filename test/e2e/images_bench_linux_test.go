//go:build bench

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// BenchmarkImageStart times whole commands that run one program, from an image that the node has and from
// the node's own folders, in turn. Each is a new application, and so has a new init.
func BenchmarkImageStart(b *testing.B) {
	sh := NewShell(b)
	admin := sh.StartCluster(1).Admin
	if err := tarball.WriteToFile(sh.Path("image.tar"), nil, testImage(b)); err != nil {
		b.Fatal(err)
	}
	timed := func(args ...string) time.Duration {
		start := time.Now()
		admin.Must(args...)
		return time.Since(start)
	}
	var added []time.Duration
	for b.Loop() {
		added = append(added, timed("exec", "--image", "image.tar")-timed("exec", "--", "true"))
	}
	median := slices.Sorted(slices.Values(added))[len(added)/2]
	b.ReportMetric(median.Seconds()*1e3, "ms-added")
	if median > 10*time.Millisecond {
		b.Errorf("a cached image adds %v to a start, and the target is 10ms", median)
	}
}
