package core

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// A ledger sums what ended applications consumed, by day, user and queue. A row's key includes the
// epoch, so a core never needs to read the rows of an earlier one.
type ledger struct {
	day     string                        // of the rows; it never goes back
	rows    map[string]*pb.UsageByAccount // by key
	unsaved map[string]*pb.UsageByAccount
}

// charge adds what an application consumed to the ledger, once all its containers have ended. The
// row is stored together with its final report.
func (c *Core) charge(app *application) {
	l := &c.ledger
	if day := state.Day(c.now); day > l.day {
		l.day, l.rows = day, map[string]*pb.UsageByAccount{}
	}
	if l.unsaved == nil {
		l.unsaved = map[string]*pb.UsageByAccount{}
	}
	row := Application{c, app}.Usage()
	key := state.UsageKey(l.day, c.cluster.Epoch, row.User, row.Queue)
	AddUsage(row, l.rows[key])
	l.rows[key], l.unsaved[key] = row, row
	c.counts.Ended[app.record.Verdict.State]++
}

func (l *ledger) writes() (writes []state.Write) {
	for _, key := range slices.Sorted(maps.Keys(l.unsaved)) {
		writes = append(writes, state.Write{Key: key, Value: l.unsaved[key]})
	}
	return writes
}

// Usage is what an application has consumed that the ledger does not hold, or nil.
func (a Application) Usage() *pb.UsageByAccount {
	if a.app.phase >= closing {
		return nil
	}
	return &pb.UsageByAccount{User: a.User(), Queue: a.Queue(), Applications: 1, Consumed: a.app.consumed()}
}

// AddUsage adds more, which may be nil, to sum.
func AddUsage(sum, more *pb.UsageByAccount) {
	total, c := &pb.Consumption{}, more.GetConsumed()
	proto.Merge(total, sum.Consumed)
	total.MemoryByteSeconds += c.GetMemoryByteSeconds()
	total.CoreSeconds += c.GetCoreSeconds()
	total.CpuSeconds += c.GetCpuSeconds()
	total.Containers += c.GetContainers()
	sum.Applications, sum.Consumed = sum.Applications+more.GetApplications(), total
}

// Counts are of what has happened in the life of one core.
type Counts struct {
	Submitted, Granted int64
	Ended              map[pb.ApplicationState]int64
	Exited             map[pb.ExitReason]int64
}

// Counts returns a copy.
func (c *Core) Counts() Counts {
	counts := c.counts
	counts.Ended, counts.Exited = maps.Clone(counts.Ended), maps.Clone(counts.Exited)
	return counts
}

// Storing reports whether the last Writes were stored.
func (c *Core) Storing() bool { return c.unsaved.retryAt.IsZero() }
