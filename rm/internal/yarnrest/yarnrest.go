// Package yarnrest serves the routes of YARN's ResourceManager that dashboards
// and workflow tools call, as JSON with Hadoop's field names. It checks no
// rights: the [Cluster] does, by each request's context.
package yarnrest

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// Root is the path that all the routes start with, but for the [FrontPage].
const Root = "/ws/v1/cluster"

// A Cluster is what the routes show.
type Cluster interface {
	Overview(context.Context) (Overview, error)
	Schedule(context.Context) (Schedule, error)
	ListApplications(context.Context, *pb.ListApplicationsRequest) (*pb.ListApplicationsResponse, error)
	Report(ctx context.Context, id string) (*pb.ApplicationReport, error)
	// Describe returns an Application for each report.
	Describe(context.Context, []*pb.ApplicationReport) ([]Application, error)
	Update(context.Context, *pb.UpdateApplicationRequest) (*pb.ApplicationReport, error)
	Kill(ctx context.Context, id, reason string) error
}

// An Overview is the cluster at one moment.
type Overview struct {
	ID        int64
	Since     time.Time // when this ResourceManager became the active one
	OnEtcd    bool
	Scheduler queues.Kind
	Load      *pb.ClusterSample
	Nodes     []*pb.NodeReport
	Queues    []*pb.QueueReport // each parent before its children
	Reserved  []Reservation
	// Submitted and Ended count applications since then.
	Submitted int64
	Ended     map[pb.ApplicationState]int64
}

// A Reservation is room that nodes keep for containers of a queue.
type Reservation struct {
	Queue      string
	Containers int
	Resource   *pb.Resource
}

// reservedIn sums the reservations in a queue and below it.
func (o Overview) reservedIn(queue string) Reservation {
	sum := Reservation{Queue: queue}
	for _, r := range o.Reserved {
		if strings.HasPrefix(r.Queue+".", queue+".") {
			sum.Containers, sum.Resource = sum.Containers+r.Containers, plus(sum.Resource, r.Resource)
		}
	}
	return sum
}

// An object is a JSON object.
type object = map[string]any

// accepted is an answer with status 202.
type accepted object

type routes struct{ Cluster }

// Mount adds the routes to mux.
func Mount(mux *http.ServeMux, cluster Cluster) {
	s := routes{cluster}
	for pattern, answer := range map[string]func(*http.Request) (any, error){
		"GET ":               s.overview(info),
		"GET /info":          s.overview(info),
		"GET /metrics":       s.overview(metrics),
		"GET /scheduler":     s.scheduler,
		"GET /nodes":         s.nodes,
		"GET /nodes/{id}":    s.node,
		"GET /apps":          s.apps,
		"GET /apps/{id}":     s.app,
		"GET /appstatistics": s.statistics,

		"GET /apps/{id}/appattempts": s.attempts,
		"GET /apps/{id}/state":       s.part(stateOf),
		"PUT /apps/{id}/state":       s.kill,
		"GET /apps/{id}/queue":       s.part(queueOf),
		"PUT /apps/{id}/queue":       s.move,
		"GET /apps/{id}/priority":    s.part(priorityOf),
		"PUT /apps/{id}/priority":    s.prioritize,
	} {
		pattern = strings.Replace(pattern, " ", " "+Root, 1)
		mux.Handle(pattern, serve(answer))
		mux.Handle(pattern+"/{$}", serve(answer))
	}
	mux.Handle("GET "+FrontPage, serve(s.overview(info)))
	mux.Handle("GET "+FrontPage+"/{$}", serve(s.overview(info)))
}

func serve(answer func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := answer(r)
		status := http.StatusOK
		if _, ok := body.(accepted); ok {
			status = http.StatusAccepted
			w.Header().Set("Location", r.URL.Path)
		}
		if err != nil {
			status, body = exception(err)
		}
		write(w, status, body)
	}
}

func write(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller has gone if this fails
}

// exception returns the status and the body for an error. The body has both Hadoop's fields and
// those of Bobbin's other routes.
func exception(err error) (int, object) {
	status, name := http.StatusInternalServerError, "YarnRuntimeException"
	switch connect.CodeOf(err) {
	case connect.CodeInvalidArgument, connect.CodeFailedPrecondition, connect.CodeResourceExhausted:
		status, name = http.StatusBadRequest, "BadRequestException"
	case connect.CodeNotFound:
		status, name = http.StatusNotFound, "NotFoundException"
	case connect.CodePermissionDenied:
		status, name = http.StatusForbidden, "ForbiddenException"
	case connect.CodeUnavailable:
		status = http.StatusServiceUnavailable
	}
	message := rpc.Message(err)
	return status, object{
		"RemoteException": object{"exception": name, "message": message},
		"code":            connect.CodeOf(err), "message": message,
	}
}

func (s routes) overview(show func(Overview) object) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		o, err := s.Overview(r.Context())
		if err != nil {
			return nil, err
		}
		return show(o), nil
	}
}

// words reads a parameter that may be repeated, or hold a list with commas, in upper case.
func words(r *http.Request, names ...string) (all []string) {
	for _, name := range names {
		list := strings.ToUpper(strings.Join(r.URL.Query()[name], ","))
		all = append(all, strings.FieldsFunc(list, func(c rune) bool { return c == ',' || c == ' ' })...)
	}
	return all
}

func badRequest(format string, args ...any) error {
	return rpc.Errorf(connect.CodeInvalidArgument, format, args...)
}

// Hadoop counts in whole megabytes and cores. Both are rounded up, so that nothing shows as none.
func megabytes(r *pb.Resource) int64 { return (r.GetMemoryBytes() + 1<<20 - 1) >> 20 }
func cores(r *pb.Resource) int64     { return (r.GetMillicores() + 999) / 1000 }

func plus(a, b *pb.Resource) *pb.Resource {
	return &pb.Resource{MemoryBytes: a.GetMemoryBytes() + b.GetMemoryBytes(), Millicores: a.GetMillicores() + b.GetMillicores()}
}

func amount(r *pb.Resource) object { return object{"memory": megabytes(r), "vCores": cores(r)} }
