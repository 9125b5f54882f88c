package service

import (
	"context"
	"errors"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/rm/internal/archive"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/objects"
)

// History says where the tasks and logs of applications are kept, and how much of them.
type History struct {
	Objects objects.Store
	Limits  archive.Limits
	MaxAge  time.Duration
}

const (
	// An application's tasks and short logs are stored every liveSavePeriod while it runs, and within
	// historyPeriod of its end.
	historyPeriod   = time.Second
	liveSavePeriod  = 15 * time.Second
	lastSaveTimeout = 5 * time.Second
)

func (s *Service) describeApps(ctx context.Context, apps []ids.Application) ([]archive.App, error) {
	return query(ctx, s.loop, func(c *core.Core) ([]archive.App, error) {
		described := make([]archive.App, len(apps))
		for i, id := range apps {
			if app, err := c.Application(id.String()); err == nil && app.Ended() {
				described[i] = archive.App{State: archive.Ended, User: app.User()}
			} else if err == nil {
				described[i] = archive.App{State: archive.Live, User: app.User()}
			}
		}
		return described, nil
	})
}

// keepHistory stores task tables and holds the history to its bounds. No application waits for it.
func (s *Service) keepHistory(ctx context.Context) {
	if err := s.archive.Measure(ctx); err != nil && ctx.Err() == nil {
		s.config.Log.Warn("cannot read the history", "error", err)
	}
	var lastSweep time.Time
	for sleep(ctx, historyPeriod) {
		due := time.Since(lastSweep) >= min(liveSavePeriod, s.config.History.MaxAge)
		err := errors.Join(s.saveTasks(ctx, due), s.saveLogs(ctx, due))
		limit := s.config.History.Limits.Total
		nearlyFull := s.archive.Size() > limit-limit/20
		if due || nearlyFull {
			lastSweep = time.Now()
			err = errors.Join(err, s.sweepHistory(ctx))
		}
		if err != nil && due && ctx.Err() == nil {
			s.config.Log.Warn("cannot keep the history", "error", err)
		}
	}
	if s.Leading() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSaveTimeout)
		defer cancel()
		if err := s.saveLogs(ctx, true); err != nil {
			s.config.Log.Warn("could not store logs", "error", err)
		}
		for _, id := range s.archive.Growing() {
			if err := s.archive.SaveTasks(ctx, id, true); err != nil {
				s.config.Log.Warn("could not store task attempts", "application", id, "error", err)
			}
		}
	}
}

func (s *Service) saveTasks(ctx context.Context, liveToo bool) error {
	apps := s.archive.Growing()
	if len(apps) == 0 {
		return nil
	}
	described, err := s.describeApps(ctx, apps)
	for i, app := range described {
		ended := app.State != archive.Live
		if ended || liveToo {
			if err = s.archive.SaveTasks(ctx, apps[i], ended); err != nil {
				break
			}
		}
	}
	return err
}

func (s *Service) sweepHistory(ctx context.Context) error {
	err := s.loop.do(ctx, func(c *core.Core) error {
		c.ForgetEndedBefore(time.Now().Add(-s.config.History.MaxAge))
		return nil
	})
	if err != nil {
		return err
	}
	return s.archive.Sweep(ctx, func(apps []ids.Application) ([]archive.App, error) {
		return s.describeApps(ctx, apps)
	})
}
