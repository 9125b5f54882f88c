package mr

import (
	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// A Counter is a total over all of a job's tasks, which its report shows in the
// group "job". A task that runs twice counts once. The job fails if the total
// does not fit in an int64.
type Counter struct {
	task  *task
	name  string
	total abi.Total
}

// Counter returns the counter of the given name. It may be called at any time.
func (j *Job) Counter(name string) *Counter {
	for _, c := range j.counters {
		if c.name == name {
			return c
		}
	}
	c := &Counter{task: j.task, name: name}
	j.counters = append(j.counters, c)
	if len(j.counters) > abi.MaxCounters {
		j.reportCounters() // for the host to refuse
	}
	return c
}

// Add adds to the counter. It does nothing while the job's steps are being connected.
func (c *Counter) Add(n int64) {
	if c.task.wiring.Counts {
		c.total = c.total.Plus(abi.Total{Value: n})
	}
}

func (j *Job) reportCounters() {
	var batch []byte
	for _, c := range j.counters {
		batch = abi.AppendRecord(batch, []byte(c.name), c.total.Encode())
	}
	j.task.host.Count(batch)
}

// SideFile returns the contents of a file that was sent to every node with
// --file, and fails the job if there is none of that name. Each call makes a
// copy in the job's memory, so call it in [Setup].
func (j *Job) SideFile(name string) []byte { return j.task.host.SideFile([]byte(name)) }

// Setup prepares something that a step needs for every record, such as a table
// from a side file. The function that it returns calls prepare on its first use
// in each task, and always gives that result. A large table is better read as an
// input and given to [Lookup], which prepares it once for each worker.
func Setup[T any](job *Job, prepare func() (T, error)) func() T {
	s := newStep(job, "Setup")
	var value T
	ready := false
	return func() T {
		if !ready {
			var err error
			value, err = prepare()
			s.check(err)
			ready = true
		}
		return value
	}
}
