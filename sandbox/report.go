package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// reportsVariable tells a payload that is this binary that it holds pid1.ReportFD.
const reportsVariable = "BOBBIN_REPORTS"

// reports leads to the container's init. It is nil in any process but a payload.
var reports = openReports()

// openReports hides the descriptor from the payload's children, which may be a tenant's.
func openReports() *os.File {
	if os.Getenv(reportsVariable) == "" || os.Unsetenv(reportsVariable) != nil {
		return nil
	}
	unix.CloseOnExec(pid1.ReportFD)
	return os.NewFile(pid1.ReportFD, "report")
}

// report returns false if no init has got r.
func report(r pid1.Report) bool { return reports != nil && json.NewEncoder(reports).Encode(r) == nil }

// ReportOutOfMemory is for a Self payload that is about to exit because of err.
// If a wasm guest was refused memory, which leaves no trace in the kernel's
// counters, the container's reason becomes OutOfMemory.
func ReportOutOfMemory(err error) {
	if errors.Is(err, wasm.ErrOutOfMemory) {
		reportFailure(err)
	}
}

// reportFailure sets Exit.Message. Callers print the error too, so a report that is lost does no harm.
func reportFailure(err error) {
	report(pid1.Report{OutOfMemory: errors.Is(err, wasm.ErrOutOfMemory), Message: fmt.Sprintf("%.4000s", err)})
}

// warn sets Exit.Warning. A payload's child cannot, and writes to the container's log.
func warn(text string) {
	if !report(pid1.Report{Warning: fmt.Sprintf("%.1000s", text)}) {
		fmt.Fprintln(os.Stderr, "bobbin:", text)
	}
}
