package service

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

const maxPage = 1000

func pageSize(limit int32) int {
	if limit <= 0 || limit > maxPage {
		return maxPage
	}
	return int(limit)
}

// report returns the report of an application that the caller may view. It lists containers only
// if since is set, and may leave out those that had ended by that version.
func (s *Service) report(ctx context.Context, id string, since *uint64) (*pb.ApplicationReport, error) {
	report, err := query(ctx, s.loop, func(c *core.Core) (*pb.ApplicationReport, error) {
		app, err := s.viewable(c, callerOf(ctx).user, id)
		if err != nil || app.Ended() {
			return nil, err
		}
		report := app.Report()
		report.MayModify = s.rightsOf(c, callerOf(ctx).user).modify(app)
		if since != nil {
			report.Containers = app.Containers(*since)
		}
		return report, nil
	})
	if report != nil || err != nil {
		return report, err
	}
	final, err := s.reports.get(s.config.Store, id)
	if err != nil {
		return nil, err
	}
	if since != nil {
		return final.whole, nil
	}
	return final.summary, nil
}

func (s clientService) GetApplication(
	ctx context.Context, request *pb.GetApplicationRequest,
) (*pb.GetApplicationResponse, error) {
	report, err := s.report(ctx, request.ApplicationId, &request.SinceVersion)
	return &pb.GetApplicationResponse{Report: report}, err
}

// watchGather is how long a repeated watch waits for more changes, so that thousands of changes a
// second do not cost a call each.
const watchGather = 50 * time.Millisecond

func (s clientService) WatchApplication(
	ctx context.Context, request *pb.WatchApplicationRequest,
) (*pb.WatchApplicationResponse, error) {
	id := request.ApplicationId
	await := func(timeout time.Duration, anyChange bool) error {
		return s.loop.await(ctx, core.Topic{Kind: core.Report, Name: id}, timeout, func(c *core.Core) (bool, error) {
			app, err := s.viewable(c, callerOf(ctx).user, id)
			return err == nil && (app.Ended() || anyChange && app.Version() != request.Version), err
		})
	}
	if request.Version != 0 {
		if err := await(watchGather, false); err != nil {
			return nil, err
		}
	}
	if err := await(rpc.LongPoll, true); err != nil {
		return nil, err
	}
	report, err := s.report(ctx, id, nil)
	return &pb.WatchApplicationResponse{Report: report}, err
}

func (s clientService) ListApplications(
	ctx context.Context, request *pb.ListApplicationsRequest,
) (*pb.ListApplicationsResponse, error) {
	before, err := ids.ParseApplication(request.Before)
	if request.Before != "" && err != nil {
		return nil, invalid(err)
	}
	if len(request.States) > len(pb.ApplicationState_name) {
		return nil, invalid(errors.New("more states are listed than there are"))
	}
	if err := checkText("search", request.Search); err != nil {
		return nil, invalid(err)
	}
	words := slices.Compact(slices.Sorted(strings.FieldsSeq(strings.ToLower(request.Search))))
	if len(words) > maxSearchWords {
		return nil, rpc.Errorf(connect.CodeInvalidArgument, "a search may have %d words", maxSearchWords)
	}
	user, limit := callerOf(ctx).user, pageSize(request.Limit)
	// The queue's full path and a dot, whether or not it was given with "root.". No queue means root.
	queuePrefix := "root." + strings.TrimPrefix(strings.TrimPrefix(request.Queue+".", "root."), ".")
	selected := func(app core.Application) bool {
		return (request.User == "" || request.User == app.User()) &&
			(request.ExceptType == "" || request.ExceptType != app.Type()) &&
			strings.HasPrefix(app.Queue()+".", queuePrefix) &&
			(len(request.States) == 0 || slices.Contains(request.States, app.State())) &&
			(request.Waiting == nil || *request.Waiting == (app.State() < pb.ApplicationState_APPLICATION_STATE_RUNNING || app.HeldBack()))
	}
	return query(ctx, s.loop, func(c *core.Core) (*pb.ListApplicationsResponse, error) {
		response, rights := &pb.ListApplicationsResponse{}, s.rightsOf(c, user)
		for app := range c.Applications(before) {
			if !selected(app) || !rights.view(app) || !mentions(app, words) {
				continue
			}
			response.More = len(response.Reports) == limit
			if response.More {
				break
			}
			report := app.Brief()
			report.MayModify = !app.Ended() && rights.modify(app)
			response.Reports = append(response.Reports, report)
		}
		return response, nil
	})
}

const maxSearchWords = 16

// mentions reports whether an application's id, name, type, user and queue together contain all
// the words, which are in lower case.
func mentions(app core.Application, words []string) bool {
	if len(words) == 0 {
		return true
	}
	text := strings.ToLower(app.ID() + " " + app.Name() + " " + app.Type() + " " + app.User() + " " + app.Queue())
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func (s clientService) ExplainApplication(
	ctx context.Context, request *pb.ExplainApplicationRequest,
) (*pb.ExplainApplicationResponse, error) {
	return query(ctx, s.loop, func(c *core.Core) (*pb.ExplainApplicationResponse, error) {
		app, err := s.viewable(c, callerOf(ctx).user, request.ApplicationId)
		if err != nil {
			return nil, err
		}
		return &pb.ExplainApplicationResponse{Reasons: app.Why()}, nil
	})
}

// A reportCache holds the last few final reports that were read from the store,
// since reading an application's logs asks for the same one once per page.
type reportCache struct {
	mu     sync.Mutex
	recent []*finalReport
}

type finalReport struct {
	whole, summary *pb.ApplicationReport // with and without containers
	containers     map[string]*pb.ContainerStatus
}

const cachedReports = 16

func (r *reportCache) get(store state.Store, id string) (*finalReport, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.recent, func(f *finalReport) bool { return f.whole.Id == id }); i >= 0 {
		return r.recent[i], nil
	}
	final := &finalReport{summary: &pb.ApplicationReport{}, containers: map[string]*pb.ContainerStatus{}}
	if err := store.Get(state.ReportKey(id), final.summary); errors.Is(err, state.ErrNotFound) {
		return nil, withCode(core.NoSuchApplication(id))
	} else if errors.Is(err, state.ErrDeposed) {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	} else if err != nil {
		return nil, rpc.Errorf(connect.CodeInternal, "read the report of %s: %w", id, err)
	}
	containers := final.summary.Containers
	final.summary.Containers = nil
	final.whole = proto.CloneOf(final.summary)
	final.whole.Containers = containers
	for _, status := range containers {
		final.containers[status.Id] = status
	}
	r.recent = append(r.recent[max(0, len(r.recent)-cachedReports+1):], final)
	return final, nil
}
