package cli

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// shedStartUp gives back what a daemon needed only to start: its garbage, and its
// hold on the binary's pages. Initialising every package touches most of those,
// and a daemon uses few of them again. They stay in the page cache for as long as
// the machine has room, and come back from there when they are needed.
func shedStartUp() {
	debug.FreeOSMemory()
	binary, _ := os.Readlink("/proc/self/exe")
	mappings, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr // of the latest mapping, if it is a read-only one of the binary
	for line := range strings.Lines(string(mappings)) {
		var from, to uintptr
		var rights string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &rights); err == nil {
			start, end = 0, 0
			if !strings.Contains(rights, "w") && strings.HasSuffix(line, " "+binary+"\n") {
				start, end = from, to
			}
		}
		// Pages that a loader or a debugger has changed exist nowhere else.
		if end > start && strings.Join(strings.Fields(line), " ") == "Anonymous: 0 kB" {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED) // Only a saving.
		}
	}
}
