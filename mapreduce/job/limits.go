package job

import (
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// MaxTaskBytes holds a task with the most map outputs, or with a split of many small files.
const MaxTaskBytes = 64 << 20

// MaxCounters bounds the named counters of a job: its own, and its sources'.
const MaxCounters = abi.MaxCounters + 3

// ErrTooManyCounters ends a job that names a counter for each of its records.
var ErrTooManyCounters = fmt.Errorf("the job has more than %d counters: count what comes from its data with mr.Count", abi.MaxCounters)
