package job

import (
	"fmt"

	"github.com/bobbin-run/bobbin/internal/resource"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// MaxTaskBytes holds a task with the most map outputs, or with a split of many small files.
const MaxTaskBytes = 64 << 20

// MaxCounters bounds the named counters of a job: its own, and its sources'.
const MaxCounters = abi.MaxCounters + 3

// ErrTooManyCounters ends a job that names a counter for each of its records.
var ErrTooManyCounters = fmt.Errorf("the job has more than %d counters: count what comes from its data with mr.Count", abi.MaxCounters)

// TableMemory is what the tables of joins and side inputs may take in a worker of the given
// size. It is three quarters of the usual sort buffer, which makes room for them.
func TableMemory(container resource.Bytes) resource.Bytes {
	const programs = 36 * resource.MiB // the worker's own, and the job's
	return min((container-programs)*5/16, resource.GiB) * 3 / 4
}
