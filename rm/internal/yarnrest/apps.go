package yarnrest

import (
	"encoding/json"
	"iter"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A filter is what a query asks for beyond what the cluster itself can select.
type filter struct {
	name            string
	types, statuses []string
	numbers         map[string]int64
}

func parseFilter(r *http.Request) (filter, error) {
	f := filter{types: words(r, "applicationTypes"), statuses: words(r, "finalStatus"), numbers: map[string]int64{
		"limit": math.MaxInt64, "startedTimeBegin": 0, "startedTimeEnd": math.MaxInt64,
		"finishedTimeBegin": 0, "finishedTimeEnd": math.MaxInt64,
	}}
	f.name = r.URL.Query().Get("name")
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
	return (f.name == "" || f.name == report.Name) &&
		among(f.types, strings.ToUpper(report.Type)) && among(f.statuses, finalStatus(report)) &&
		between("startedTime", report.Submitted) && between("finishedTime", report.Finished)
}

var stateNames = []string{"NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED"}

func parseStates(names []string) (states []pb.ApplicationState, err error) {
	for _, name := range names {
		if !slices.Contains(stateNames, name) {
			return nil, badRequest("%.40q is not one of %s", name, strings.Join(stateNames, ", "))
		}
		state := pb.ApplicationState(pb.ApplicationState_value[statePrefix+strings.TrimSuffix(name, "_SAVING")])
		if !slices.Contains(states, state) {
			states = append(states, state)
		}
	}
	return states, nil
}

// pages yields the applications that a request selects, a page at a time. It ends after an error.
func (s routes) pages(r *http.Request, request *pb.ListApplicationsRequest) iter.Seq2[[]*pb.ApplicationReport, error] {
	return func(yield func([]*pb.ApplicationReport, error) bool) {
		for {
			page, err := s.ListApplications(r.Context(), request)
			if page.GetMore() {
				request.Before = page.Reports[len(page.Reports)-1].Id
			}
			if !yield(page.GetReports(), err) || !page.GetMore() {
				return
			}
		}
	}
}

func (s routes) apps(r *http.Request) (any, error) {
	f, err := parseFilter(r)
	if err != nil {
		return nil, err
	}
	without, err := deselected(r)
	if err != nil {
		return nil, err
	}
	request := &pb.ListApplicationsRequest{User: r.URL.Query().Get("user"), Queue: r.URL.Query().Get("queue")}
	if request.States, err = parseStates(words(r, "states", "state")); err != nil {
		return nil, err
	}
	apps := []json.RawMessage{} // which take less memory than objects
	room := f.numbers["limit"]
	for page, err := range s.pages(r, request) {
		if err != nil {
			return nil, err
		}
		page = slices.DeleteFunc(page, func(report *pb.ApplicationReport) bool { return !f.passes(report) })
		described, err := s.Describe(r.Context(), page[:min(room, int64(len(page)))])
		if err != nil {
			return nil, err
		}
		for _, app := range described {
			encoded, err := json.Marshal(application(r, app, without))
			if err != nil {
				return nil, err
			}
			apps, room = append(apps, encoded), room-1
		}
		if room == 0 {
			break
		}
	}
	return object{"apps": object{"app": apps}}, nil
}

// statistics counts the applications that the caller may view, by state.
func (s routes) statistics(r *http.Request) (any, error) {
	names, types := words(r, "states"), words(r, "applicationTypes")
	if len(types) > 1 {
		return nil, badRequest("applicationTypes may have only one type")
	}
	states, err := parseStates(names)
	if err != nil {
		return nil, err
	}
	counts, kind := map[string]int{}, "*"
	if len(types) > 0 {
		kind = strings.ToLower(types[0])
	}
	for page, err := range s.pages(r, &pb.ListApplicationsRequest{States: states}) {
		if err != nil {
			return nil, err
		}
		for _, report := range page {
			if kind == "*" || strings.EqualFold(kind, report.Type) {
				counts[stateName(report)]++
			}
		}
	}
	var items []object
	for _, name := range stateNames {
		if len(names) == 0 || slices.Contains(names, name) {
			items = append(items, object{"state": name, "type": kind, "count": counts[name]})
		}
	}
	return object{"appStatInfo": object{"statItem": items}}, nil
}
