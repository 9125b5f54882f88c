//go:build bench

// Package guestspeed measures how much slower a user's own Go code runs as a
// guest than natively:
//
//	go test -tags bench -run '^$' -bench Slowdown -benchtime 10x ./test/guestspeed
//
// One program is built both ways. The guest is built, compiled and loaded as a job's is.
package guestspeed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/gobuild"
	"github.com/bobbin-run/bobbin/internal/wasm"
)

var kinds = []string{"json", "regexp", "map"}

// Both builds collect garbage as a job's guest does, and on one thread, which is all that a guest has.
var env = []string{"GOGC=200", "GOMAXPROCS=1"}

// BenchmarkSlowdown runs the two builds in turn, and compares their best times:
// other work on the machine can only add to a time.
func BenchmarkSlowdown(b *testing.B) {
	p := buildProgram(b)
	for _, kind := range kinds {
		b.Run(kind, func(b *testing.B) {
			var native, guest []time.Duration
			for b.Loop() {
				n, g := p.runBoth(b, kind)
				native, guest = append(native, n), append(guest, g)
			}
			bestNative, bestGuest := slices.Min(native).Seconds(), slices.Min(guest).Seconds()
			b.ReportMetric(0, "ns/op") // A round includes preparing the input.
			b.ReportMetric(1000*bestNative, "native-ms")
			b.ReportMetric(1000*bestGuest, "guest-ms")
			b.ReportMetric(bestGuest/bestNative, "times-slower")
		})
	}
}

func TestGuestAndNativeBuildsAgree(t *testing.T) {
	p := buildProgram(t)
	for _, kind := range kinds {
		p.runBoth(t, kind)
	}
}

// A program is testdata/work, built both ways.
type program struct {
	native string
	guest  *wasm.Module
}

func buildProgram(t testing.TB) program {
	dir := t.TempDir()
	p := program{native: filepath.Join(t.TempDir(), "work")}
	for path, asWasm := range map[string]bool{p.native: false, filepath.Join(dir, wasm.ModuleFile): true} {
		built, err := gobuild.Build(t.Context(), "testdata/work", asWasm)
		must(t, err)
		must(t, os.WriteFile(path, built, 0o755))
	}
	must(t, wasm.Compile(t.Context(), dir))
	var err error
	p.guest, err = wasm.Load(t.Context(), dir)
	must(t, err)
	t.Cleanup(func() { must(t, p.guest.Close(t.Context())) })
	return p
}

// runBoth returns the times that the two builds report, and fails unless their results are the same.
func (p program) runBoth(t testing.TB, kind string) (native, guest time.Duration) {
	var output strings.Builder
	cmd := exec.CommandContext(t.Context(), p.native, kind)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, &output, &output
	must(t, cmd.Run())
	_, err := p.guest.Run(t.Context(), wasm.Command{Args: []string{"work", kind}, Env: env, Stdout: &output, Stderr: &output})
	must(t, err)

	var nativeSum, guestSum int64
	if _, err := fmt.Sscan(output.String(), &native, &nativeSum, &guest, &guestSum); err != nil || nativeSum != guestSum {
		t.Fatalf("%s: want a time and the same sum from each build, got (%v):\n%s", kind, err, &output)
	}
	return native, guest
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
