package pid1

import (
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// placeChild has the payload born in its cgroup, and die with the thread that starts it.
func placeChild(plan *Plan, attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGKILL
	attr.UseCgroupFD, attr.CgroupFD = plan.Cgroup != "", plan.fds[Cgroup]
}

// restrictThread gives the calling thread the bounds that payloads inherit.
func restrictThread(plan *Plan) error {
	// A payload with init's uid must not trace it, or open its descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("hide init from tracers: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	if plan.UID != 0 {
		limitProcesses(plan, 0) // Before the payload can fork. Root's own are not counted.
	}
	if plan.Landlock {
		if err := applyLandlock(plan); err != nil {
			return fmt.Errorf("apply Landlock: %w", err)
		}
	}
	if err := dropCapabilities(plan.UID != 0); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if plan.Seccomp {
		if err := applySeccomp(plan); err != nil {
			return fmt.Errorf("install the seccomp filter: %w", err)
		}
	}
	return nil
}

// dropCapabilities empties the thread's capability sets. If the payload gets another uid,
// it keeps the effective and permitted ones: changing the uid needs them, and then clears them.
func dropCapabilities(changingUID bool) error {
	// The loop ends past the last capability, or at once without CAP_SETPCAP.
	// No_new_privs then keeps the bounding set out of reach.
	for c := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0) == nil; {
		c++
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if changingUID {
		if err := unix.Capget(&header, &sets[0]); err != nil {
			return err
		}
		sets[0].Inheritable, sets[1].Inheritable = 0, 0 // The ambient set goes with it.
	}
	return unix.Capset(&header, &sets[0])
}

// limitProcesses fails only if the limit is lower already, or the process has ended.
func limitProcesses(plan *Plan, pid int) {
	if plan.UserProcesses != 0 {
		_ = unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: plan.UserProcesses, Max: plan.UserProcesses}, nil)
	}
}

// afterSpawn sets what would harm init if the payload got it by inheritance.
// Isolation depends on neither setting, and the payload may have ended, so it ignores errors.
func afterSpawn(plan *Plan, pid int) {
	if plan.UID == 0 {
		limitProcesses(plan, pid)
	}
	// When the whole machine runs out, the kernel should pick a payload, not the agent.
	_ = os.WriteFile("/proc/"+strconv.Itoa(pid)+"/oom_score_adj", []byte("500"), 0)
}
