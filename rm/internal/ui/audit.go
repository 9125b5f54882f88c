package ui

import (
	"cmp"
	"slices"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

type auditPage struct {
	Entries []*pb.AuditEntry // newest first
	Older   string           // the time that the next page ends before
}

func (v *visit) audit() error {
	request := &pb.ReadAuditRequest{Limit: pageRows, Caller: v.param("user"), Action: v.param("action")}
	since, sinceErr := v.day("since", time.Time{})
	until, untilErr := v.day("until", time.Time{})
	if err := cmp.Or(sinceErr, untilErr); err != nil {
		return err
	}
	if !since.IsZero() {
		request.Since = timestamppb.New(since)
	}
	if !until.IsZero() {
		request.Until = timestamppb.New(until.Add(day))
	}
	if v.param("before") != "" {
		before, err := time.Parse(time.RFC3339Nano, v.param("before"))
		if err != nil {
			return rpc.Errorf(connect.CodeInvalidArgument, "the address has before=%.40q, where a time belongs", v.param("before"))
		}
		request.Until = timestamppb.New(before)
	}
	if outcome := v.param("outcome"); outcome != "" {
		request.Refused = new(outcome == "refused")
	}
	read, err := v.admin.ReadAudit(v.ctx, request)
	if err != nil {
		return err
	}
	page := auditPage{Entries: read.Entries}
	if len(read.Entries) == pageRows {
		page.Older = read.Entries[0].Time.AsTime().Format(time.RFC3339Nano)
	}
	slices.Reverse(page.Entries)
	return v.show("audit", "Audit log", page)
}
