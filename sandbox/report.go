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

// reportsVariable tells a Self payload that it holds pid1.ReportFD.
const reportsVariable = "BOBBIN_REPORTS"

var isSelfPayload = takeReportDescriptor()

// takeReportDescriptor keeps it from the payload's children, which may be a tenant's.
func takeReportDescriptor() bool {
	if os.Getenv(reportsVariable) == "" {
		return false
	}
	unix.CloseOnExec(pid1.ReportFD)
	return os.Unsetenv(reportsVariable) == nil
}

// ReportOutOfMemory is for a Self payload that is about to exit because of err.
// If that is a wasm guest's want of memory, which leaves no trace in the kernel's
// counters, the container's reason becomes OutOfMemory.
func ReportOutOfMemory(err error) {
	if isSelfPayload && errors.Is(err, wasm.ErrOutOfMemory) {
		report(err)
	}
}

func report(err error) {
	r := pid1.Report{OutOfMemory: errors.Is(err, wasm.ErrOutOfMemory), Message: fmt.Sprintf("%.4000s", err)}
	_ = json.NewEncoder(os.NewFile(pid1.ReportFD, "report")).Encode(r) // The log has it too.
}
