package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/archive"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

// maxUntold bounds what waits for one node, which may have gone. It sends again what it is not told of.
const maxUntold = 100_000

// settledLogs holds, by node, the containers whose logs it need not keep for the history any more.
type settledLogs struct {
	mu     sync.Mutex
	byNode map[string][]string
}

func (s *settledLogs) add(node, container string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byNode == nil {
		s.byNode = map[string][]string{}
	}
	if len(s.byNode[node]) < maxUntold {
		s.byNode[node] = append(s.byNode[node], container)
	}
}

// take returns as many as suit one answer.
func (s *settledLogs) take(node string) []string {
	const most = 4000
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.byNode[node]
	if len(all) > most {
		s.byNode[node] = all[most:]
		return all[:most]
	}
	delete(s.byNode, node)
	return all
}

// gatherLogs gives the history the logs of a heartbeat. It passes over any that it cannot take
// now, since the node then sends that one by itself and learns why.
func (s *Service) gatherLogs(c *core.Core, node string, logs []*pb.ContainerLog) {
	for _, log := range logs {
		id, err := ids.ParseContainer(log.ContainerId)
		if err != nil || int64(len(log.Stdout)+len(log.Stderr)) > min(archive.MaxShortLog, s.config.Core.KeptLog) {
			continue
		}
		app, err := c.Application(id.Application.String())
		if err != nil {
			continue
		}
		if status := app.Container(log.ContainerId); status.GetNode() == node {
			err := s.archive.AddLog(archive.ShortLog{ContainerLog: log, Container: id, Node: node}, isRoutine(status))
			if errors.Is(err, archive.ErrOverLimit) {
				s.settled.add(node, log.ContainerId)
			}
		}
	}
}

func isRoutine(status *pb.ContainerStatus) bool {
	return status.Role == pb.ContainerRole_CONTAINER_ROLE_TASK && status.Reason == pb.ExitReason_EXIT_REASON_COMPLETED
}

// saveLogs stores the gathered logs that fill a segment or whose application has ended, or else all.
func (s *Service) saveLogs(ctx context.Context, all bool) error {
	full := s.archive.Gathering()
	apps := slices.Collect(maps.Keys(full))
	var described []archive.App
	if !all && len(apps) > 0 {
		var err error
		if described, err = s.describeApps(ctx, apps); err != nil {
			return err
		}
	}
	for i, app := range apps {
		if !all && !full[app] && described[i].State == archive.Live {
			continue
		}
		stored, err := s.archive.SaveLogs(ctx, app)
		for _, log := range stored {
			s.settled.add(log.Node, log.ContainerId)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
