package ui

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	day         = 24 * time.Hour
	defaultDays = 30
	maxDays     = 400
)

type usagePage struct {
	Since, Until, Unit, Top string
	Days                    []dayBar
	Users, Queues           []*usageSum
}

// A usageSum is what a day, a user or a queue has been allocated.
type usageSum struct {
	Name                                        string
	Applications, CoreHours, CPUHours, GiBHours float64
}

// A dayBar has its geometry in percentages.
type dayBar struct{ X, Width, Y, Height, Title string }

type usageSums map[string]*usageSum

func (sums usageSums) add(name string, row *pb.UsageByAccount) {
	sum := cmp.Or(sums[name], &usageSum{Name: name})
	sums[name] = sum
	sum.Applications += float64(row.Applications)
	sum.CoreHours += row.Consumed.GetCoreSeconds() / 3600
	sum.CPUHours += row.Consumed.GetCpuSeconds() / 3600
	sum.GiBHours += row.Consumed.GetMemoryByteSeconds() / 3600 / (1 << 30)
}

// day returns a parameter that is a date, in UTC.
func (v *visit) day(name string, otherwise time.Time) (time.Time, error) {
	if v.param(name) == "" {
		return otherwise, nil
	}
	date, err := time.Parse(time.DateOnly, v.param(name))
	if err != nil {
		return date, rpc.Errorf(
			connect.CodeInvalidArgument,
			"the address has %s=%.40q, where a day like 2026-12-25 belongs",
			name,
			v.param(name),
		)
	}
	return date, nil
}

func (v *visit) usage() error {
	until, untilErr := v.day("until", time.Now().UTC().Truncate(day))
	since, sinceErr := v.day("since", until.AddDate(0, 0, 1-defaultDays))
	if err := cmp.Or(untilErr, sinceErr); err != nil {
		return err
	}
	count := int(until.Sub(since)/day) + 1
	if count < 1 || count > maxDays {
		return rpc.Errorf(connect.CodeInvalidArgument, "choose a first day that is not after the last, and at most %d days", maxDays)
	}
	page := usagePage{Since: since.Format(time.DateOnly), Until: until.Format(time.DateOnly), Unit: "core hours"}
	used, err := v.admin.GetUsage(v.ctx, &pb.GetUsageRequest{Since: page.Since, Until: page.Until, ByDay: true})
	if err != nil {
		return err
	}
	days, users, queues := usageSums{}, usageSums{}, usageSums{}
	user, queue := v.param("user"), strings.TrimPrefix(v.param("queue")+".", "root.")
	for _, row := range used.Accounts {
		if (user == "" || user == row.User) && (queue == "." || strings.HasPrefix(row.Queue+".", "root."+queue)) {
			days.add(row.Day, row)
			users.add(row.User, row)
			queues.add(row.Queue, row)
		}
	}
	of := func(s *usageSum) float64 { return s.CoreHours }
	if v.param("by") == "memory" {
		page.Unit, of = "GiB hours", func(s *usageSum) float64 { return s.GiBHours }
	}
	largestFirst := func(a, b *usageSum) int { return cmp.Or(cmp.Compare(of(b), of(a)), compareNames(a.Name, b.Name)) }
	page.Users, page.Queues = slices.SortedFunc(maps.Values(users), largestFirst), slices.SortedFunc(maps.Values(queues), largestFirst)
	top := 0.0
	for _, sum := range days {
		top = max(top, of(sum))
	}
	page.Top = hours(top)
	for i := range count {
		if sum := days[since.AddDate(0, 0, i).Format(time.DateOnly)]; sum != nil {
			page.Days = append(page.Days, dayBar{
				X: position(float64(i)+0.1, float64(count)), Width: position(0.8, float64(count)),
				Y: position(top-of(sum), top), Height: position(of(sum), top), Title: sum.Name + ": " + hours(of(sum)) + " " + page.Unit,
			})
		}
	}
	return v.show("usage", "Usage", page)
}
