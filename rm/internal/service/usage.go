package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// usageDays is how long the ledger's rows are kept: enough to compare a month with that of the year before.
const usageDays = 400

func (s adminService) GetUsage(ctx context.Context, request *pb.GetUsageRequest) (*pb.GetUsageResponse, error) {
	for _, day := range []string{request.Since, request.Until} {
		if _, err := time.Parse(time.DateOnly, day); day != "" && err != nil {
			return nil, invalid(fmt.Errorf("%.40q is not a day, like 2026-12-25", day))
		}
	}
	within := func(day string) bool { return request.Since <= day && day <= cmp.Or(request.Until, day) }
	sums := map[[3]string]*pb.UsageByAccount{}
	add := func(day string, row *pb.UsageByAccount) {
		if request.ByDay {
			row.Day = day
		}
		account := [3]string{row.Day, row.User, row.Queue}
		core.AddUsage(row, sums[account])
		sums[account] = row
	}
	// Read the store before the core. An application that ends in between is then missed this
	// once, rather than counted twice.
	err := s.config.Store.Scan(state.UsagePrefix, func(key string, value []byte) (err error) {
		if within(state.DayOfUsage(key)) {
			row := &pb.UsageByAccount{}
			err = proto.Unmarshal(value, row)
			add(state.DayOfUsage(key), row)
		}
		return err
	})
	if err != nil {
		return nil, rpc.Errorf(connect.CodeInternal, "read the record of usage: %w", err)
	}
	if today := state.Day(time.Now()); within(today) {
		err = s.loop.do(ctx, func(c *core.Core) error {
			for app := range c.Applications(ids.Application{}) {
				if row := app.Usage(); row != nil {
					add(today, row)
				}
			}
			return nil
		})
	}
	return &pb.GetUsageResponse{Accounts: slices.SortedFunc(maps.Values(sums), func(a, b *pb.UsageByAccount) int {
		return cmp.Or(strings.Compare(a.Day, b.Day), strings.Compare(a.User, b.User), strings.Compare(a.Queue, b.Queue))
	})}, err
}

// expireUsage removes old rows, a minute after the start and then daily.
func (s *Service) expireUsage(ctx context.Context) {
	const batch = 100
	for pause := time.Minute; sleep(ctx, pause); pause = 24 * time.Hour {
		var old []state.Write
		first := state.Day(time.Now().AddDate(0, 0, -usageDays))
		err := s.config.Store.Scan(state.UsagePrefix, func(key string, _ []byte) error {
			if state.DayOfUsage(key) < first {
				old = append(old, state.Write{Key: key})
			}
			return nil
		})
		for removals := range slices.Chunk(old, batch) {
			err = errors.Join(err, s.config.Store.Commit(removals...))
		}
		if err != nil {
			s.config.Log.Warn("could not remove old records of usage", "error", err)
		}
	}
}
