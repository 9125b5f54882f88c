package service

import (
	"context"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/yarnrest"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// yarnCluster is what YARN's REST routes see: the calls of users, with their checks of rights.
type yarnCluster struct{ clientService }

func (y yarnCluster) Overview(ctx context.Context) (yarnrest.Overview, error) {
	return query(ctx, y.loop, func(c *core.Core) (yarnrest.Overview, error) { return y.overview(c), nil })
}

func (y yarnCluster) overview(c *core.Core) yarnrest.Overview {
	id, _ := c.Term()
	counts := c.Counts()
	o := yarnrest.Overview{
		ID: id, Since: y.began, OnEtcd: y.config.Advertised != "", Scheduler: c.Kind(),
		Load: c.Sample(), Nodes: c.Nodes(), Queues: c.Queues(), Submitted: counts.Submitted, Ended: counts.Ended,
	}
	for _, aside := range c.SetAside() {
		o.Reserved = append(o.Reserved,
			yarnrest.Reservation{Queue: aside.Queue, Containers: aside.Containers, Resource: protocol.ToProto(aside.Resource)})
	}
	return o
}

func (y yarnCluster) Schedule(ctx context.Context) (yarnrest.Schedule, error) {
	return query(ctx, y.loop, func(c *core.Core) (yarnrest.Schedule, error) {
		s := yarnrest.Schedule{Overview: y.overview(c), Settings: map[string]queues.Queue{}}
		for _, q := range s.Queues {
			if chain := c.Chain(q.Name); len(chain) > 0 {
				s.Settings[q.Name] = chain[len(chain)-1]
			}
		}
		rights := y.rightsOf(c, callerOf(ctx).user)
		for app := range c.Applications(ids.Application{}) {
			if app.Ended() {
				continue
			}
			report := app.Report()
			holder := yarnrest.Holder{Queue: report.Queue, Allocated: report.Allocated, Active: report.LiveContainers > 0}
			if rights.view(app) {
				holder.User = report.User
			}
			if n := len(report.Attempts); n > 0 && report.Attempts[n-1].Ended == nil {
				holder.Master = app.Submission().MasterResource
			}
			s.Holders = append(s.Holders, holder)
		}
		return s, nil
	})
}

func (y yarnCluster) Report(ctx context.Context, id string) (*pb.ApplicationReport, error) {
	return y.report(ctx, id, nil)
}

// Describe checks no rights, since the caller has been given the reports.
func (y yarnCluster) Describe(ctx context.Context, reports []*pb.ApplicationReport) ([]yarnrest.Application, error) {
	return query(ctx, y.loop, func(c *core.Core) ([]yarnrest.Application, error) {
		shares, reserved := map[string]*pb.Resource{}, c.SetAside()
		all := c.Queues()
		for _, q := range all {
			shares[q.Name] = q.Share
			if c.Kind() == queues.Capacity {
				shares[q.Name] = q.Guarantee
			}
		}
		described := make([]yarnrest.Application, len(reports))
		for i, report := range reports {
			d := yarnrest.Application{
				Report: report, QueueShare: shares[report.Queue], ClusterSize: all[0].SteadyShare,
				Reserved: protocol.ToProto(reserved[report.Id].Resource),
			}
			attempts := report.Attempts
			if app, err := c.Application(report.Id); err == nil && !app.Ended() {
				d.Unmanaged, d.Label, attempts = app.Submission().Unmanaged, app.Submission().Label, app.Report().Attempts
			}
			for _, attempt := range attempts {
				d.Attempts = append(d.Attempts, yarnrest.Attempt{ApplicationAttempt: attempt, Address: c.Node(attempt.Node).GetAddress()})
			}
			described[i] = d
		}
		return described, nil
	})
}

// Kill is audited here, since it passes no interceptor.
func (y yarnCluster) Kill(ctx context.Context, id, reason string) error {
	request := &pb.KillApplicationRequest{ApplicationId: id, Reason: reason}
	_, err := y.KillApplication(ctx, request)
	y.record(callerOf(ctx), "KillApplication", detail(request, nil)+" (REST)", err)
	return err
}

// Update is audited here, like Kill.
func (y yarnCluster) Update(ctx context.Context, request *pb.UpdateApplicationRequest) (*pb.ApplicationReport, error) {
	response, err := y.UpdateApplication(ctx, request)
	err = withCode(err)
	y.record(callerOf(ctx), "UpdateApplication", detail(request, nil)+" (REST)", err)
	return response.GetReport(), err
}
