package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// A Reason is why a container ended. It never comes from the exit code alone,
// which a payload is free to choose.
type Reason string

// The reasons, spelt as in an application's report.
const (
	Completed   Reason = "completed"
	Failed      Reason = "failed"
	OutOfMemory Reason = "out_of_memory"
	Timeout     Reason = "timeout"
	Killed      Reason = "killed"
)

// A Limit is a bound that a container ran into.
type Limit string

// The limits. The last two go with the reason Failed.
const (
	LimitMemory Limit = "memory"
	LimitTime   Limit = "time"
	LimitPids   Limit = "pids"
	LimitDisk   Limit = "disk"
)

// Exit is how a container ended.
type Exit struct {
	Reason Reason
	// Code is the payload's exit status, or 128 plus Signal. As in a shell, it
	// is 127 for a program that was not found and 126 for one that cannot run;
	// 125 is a container that could not be set up.
	Code   int
	Signal syscall.Signal
	// Limit is the bound that ended the container, if one did.
	Limit Limit
	// Message says what went wrong, with the figures. It is empty for Completed.
	Message string
	// Warning is something that the node's operator should know, such as that the
	// payload had to compile its module again. It does not affect Reason.
	Warning string
	Wall    time.Duration
	Usage   Usage
	// Stdout and Stderr count the bytes that the payload wrote to each. A log of another size was cut.
	Stdout, Stderr int64
}

// Usage is what a container has used. Throttling, pressure and OOM kills are
// counted only under Cgroup.
type Usage struct {
	CPU, Throttled     time.Duration
	Memory, PeakMemory resource.Bytes
	// PeakScratch is measured only where Options.Scratch bounds it.
	PeakScratch resource.Bytes
	Pids        int64
	OOMKills    int64
	Pressure    Pressure
}

// Pressure is how long some of a container's processes have waited for each resource.
type Pressure struct {
	CPU, Memory, IO time.Duration
}

// counters are a cgroup's statistics.
type counters struct {
	Usage
	ForksRefused bool
	// MemoryRefused is set at the limit even if the kernel finds no process to
	// kill, as when the limit is too small for the payload to reach its exec.
	MemoryRefused bool
}

// countersFile keeps a cgroup's last counters for an agent that adopts the
// container after the group has gone.
const countersFile = "counters.json"

type countersRecord struct {
	Version  int
	Counters counters
}

func usageOf(u pid1.Usage) Usage {
	return Usage{
		CPU: u.CPU, Memory: resource.Bytes(u.Memory), PeakMemory: resource.Bytes(u.PeakMemory),
		PeakScratch: resource.Bytes(u.Scratch), Pids: u.Pids,
	}
}

// collect puts together init's record and the kernel's, and removes the cgroup.
func (c *Container) collect() Exit {
	var record pid1.Exit
	if err := readRecord(filepath.Join(c.dir, pid1.ExitFile), &record); err != nil {
		record = pid1.Exit{
			Code: 128 + int(syscall.SIGKILL), Signal: int(syscall.SIGKILL), Usage: *c.measured.Load(),
			Message: fmt.Sprintf("the container's init left no record; "+
				"it was killed, the disk is full or the machine restarted (%v)", err),
		}
		if complaint, _ := os.ReadFile(filepath.Join(c.dir, initLog)); len(complaint) > 0 {
			record.Message += fmt.Sprintf(": %.2000s", complaint)
		}
		if c.stopped.Load() {
			record.Cause = pid1.Stopped
		}
	}
	counted := counters{Usage: usageOf(record.Usage)}
	if final, ok := c.finalCounters(); ok {
		final.PeakScratch = counted.PeakScratch
		final.PeakMemory = cmp.Or(final.PeakMemory, counted.PeakMemory) // Linux counts it from 5.19.
		final.Memory, final.Pids = 0, 0
		counted = final
	}
	return classifyExit(c.plan, record, counted)
}

func (c *Container) finalCounters() (counters, bool) {
	if c.plan.Cgroup == "" {
		return counters{}, false
	}
	path := filepath.Join(c.dir, countersFile)
	record := countersRecord{Version: pid1.Version}
	final, _ := releaseCgroup(c.plan.Cgroup) // If the group cannot be removed, Remove tries again and reports it.
	if final != nil {
		record.Counters = *final
		if data, err := json.Marshal(record); err == nil {
			_ = os.WriteFile(path, data, 0o600) // Without it, a later Adopt falls back on init's figures.
		}
		return *final, true
	}
	err := readRecord(path, &record)
	return record.Counters, err == nil
}

func classifyExit(plan *pid1.Plan, record pid1.Exit, counted counters) Exit {
	exit := Exit{
		Reason: Failed, Code: record.Code, Signal: syscall.Signal(record.Signal),
		Warning: record.Warning, Wall: record.Wall, Usage: counted.Usage, Stdout: record.Stdout, Stderr: record.Stderr,
	}
	cause, failed := record.Cause, exit.Code != 0
	switch {
	case cause == pid1.OverMemory, counted.OOMKills > 0, cause == "" && counted.MemoryRefused && failed:
		exit.Reason, exit.Limit = OutOfMemory, LimitMemory
		exit.Message = fmt.Sprintf("out of memory: the limit is %v, and the peak was %v",
			resource.Bytes(plan.Memory), counted.PeakMemory)
		if plan.Memory == 0 {
			exit.Message = fmt.Sprintf("out of memory at %v, with no limit of its own", counted.PeakMemory)
		}
	case cause == pid1.OverTime:
		exit.Reason, exit.Limit = Timeout, LimitTime
		exit.Message = fmt.Sprintf("stopped at its time limit of %v", plan.Timeout)
	case cause == pid1.Stopped:
		exit.Reason, exit.Message = Killed, "stopped on request"
	case cause == pid1.OverDisk && counted.PeakScratch == math.MaxInt64:
		exit.Limit, exit.Usage.PeakScratch = LimitDisk, 0
		exit.Message = "its folders are nested too deeply to be measured against its scratch disk limit"
	case cause == pid1.OverDisk:
		exit.Limit = LimitDisk
		exit.Message = fmt.Sprintf("out of scratch disk: the limit is %v, and it used %v",
			resource.Bytes(plan.Scratch), counted.PeakScratch)
	case cause == pid1.OverPids, counted.ForksRefused && failed:
		exit.Limit = LimitPids
		exit.Message = fmt.Sprintf("ran into its limit of %d processes and threads", plan.Pids)
	case record.Message != "":
		exit.Message = record.Message
		return exit
	case exit.Signal != 0:
		exit.Message = fmt.Sprintf("ended by signal %d (%v)", int(exit.Signal), exit.Signal)
	case failed:
		exit.Message = fmt.Sprintf("exited with status %d", exit.Code)
	default:
		exit.Reason = Completed
	}
	if record.Message != "" && exit.Reason != Killed {
		exit.Message += "; " + record.Message
	}
	return exit
}
