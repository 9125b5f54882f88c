//go:build bench && linux

package lastrelease

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/tools/release/binary"
)

const (
	// budget is the most that a start may cost, as a multiple of the last release's.
	budget = 1.2
	// pairsPerRound makes even one round enough to judge by.
	pairsPerRound = 150
)

// A role is one way to start the binary, such that it ends as soon as it has started.
type role struct {
	name string
	args []string
	// status and output show that it got as far as it should.
	status int
	output string
}

var roles = []role{
	{name: "version", args: []string{"bobbin", "version"}, output: "Version:"},
	// Only the command that is named gets built, and this one has the most below it.
	{name: "admin", args: []string{"bobbin", "admin", "--help"}, output: "Usage"},
	// An init ends when its agent has hung up.
	{name: "init", args: []string{"bobbin:init"}},
	// A worker first reads its job from standard input, which is empty.
	{name: "worker", args: []string{"bobbin", "builtin", "mapreduce-worker"}, status: 1, output: "mapreduce-worker: read the job"},
}

// BenchmarkStartUp fails if today's command takes too long to start. Every
// linked package adds to that time, and every container pays it at least once.
//
//	go test -tags bench -run '^$' -bench StartUp -benchtime 1x ./test/lastrelease
//
// To be steady on a busy machine, it compares CPU time, runs the two binaries in
// pairs, and judges the median of the pairs' ratios. When it fails,
// "GODEBUG=inittrace=1 bobbin version" shows what each package costs.
func BenchmarkStartUp(b *testing.B) {
	release := buildRelease(b)
	today := binary.Build{Source: e2e.Repo("."), Out: filepath.Join(b.TempDir(), "bobbin")}
	if err := today.Run(b.Context()); err != nil {
		b.Fatal(err)
	}
	oldProgram, newProgram := install(b, release.Binary), install(b, today.Out)
	for _, r := range roles {
		b.Run(r.name, func(b *testing.B) {
			var before, now, ratios []float64
			for b.Loop() {
				for pair := range pairsPerRound {
					var old, current float64
					if pair%2 == 0 { // The second of a pair finds warmer caches.
						old, current = r.start(b, oldProgram), r.start(b, newProgram)
					} else {
						current, old = r.start(b, newProgram), r.start(b, oldProgram)
					}
					before, now, ratios = append(before, old), append(now, current), append(ratios, current/old)
				}
			}
			ratio := median(ratios)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(1000*median(before), "release-ms")
			b.ReportMetric(1000*median(now), "today-ms")
			b.ReportMetric(ratio, "ratio")
			if ratio > budget {
				b.Errorf("it takes %.2f times the CPU time of the last release (%.2f ms against %.2f), and the budget is %v",
					ratio, 1000*median(now), 1000*median(before), budget)
			}
		})
	}
}

// install returns a copy of a program. The linker writes through a mapping, which leaves its file in the
// page cache in small pieces. Starting from those takes up to a third longer, and varies from build to build.
func install(b *testing.B, program string) string {
	content, err := os.ReadFile(program)
	if err != nil {
		b.Fatal(err)
	}
	path := filepath.Join(b.TempDir(), "bobbin")
	if err := os.WriteFile(path, content, 0o755); err != nil {
		b.Fatal(err)
	}
	return path
}

// start runs the program once, and returns the seconds of CPU that it used, in user and kernel mode.
func (r role) start(b *testing.B, program string) float64 {
	agent, socket, err := door.StreamPair()
	if err != nil {
		b.Fatal(err)
	}
	defer socket.Close()
	agent.Close()

	cmd := &exec.Cmd{Path: program, Args: r.args, Env: []string{"GOMAXPROCS=2"}, ExtraFiles: []*os.File{socket}}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != r.status || !strings.Contains(string(output), r.output) || r.output == "" && len(output) > 0 {
		b.Fatalf("%s as %q: %v\n%s", program, r.args, err, output)
	}
	return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
}

func median(figures []float64) float64 { return slices.Sorted(slices.Values(figures))[len(figures)/2] }
