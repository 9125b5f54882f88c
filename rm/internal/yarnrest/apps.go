package yarnrest

import (
	"cmp"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const statePrefix = "APPLICATION_STATE_"

func stateName(report *pb.ApplicationReport) string {
	return strings.TrimPrefix(report.State.String(), statePrefix)
}

func finalStatus(report *pb.ApplicationReport) string {
	if report.FinalStatus == pb.FinalStatus_FINAL_STATUS_UNSPECIFIED {
		return "UNDEFINED"
	}
	return strings.TrimPrefix(report.FinalStatus.String(), "FINAL_STATUS_")
}

// millis returns Unix milliseconds, or zero for a time that is not set.
func millis(t *timestamppb.Timestamp) int64 { return t.AsTime().UnixMilli() }

func application(report *pb.ApplicationReport) object {
	id, _ := ids.ParseApplication(report.Id)
	app := object{
		"id": report.Id, "clusterId": id.Cluster, "name": report.Name, "user": report.User, "queue": report.Queue,
		"applicationType": strings.ToUpper(report.Type), "applicationTags": "", "priority": report.Priority,
		"state": stateName(report), "finalStatus": finalStatus(report), "diagnostics": report.Diagnostics,
		"progress":   100 * report.Progress.GetFraction(),
		"trackingUI": "ApplicationMaster", "trackingUrl": report.TrackingUrl,
		"startedTime": millis(report.Submitted), "launchTime": millis(report.Started),
		"finishedTime":      millis(report.Finished),
		"elapsedTime":       cmp.Or(millis(report.Finished), time.Now().UnixMilli()) - millis(report.Submitted),
		"allocatedMB":       megabytes(report.Allocated),
		"allocatedVCores":   cores(report.Allocated),
		"runningContainers": report.LiveContainers,
		"memorySeconds":     int64(report.Consumed.GetMemoryByteSeconds()) >> 20,
		"vcoreSeconds":      int64(report.Consumed.GetCoreSeconds()),
	}
	if report.Finished != nil { // as Hadoop has it
		app["progress"], app["trackingUI"] = 100.0, "History"
		app["allocatedMB"], app["allocatedVCores"], app["runningContainers"] = -1, -1, -1
	}
	return app
}

// A filter is what a query asks for beyond what the cluster itself can select.
type filter struct {
	types, statuses []string
	numbers         map[string]int64
}

func parseFilter(r *http.Request) (filter, error) {
	f := filter{types: words(r, "applicationTypes"), statuses: words(r, "finalStatus"), numbers: map[string]int64{
		"limit": math.MaxInt64, "startedTimeBegin": 0, "startedTimeEnd": math.MaxInt64,
		"finishedTimeBegin": 0, "finishedTimeEnd": math.MaxInt64,
	}}
	for name := range f.numbers {
		if text := r.URL.Query().Get(name); text != "" {
			n, err := strconv.ParseInt(text, 10, 64)
			f.numbers[name] = n
			if err != nil || n < 0 || n == 0 && name == "limit" {
				return f, badRequest("%s cannot be %.40q", name, text)
			}
		}
	}
	// Applications have no tags, so none matches. Ignoring the filter would select them all, for a
	// tool that may be about to kill what it gets.
	if len(words(r, "applicationTags")) > 0 {
		f.numbers["limit"] = 0
	}
	return f, nil
}

func (f filter) passes(report *pb.ApplicationReport) bool {
	among := func(list []string, word string) bool { return len(list) == 0 || slices.Contains(list, word) }
	between := func(name string, t *timestamppb.Timestamp) bool {
		begin, end := f.numbers[name+"Begin"], f.numbers[name+"End"]
		return begin <= millis(t) && millis(t) <= end && (t != nil || end == math.MaxInt64)
	}
	return among(f.types, strings.ToUpper(report.Type)) && among(f.statuses, finalStatus(report)) &&
		between("startedTime", report.Submitted) && between("finishedTime", report.Finished)
}

func (s routes) apps(r *http.Request) (any, error) {
	f, err := parseFilter(r)
	if err != nil {
		return nil, err
	}
	request := &pb.ListApplicationsRequest{User: r.URL.Query().Get("user"), Queue: r.URL.Query().Get("queue")}
	for _, name := range words(r, "states", "state") {
		state := pb.ApplicationState(pb.ApplicationState_value[statePrefix+strings.TrimSuffix(name, "_SAVING")])
		if state == 0 {
			return nil, badRequest(
				"%.40q is not one of NEW, NEW_SAVING, SUBMITTED, ACCEPTED, RUNNING, FINISHED, FAILED and KILLED", name)
		}
		if !slices.Contains(request.States, state) {
			request.States = append(request.States, state)
		}
	}
	apps := []json.RawMessage{} // which take less memory than objects
	for room, more := f.numbers["limit"], true; more && room > 0; {
		page, err := s.ListApplications(r.Context(), request)
		if err != nil {
			return nil, err
		}
		for _, report := range page.Reports {
			request.Before = report.Id
			if room > 0 && f.passes(report) {
				encoded, err := json.Marshal(application(report))
				if err != nil {
					return nil, err
				}
				apps, room = append(apps, encoded), room-1
			}
		}
		more = page.More
	}
	return object{"apps": object{"app": apps}}, nil
}

func (s routes) report(r *http.Request) (*pb.ApplicationReport, error) {
	if _, err := ids.ParseApplication(r.PathValue("id")); err != nil {
		return nil, badRequest("%v", err)
	}
	return s.Report(r.Context(), r.PathValue("id"))
}

func (s routes) app(r *http.Request) (any, error) {
	report, err := s.report(r)
	if err != nil {
		return nil, err
	}
	return object{"app": application(report)}, nil
}

func (s routes) state(r *http.Request) (any, error) {
	report, err := s.report(r)
	if err != nil {
		return nil, err
	}
	return object{"state": stateName(report)}, nil
}

const maxBody = 16 << 10

// kill answers 202 until the application has ended, and callers repeat it until then.
func (s routes) kill(r *http.Request) (any, error) {
	var body struct{ State, Diagnostics string }
	if err := json.NewDecoder(io.LimitReader(r.Body, maxBody)).Decode(&body); err != nil || body.State != "KILLED" {
		return nil, badRequest(`the body must be {"state": "KILLED"}, in at most %d bytes`, maxBody)
	}
	if err := s.Kill(r.Context(), r.PathValue("id"), body.Diagnostics); err != nil {
		return nil, err
	}
	report, err := s.report(r)
	if err != nil {
		return nil, err
	}
	if report.Finished == nil {
		return accepted{"state": stateName(report)}, nil
	}
	return object{"state": stateName(report)}, nil
}
