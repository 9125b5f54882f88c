package yarnrest

import (
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// These are the parts of an application that have a route of their own, where a PUT changes them.

func stateOf(report *pb.ApplicationReport) object    { return object{"state": stateName(report)} }
func queueOf(report *pb.ApplicationReport) object    { return object{"queue": report.Queue} }
func priorityOf(report *pb.ApplicationReport) object { return object{"priority": report.Priority} }

func (s routes) part(show func(*pb.ApplicationReport) object) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		report, err := s.report(r)
		if err != nil {
			return nil, err
		}
		return show(report), nil
	}
}

const maxBody = 16 << 10

func decode(r *http.Request, body any) error {
	return json.NewDecoder(io.LimitReader(r.Body, maxBody)).Decode(body)
}

// kill answers 202 until the application has ended, and callers repeat it until then.
func (s routes) kill(r *http.Request) (any, error) {
	var body struct{ State, Diagnostics string }
	if err := decode(r, &body); err != nil || body.State != "KILLED" {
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
		return accepted(stateOf(report)), nil
	}
	return stateOf(report), nil
}

func (s routes) move(r *http.Request) (any, error) {
	var body struct{ Queue string }
	if err := decode(r, &body); err != nil || body.Queue == "" {
		return nil, badRequest(`the body must be like {"queue": "etl"}, in at most %d bytes`, maxBody)
	}
	return s.update(r, &pb.UpdateApplicationRequest{Queue: &body.Queue}, queueOf)
}

func (s routes) prioritize(r *http.Request) (any, error) {
	var body struct{ Priority json.Number } // which may be in quotes
	malformed := decode(r, &body)
	number, err := strconv.ParseInt(body.Priority.String(), 10, 32)
	if malformed != nil || err != nil {
		return nil, badRequest(`the body must be like {"priority": 5}, in at most %d bytes`, maxBody)
	}
	priority := int32(number)
	return s.update(r, &pb.UpdateApplicationRequest{Priority: &priority}, priorityOf)
}

func (s routes) update(r *http.Request, request *pb.UpdateApplicationRequest, show func(*pb.ApplicationReport) object) (any, error) {
	var err error
	if request.ApplicationId, err = applicationID(r); err != nil {
		return nil, err
	}
	report, err := s.Update(r.Context(), request)
	if err != nil {
		return nil, err
	}
	return show(report), nil
}
