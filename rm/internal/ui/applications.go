package ui

import (
	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	applicationRows = 50
	// maxExplained bounds the calls that one page makes to learn why applications wait.
	maxExplained = 10
)

var stateFilters = func() map[string][]pb.ApplicationState {
	const (
		fresh     = pb.ApplicationState_APPLICATION_STATE_NEW
		submitted = pb.ApplicationState_APPLICATION_STATE_SUBMITTED
		accepted  = pb.ApplicationState_APPLICATION_STATE_ACCEPTED
		running   = pb.ApplicationState_APPLICATION_STATE_RUNNING
		finished  = pb.ApplicationState_APPLICATION_STATE_FINISHED
		failed    = pb.ApplicationState_APPLICATION_STATE_FAILED
		killed    = pb.ApplicationState_APPLICATION_STATE_KILLED
	)
	return map[string][]pb.ApplicationState{
		"":       nil,
		"active": {fresh, submitted, accepted, running}, "waiting": {fresh, submitted, accepted, running}, "running": {running},
		"ended": {finished, failed, killed}, "finished": {finished}, "failed": {failed}, "killed": {killed},
	}
}()

type applicationsPage struct {
	Rows     []applicationRow
	Filtered bool
	Older    string // the id that the next page starts after
}

type applicationRow struct {
	*pb.ApplicationReport
	Why string // the first reason that it waits
}

func (v *visit) applications() error {
	states, ok := stateFilters[v.param("state")]
	if !ok {
		return rpc.Errorf(connect.CodeInvalidArgument, "there is no state %.40q", v.param("state"))
	}
	request := &pb.ListApplicationsRequest{
		States: states, Search: v.param("q"), User: v.param("user"), Queue: v.param("queue"),
		Before: v.param("before"), Limit: applicationRows,
	}
	if state := v.param("state"); state == "waiting" || state == "running" {
		request.Waiting = new(state == "waiting")
	}
	if request.Search == "" {
		request.ExceptType = PlanType
	}
	listed, err := v.cluster.ListApplications(v.ctx, request)
	if err != nil {
		return err
	}
	filtered := states != nil || request.Search+request.User+request.Queue+request.Before != ""
	page := applicationsPage{Rows: v.rows(listed.Reports), Filtered: filtered}
	if listed.More {
		page.Older = listed.Reports[len(listed.Reports)-1].Id
	}
	return v.show("applications", "Applications", page)
}

func (v *visit) rows(apps []*pb.ApplicationReport) (rows []applicationRow) {
	explained := 0
	for _, app := range apps {
		row := applicationRow{ApplicationReport: app}
		if outcome(app) == "waiting" && explained < maxExplained {
			explained++
			if reasons := v.why(app); len(reasons) > 0 {
				row.Why = reasons[0]
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// why says what holds an application back. If that cannot be learned, it returns the error's text,
// since the page is useful without it.
func (v *visit) why(app *pb.ApplicationReport) []string {
	if ended(app) {
		return nil
	}
	explained, err := v.cluster.ExplainApplication(v.ctx, &pb.ExplainApplicationRequest{ApplicationId: app.Id})
	if err != nil {
		return []string{sentence(err)}
	}
	return explained.Reasons
}
