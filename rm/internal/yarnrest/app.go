package yarnrest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// An Application is a report, with what Hadoop shows beyond it.
type Application struct {
	Report   *pb.ApplicationReport
	Attempts []Attempt // oldest first
	// Unmanaged and Label are from its submission, which is not kept once it has ended.
	Unmanaged bool
	Label     string
	Reserved  *pb.Resource
	// QueueShare and ClusterSize are what its allocation is given as a percentage of.
	QueueShare, ClusterSize *pb.Resource
}

// An Attempt has the address of its master's node.
type Attempt struct {
	*pb.ApplicationAttempt
	Address string
}

func (a Attempt) nodeAddress() string {
	address, _ := rpc.ParseAddress(a.Address)
	return address
}

// logs returns the URL of the master's logs in the web UI.
func (a Attempt) logs(r *http.Request) string {
	if a.GetNode() == "" {
		return ""
	}
	return "https://" + r.Host + "/ui/logs/" + a.ContainerId
}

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

var noTimeouts = object{"timeout": []object{{"type": "LIFETIME", "expiryTime": "UNLIMITED", "remainingTimeInSeconds": -1}}}

func application(r *http.Request, a Application, without []string) object {
	report := a.Report
	id, _ := ids.ParseApplication(report.Id)
	var last Attempt
	if len(a.Attempts) > 0 {
		last = a.Attempts[len(a.Attempts)-1]
	}
	app := object{
		"id": report.Id, "clusterId": id.Cluster, "name": report.Name, "user": report.User, "queue": report.Queue,
		"applicationType": strings.ToUpper(report.Type), "priority": report.Priority,
		"state": stateName(report), "finalStatus": finalStatus(report), "diagnostics": report.Diagnostics,
		"progress": 100 * report.Progress.GetFraction(), "trackingUI": "ApplicationMaster", "trackingUrl": report.TrackingUrl,

		"startedTime": millis(report.Submitted), "launchTime": millis(report.Started), "finishedTime": millis(report.Finished),
		"elapsedTime": cmp.Or(millis(report.Finished), time.Now().UnixMilli()) - millis(report.Submitted),

		"allocatedMB": megabytes(report.Allocated), "allocatedVCores": cores(report.Allocated),
		"reservedMB": megabytes(a.Reserved), "reservedVCores": cores(a.Reserved), "runningContainers": report.LiveContainers,
		"memorySeconds":          int64(report.Consumed.GetMemoryByteSeconds()) >> 20,
		"vcoreSeconds":           int64(report.Consumed.GetCoreSeconds()),
		"queueUsagePercentage":   percent(report.Allocated, a.QueueShare),
		"clusterUsagePercentage": percent(report.Allocated, a.ClusterSize),

		"amContainerLogs": last.logs(r), "amHostHttpAddress": last.nodeAddress(), "masterNodeId": last.GetNode(),
		"unmanagedApplication": a.Unmanaged, "appNodeLabelExpression": a.Label, "amNodeLabelExpression": a.Label,

		// Bobbin does not have these, or keeps no account of them.
		"applicationTags": "", "amRPCAddress": "", "logAggregationStatus": "DISABLED", "timeouts": noTimeouts,
		"preemptedResourceMB": 0, "preemptedResourceVCores": 0, "preemptedMemorySeconds": 0, "preemptedVcoreSeconds": 0,
		"numNonAMContainerPreempted": 0, "numAMContainerPreempted": 0, "resourceRequests": []object{},
	}
	if report.Finished != nil { // as Hadoop has it
		app["progress"], app["trackingUI"] = 100.0, "History"
		for _, field := range []string{"allocatedMB", "allocatedVCores", "reservedMB", "reservedVCores", "runningContainers"} {
			app[field] = -1
		}
	}
	for _, field := range without {
		delete(app, field)
	}
	return app
}

// deselected returns the fields of an application that the request asks to leave out.
func deselected(r *http.Request) (fields []string, err error) {
	optional := []string{"resourceRequests", "timeouts", "appNodeLabelExpression", "amNodeLabelExpression", "resourceInfo"}
	for _, word := range words(r, "deSelects") {
		i := slices.IndexFunc(optional, func(field string) bool { return strings.EqualFold(field, word) })
		if i < 0 {
			return nil, badRequest("deSelects cannot have %.40q, only %s", word, strings.Join(optional, ", "))
		}
		if !slices.Contains(fields, optional[i]) {
			fields = append(fields, optional[i])
		}
	}
	return fields, nil
}

func applicationID(r *http.Request) (string, error) {
	if _, err := ids.ParseApplication(r.PathValue("id")); err != nil {
		return "", badRequest("%v", err)
	}
	return r.PathValue("id"), nil
}

func (s routes) report(r *http.Request) (*pb.ApplicationReport, error) {
	id, err := applicationID(r)
	if err != nil {
		return nil, err
	}
	return s.Report(r.Context(), id)
}

func (s routes) describe(r *http.Request) (Application, error) {
	report, err := s.report(r)
	if err != nil {
		return Application{}, err
	}
	described, err := s.Describe(r.Context(), []*pb.ApplicationReport{report})
	if err != nil {
		return Application{}, err
	}
	return described[0], nil
}

func (s routes) app(r *http.Request) (any, error) {
	without, err := deselected(r)
	if err != nil {
		return nil, err
	}
	app, err := s.describe(r)
	if err != nil {
		return nil, err
	}
	return object{"app": application(r, app, without)}, nil
}

func (s routes) attempts(r *http.Request) (any, error) {
	app, err := s.describe(r)
	if err != nil {
		return nil, err
	}
	list := []object{}
	for i, a := range app.Attempts {
		state := stateName(app.Report)
		if i < len(app.Attempts)-1 || a.Diagnostics != "" {
			state = "FAILED"
		} else if state == "ACCEPTED" {
			state = "LAUNCHED"
		}
		list = append(list, object{
			"id": a.Number, "appAttemptId": fmt.Sprintf("appattempt%s_%06d", strings.TrimPrefix(app.Report.Id, "application"), a.Number),
			"appAttemptState": state, "startTime": millis(a.Started), "finishedTime": millis(a.Ended),
			"containerId": a.ContainerId, "nodeId": a.Node, "nodeHttpAddress": a.nodeAddress(), "logsLink": a.logs(r),
			"blacklistedNodes": "", "nodesBlacklistedBySystem": "",
		})
	}
	return object{"appAttempts": object{"appAttempt": list}}, nil
}
