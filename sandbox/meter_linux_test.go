package sandbox

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/resource"
)

func init() {
	if len(os.Args) > 2 && os.Args[2] == "headless" {
		runtime.LockOSThread() // The actor then runs on the first thread.
	}
	// headless is hold, in a process whose first thread has ended as by pthread_exit.
	actors["headless"] = func(args []string) error {
		debug.SetGCPercent(-1)
		go func() {
			for stat := []byte(nil); !strings.Contains(string(stat), ") Z "); time.Sleep(time.Millisecond) {
				stat, _ = os.ReadFile("/proc/self/stat")
			}
			fmt.Println(actors["hold"](args))
		}()
		_, _, errno := unix.Syscall(unix.SYS_EXIT, 0, 0, 0)
		return errno
	}
}

func TestMonitorSeesPastAnEndedFirstThread(t *testing.T) {
	r := monitored(t)
	r.expect(r.start(Task{Payload: act("headless", "100"), Memory: 64 * resource.MiB}, Options{}), OutOfMemory)
}
