package service

import (
	"context"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/yarnrest"
)

// yarnCluster is what YARN's REST routes see: the calls of users, with their checks of rights.
type yarnCluster struct{ clientService }

func (y yarnCluster) Overview(ctx context.Context) (yarnrest.Overview, error) {
	return query(ctx, y.loop, func(c *core.Core) (yarnrest.Overview, error) {
		id, _ := c.Term()
		counts := c.Counts()
		return yarnrest.Overview{
			ID: id, Since: y.began, Scheduler: c.Kind(), Load: c.Sample(), Nodes: c.Nodes(), Queues: c.Queues(),
			Submitted: counts.Submitted, Ended: counts.Ended,
		}, nil
	})
}

func (y yarnCluster) Report(ctx context.Context, id string) (*pb.ApplicationReport, error) {
	return y.report(ctx, id, nil)
}

// Kill is audited here, since it passes no interceptor.
func (y yarnCluster) Kill(ctx context.Context, id, reason string) error {
	request := &pb.KillApplicationRequest{ApplicationId: id, Reason: reason}
	_, err := y.KillApplication(ctx, request)
	y.record(callerOf(ctx), "KillApplication", detail(request, nil)+" (REST)", err)
	return err
}
