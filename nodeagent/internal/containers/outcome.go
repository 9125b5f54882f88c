package containers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/nodeagent/internal/logs"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

const (
	// neverRan is the exit code of a container whose payload was not started.
	neverRan = -1
	// maxDiagnostics is in characters.
	maxDiagnostics = 8000
)

// An outcome is how a container ended, in a report's terms.
type outcome struct {
	reason      pb.ExitReason
	code        int32
	diagnostics string
	warning     string // for the agent's log
	output      string // a digest
	usage       *pb.Usage
	wall        time.Duration
	// stdout and stderr count the bytes that the payload wrote.
	stdout, stderr int64
}

// A stop is why a container was told to end.
type stop struct {
	Reason      pb.ExitReason
	Diagnostics string
}

func newStop(reason pb.ExitReason, diagnostics string) *stop {
	return &stop{cmp.Or(reason, pb.ExitReason_EXIT_REASON_KILLED), cmp.Or(printable(diagnostics), "stopped on request")}
}

func (s *stop) outcome() outcome {
	return outcome{reason: s.Reason, code: neverRan, diagnostics: s.Diagnostics}
}

func setUpFailure(err error) outcome {
	return outcome{reason: pb.ExitReason_EXIT_REASON_FAILED, code: neverRan, diagnostics: printable("could not start: " + err.Error())}
}

// printable shortens a tenant's text and removes its control characters, for a message or a terminal.
func printable(text string) string { return logs.Printable(fmt.Sprintf("%.*s", maxDiagnostics, text)) }

var reasons = map[sandbox.Reason]pb.ExitReason{
	sandbox.Completed:   pb.ExitReason_EXIT_REASON_COMPLETED,
	sandbox.Failed:      pb.ExitReason_EXIT_REASON_FAILED,
	sandbox.OutOfMemory: pb.ExitReason_EXIT_REASON_OUT_OF_MEMORY,
	sandbox.Timeout:     pb.ExitReason_EXIT_REASON_TIMEOUT,
	sandbox.Killed:      pb.ExitReason_EXIT_REASON_KILLED,
}

// outcomeOf turns the sandbox's exit into an outcome. The reason of a stop request
// applies only if the stop ended the payload, and not if the payload finished first.
func (c *Container) outcomeOf(exit sandbox.Exit) outcome {
	o := outcome{
		reason: reasons[exit.Reason], code: int32(exit.Code), diagnostics: exit.Message, warning: printable(exit.Warning),
		usage: usageOf(exit.Usage), wall: exit.Wall, stdout: exit.Stdout, stderr: exit.Stderr,
	}
	why := c.stopRequest()
	switch {
	case exit.Reason == sandbox.Killed && why != nil:
		o.reason, o.diagnostics = why.Reason, why.Diagnostics
	case exit.Limit != "":
		o.diagnostics += "; " + c.remedy(exit.Limit)
	case exit.Reason == sandbox.Failed && why != nil && why.Reason == pb.ExitReason_EXIT_REASON_FAILED:
		// The payload met the fault that the agent was stopping it for, such as a full disk.
		o.diagnostics = why.Diagnostics
	case c.adopted && lacksExitRecord(exit):
		// Neither its init nor an agent saw the end: the machine went down.
		o.reason, o.diagnostics = pb.ExitReason_EXIT_REASON_NODE_LOST, "it was gone when its node came back"
	case exit.Reason == sandbox.Failed:
		// The message may hold that text already, as it does after a wasm trap.
		if last := c.m.config.Logs.StderrTail(c.id); !strings.Contains(printable(exit.Message), last) {
			o.diagnostics += "; its standard error ends:\n" + last
		}
	}
	o.diagnostics = printable(o.diagnostics)
	return o
}

// lacksExitRecord reports whether a container's init left no record of its end.
func lacksExitRecord(exit sandbox.Exit) bool { return exit.Reason == sandbox.Failed && exit.Wall == 0 }

// remedy names what raises a limit.
func (c *Container) remedy(limit sandbox.Limit) string {
	switch {
	case limit == sandbox.LimitTime && c.timeout() == c.m.config.Limits.RunTime:
		return "the node's operator sets that with limits.run_time"
	case limit == sandbox.LimitDisk && c.size.Disk == 0 && c.launch.GetBuiltin() != nil:
		return "the node's operator sets that with limits.disk"
	case limit == sandbox.LimitDisk && c.size.Disk == 0:
		return "ask for more with --disk, or have the node's limits.disk raised"
	case c.Status().GetRole() == pb.ContainerRole_CONTAINER_ROLE_MASTER:
		return "submit the application with a larger master"
	case limit == sandbox.LimitTime:
		return "raise it with --timeout"
	}
	return "raise it with --" + string(limit)
}

func usageOf(u sandbox.Usage) *pb.Usage {
	return &pb.Usage{
		CpuSeconds: u.CPU.Seconds(), ThrottledSeconds: u.Throttled.Seconds(),
		MemoryBytes: int64(u.Memory), PeakMemoryBytes: int64(u.PeakMemory), OomKills: u.OOMKills,
		DiskBytes: int64(u.PeakScratch), Pids: u.Pids,
		CpuPressureSeconds: u.Pressure.CPU.Seconds(), MemoryPressureSeconds: u.Pressure.Memory.Seconds(),
		IoPressureSeconds: u.Pressure.IO.Seconds(),
	}
}

// missingLayers lists the layers that a container lacks, each with the cause.
// It leaves out I/O limits, which few nodes ask for.
func missingLayers(checks []sandbox.Check, has []sandbox.Layer) (missing []string) {
	for _, check := range checks {
		switch {
		case slices.Contains(has, check.Layer), check.Layer == sandbox.LayerIO:
		case !check.Available:
			missing = append(missing, fmt.Sprintf("%s: %s", check.Layer, check.Detail))
		case check.Layer == sandbox.LayerUID:
			missing = append(missing, "uid: other users cannot pass through the folders above the node's data")
		}
	}
	return missing
}
