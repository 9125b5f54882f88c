package pid1

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	descriptorDir = "/proc/self/fd"
	maxrssUnit    = 1024
	clockTick     = time.Second / 100 // USER_HZ
)

// readProc returns the start of a process's file, or nothing once it is gone.
func readProc(pid int, name string, buf []byte) []byte {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, buf)
	return buf[:max(n, 0)]
}

func number(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}

// processTree lists all below init. No process can leave: init adopts orphans.
func processTree(int) []process {
	// Fields of /proc/PID/stat, counted from the one after the name.
	const state, parent, firstTime, lastTime, threads = 0, 1, 11, 14, 17
	var all []process
	buf := make([]byte, 1024)
	for _, name := range list("/proc") {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		stat := readProc(pid, "stat", buf)
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) <= threads {
			continue
		}
		p := process{pid: pid, parent: int(number(fields[parent])), threads: number(fields[threads])}
		p.firstThreadEnded = fields[state][0] == 'Z'
		for _, ticks := range fields[firstTime : lastTime+1] {
			p.cpu += time.Duration(number(ticks)) * clockTick
		}
		all = append(all, p)
	}
	return descendants(all, os.Getpid())
}

// residentMemory counts the pages that a fork left shared once if exact is set,
// which costs a walk of the page tables, and otherwise once for each process.
func residentMemory(tree []process, exact bool) (total footprint) {
	buf := make([]byte, 8192)
	for _, p := range tree {
		thread := p.liveThread()
		status := readProc(thread, "status", buf)
		own := sumKiB(status, "RssAnon:", "RssShmem:", "VmSwap:")
		total.mapped = max(total.mapped, sumKiB(status, "RssFile:"))
		if exact {
			own = cmp.Or(sumKiB(readProc(thread, "smaps_rollup", buf), "Pss_Anon:", "Pss_Shmem:", "SwapPss:"), own)
		}
		total.own += own
	}
	return total
}

// ownPeak is init's peak resident size. getrusage would report the agent's, which init inherits.
func ownPeak() int64 { return sumKiB(readProc(os.Getpid(), "status", make([]byte, 2048)), "VmHWM:") }

// liveThread is the id under which /proc shows the process's memory and files.
// Its own shows none once its first thread has ended, though others run on.
func (p process) liveThread() int {
	if p.firstThreadEnded {
		for _, name := range list("/proc/" + strconv.Itoa(p.pid) + "/task") {
			if thread, _ := strconv.Atoi(name); thread != p.pid {
				return thread
			}
		}
	}
	return p.pid
}

func sumKiB(text []byte, keys ...string) (total int64) {
	for _, key := range keys {
		if _, rest, ok := bytes.Cut(text, []byte("\n"+key)); ok {
			value, _, _ := bytes.Cut(rest, []byte("kB"))
			total += number(bytes.TrimSpace(value)) << 10
		}
	}
	return total
}

func openFiles(payload int) (files []unix.Stat_t) {
	for _, p := range processTree(payload) {
		dir := "/proc/" + strconv.Itoa(p.liveThread()) + "/fd/"
		for _, fd := range list(dir) {
			var st unix.Stat_t
			if unix.Stat(dir+fd, &st) == nil {
				files = append(files, st)
			}
		}
	}
	return files
}

// signalTree ignores errors: they mean that a process has gone already.
func signalTree(plan *Plan, payload int, signal unix.Signal) {
	if plan.Namespaces && os.Getpid() == 1 {
		_ = unix.Kill(-1, signal) // All in the namespace but init.
		return
	}
	err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	if errors.Is(err, unix.ECHILD) {
		return // No child is left. That is the usual case, and saves a scan of the host's processes.
	}
	if plan.Cgroup != "" && signal == unix.SIGKILL {
		if kill, err := openAt(plan.fds[Cgroup], "cgroup.kill", unix.O_WRONLY); err == nil {
			_, _ = kill.WriteString("1")
			kill.Close()
		}
	}
	for _, p := range processTree(payload) {
		_ = unix.Kill(p.pid, signal)
	}
}
