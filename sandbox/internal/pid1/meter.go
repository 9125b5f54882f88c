package pid1

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Memory is polled as often as it takes a process that allocates at
	// fillRate to use up what is left, within these bounds.
	fillRate         = 2 << 30 // bytes a second
	minPoll, maxPoll = 10 * time.Millisecond, 250 * time.Millisecond
	// A poll pauses for restFactor times as long as its check took, and at most for
	// maxRest. That keeps it below a twentieth of a core.
	restFactor = 20
	maxRest    = 2 * time.Second
)

// A process is one member of the container's tree.
type process struct {
	pid, parent      int
	threads          int64
	cpu              time.Duration // its own and that of the children it has reaped
	firstThreadEnded bool
}

// A footprint is resident memory.
type footprint struct {
	// own is what the limit is measured against: anonymous, shared and swapped pages.
	own int64
	// mapped is the most that one process holds of files, which the kernel can drop.
	mapped int64
}

// A meter measures the container, and watches the limits that no cgroup holds.
type meter struct {
	plan    *Plan
	payload int
	scratch []int       // the folder above each of the plan's ScratchDirs
	input   unix.Stat_t // standard input, as the agent wrote it

	// initPeak is init's own size when it started the payload, which the kernel
	// counts as the payload's until its exec.
	initPeak int64

	mu     sync.Mutex
	usage  Usage
	mapped int64 // the largest of any sample
	reaped reapedUsage
}

// start returns the polls that the plan calls for.
func (m *meter) start(payload int) (polls []poll) {
	m.payload, m.initPeak = payload, ownPeak()
	if m.plan.PollMemory || m.plan.PollPids {
		polls = append(polls, poll{minPoll, m.checkTree})
	}
	if m.plan.Scratch > 0 {
		polls = append(polls, poll{maxPoll, m.checkScratch})
	}
	return polls
}

// A poll is a check that says when it is next due.
type poll struct {
	pause time.Duration
	check func() (Cause, time.Duration)
}

// run returns the first cause that the check finds, or none when ctx ends.
func (p poll) run(ctx context.Context) Cause {
	for {
		select {
		case <-ctx.Done():
			return ""
		case <-time.After(p.pause):
		}
		began := time.Now()
		cause, next := p.check()
		if cause != "" {
			return cause
		}
		p.pause = max(next, min(restFactor*time.Since(began), maxRest))
	}
}

func (m *meter) checkTree() (Cause, time.Duration) {
	usage := m.sample()
	if m.overMemory(usage.Memory) {
		// A child between vfork and exec counts its parent's memory once more.
		usage = m.sample()
	}
	switch {
	case m.overMemory(usage.Memory):
		return OverMemory, 0
	case m.plan.PollPids && usage.Pids > m.plan.Pids:
		return OverPids, 0
	case m.plan.PollMemory && m.plan.Memory > 0:
		secondsLeft := float64(m.plan.Memory-usage.Memory) / fillRate
		untilFull := time.Duration(secondsLeft * float64(time.Second))
		return "", min(max(untilFull, minPoll), maxPoll)
	}
	return "", maxPoll
}

func (m *meter) overMemory(used int64) bool {
	return m.plan.PollMemory && m.plan.Memory > 0 && used > m.plan.Memory
}

func (m *meter) sample() Usage {
	m.mu.Lock()
	cpu := m.reaped.cpu // First, or a process that is reaped meanwhile would count twice.
	m.mu.Unlock()
	tree := processTree(m.payload)
	var threads int64
	for _, p := range tree {
		cpu += p.cpu
		threads += p.threads
	}
	memory := residentMemory(tree, false)
	if m.overMemory(memory.own) && len(tree) > 1 {
		memory = residentMemory(tree, true)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage.CPU = max(m.usage.CPU, cpu)
	m.usage.Memory, m.usage.Pids = memory.own, threads
	m.usage.PeakMemory = max(m.usage.PeakMemory, memory.own)
	m.mapped = max(m.mapped, memory.mapped)
	return m.usage
}

func (m *meter) checkScratch() (Cause, time.Duration) {
	if m.measureScratch(openFiles(m.payload)) > m.plan.Scratch {
		return OverDisk, 0
	}
	return "", maxPoll
}

func (m *meter) measureScratch(open []unix.Stat_t) int64 {
	size, files := diskUsage(m.scratch, m.plan.ScratchDirs, open, &m.input)
	// A payload that has the agent's uid can add to its standard input.
	if grown := statInput(m.plan.fds[Stdin]).Blocks - m.input.Blocks; grown > 0 {
		size = max(size, size+grown*blockSize) // The sum overflows for a tree that is too deep.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage.Scratch = max(m.usage.Scratch, size)
	m.usage.Freed, m.usage.Files = m.usage.Scratch-size, files
	return size
}

func (m *meter) current() Usage {
	if m.plan.PollMemory {
		return m.sample()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage
}

// final is the usage of a container whose processes have all been reaped.
func (m *meter) final() Usage {
	if m.plan.Scratch > 0 {
		m.measureScratch(nil)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	peak := max(m.usage.PeakMemory, m.unseenPeak(m.reaped))
	return Usage{CPU: max(m.reaped.cpu, m.usage.CPU), PeakMemory: peak, Scratch: m.usage.Scratch}
}

// unseenPeak estimates what came and went between samples. The kernel's figures
// include mapped files, so the estimate is no proof that the limit was passed.
func (m *meter) unseenPeak(reaped reapedUsage) (peak int64) {
	switch {
	case reaped.peak > m.initPeak:
		peak = reaped.peak - m.mapped
	case m.usage.PeakMemory == 0:
		peak = min(reaped.touched, reaped.peak)
	}
	return min(peak, cmp.Or(m.plan.Memory, peak))
}

// A reapedUsage is the kernel's account of the processes that init has reaped.
type reapedUsage struct {
	cpu     time.Duration
	peak    int64 // the resident size of the largest
	touched int64 // a page for each fault
}

func (m *meter) countReaped(r *unix.Rusage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reaped.cpu += time.Duration(r.Utime.Nano() + r.Stime.Nano())
	m.reaped.peak = max(m.reaped.peak, r.Maxrss*maxrssUnit)
	m.reaped.touched += r.Minflt * int64(os.Getpagesize())
}

// descendants picks the processes below root out of all.
func descendants(all []process, root int) []process {
	children := make(map[int][]process)
	for _, p := range all {
		children[p.parent] = append(children[p.parent], p)
	}
	var tree []process
	var visit func(pid int)
	visit = func(pid int) {
		below := children[pid]
		delete(children, pid) // Ids reused during the scan could form a cycle.
		tree = append(tree, below...)
		for _, p := range below {
			visit(p.pid)
		}
	}
	visit(root)
	return tree
}

// TreeMemory measures the processes below the caller, of which child is the first. It is exact above a threshold.
func TreeMemory(child int, threshold int64) int64 {
	tree := processTree(child)
	if rough := residentMemory(tree, false).own; rough <= threshold {
		return rough
	}
	return residentMemory(tree, true).own
}
