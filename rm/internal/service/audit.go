package service

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/rm/internal/audit"
)

// recorded reports whether a procedure changes something that operators want traced.
func recorded(procedure string) bool {
	switch procedure {
	case v1.ClientServiceSubmitApplicationProcedure, v1.ClientServiceKillApplicationProcedure,
		v1.ClientServiceUpdateApplicationProcedure, v1.ClientServicePushBundleProcedure,
		v1.ClientServiceRemoveBundleProcedure, v1.TrackerServiceJoinClusterProcedure, v1.StorageServiceSetCredentialProcedure:
		return true
	case v1.ClientServiceRunJobProcedure, v1.AuthorityServiceForgetManagerProcedure:
		return true
	case v1.TokenServiceCreateTokenProcedure, v1.TokenServiceRevokeTokenProcedure:
		return true
	case v1.SecretServiceSetSecretProcedure, v1.SecretServiceRemoveSecretProcedure:
		return true
	case v1.AdminServiceReadAuditProcedure, v1.AdminServiceListUsersProcedure, v1.AdminServiceGetUsageProcedure:
		return false
	case v1.AdminServiceGetConfigProcedure:
		return false
	}
	return path.Dir(procedure) == "/"+v1.AdminServiceName
}

// audited is the interceptor that applies [Service.auditCall] to every RPC.
func (s *Service) audited(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		var answer any
		if err == nil {
			answer = response.Any()
		}
		s.auditCall(callerOf(ctx), request.Spec().Procedure, request.Any(), answer, err)
		return response, err
	}
}

// auditCall records changes, and refusals of any call for want of a right.
func (s *Service) auditCall(who *caller, procedure string, request, response any, err error) {
	// A user who may not view an application is told that it does not exist, so "not found"
	// may be a denial too.
	code := connect.CodeOf(err)
	denied := code == connect.CodePermissionDenied || (code == connect.CodeNotFound && who.user != nil)
	// Every master's last long poll ends in that way.
	denied = denied && procedure != v1.MasterServiceAwaitEventsProcedure
	if recorded(procedure) || denied {
		s.record(who, path.Base(procedure), detail(request, response), err)
	}
}

// detail says what a call was about. It leaves out launches, which may hold users' secrets.
func detail(request, response any) string {
	submitted := func(report *pb.ApplicationReport) string {
		return fmt.Sprintf("%s %q in %s", report.Id, report.Name, report.Queue)
	}
	switch request := request.(type) {
	case *pb.RunJobRequest:
		if response, ok := response.(*pb.RunJobResponse); ok {
			return submitted(response.Report)
		}
		return fmt.Sprintf("%.200q", request.Job.GetBundle())
	case *pb.SubmitApplicationRequest:
		if response, ok := response.(*pb.SubmitApplicationResponse); ok {
			return submitted(response.Report)
		}
		return fmt.Sprintf("%.200q for queue %.200q", request.Submission.GetName(), request.Submission.GetQueue())
	case *pb.SetCredentialRequest:
		if request.Credential == nil {
			return fmt.Sprintf("none for endpoint %.200q", request.Endpoint)
		}
		return fmt.Sprintf("for endpoint %.200q", request.Endpoint)
	case *pb.FinishLoginRequest: // its ticket and its code are secrets
		return ""
	case *pb.CreateTokenRequest, *pb.RevokeTokenRequest:
		if response, ok := response.(interface{ GetToken() *pb.UserToken }); ok {
			token := response.GetToken()
			return fmt.Sprintf("%s %q of %s", token.Id, token.Name, token.User)
		}
		return ""
	case *pb.SetSecretRequest:
		return secretDetail(request.Name)
	case *pb.RemoveSecretRequest:
		return secretDetail(request.Name)
	case *pb.JoinClusterRequest:
		return request.Node
	case proto.Message:
		if proto.Size(request) < 4096 {
			return strings.Join(strings.Fields(prototext.MarshalOptions{}.Format(request)), " ")
		}
	}
	return "(a long request)"
}

func (s *Service) record(who *caller, action, detail string, failure error) {
	entry := audit.Entry{Caller: who.name, Remote: who.remote, Action: action, Detail: detail}
	if failure != nil {
		entry.Refusal = rpc.Message(failure)
		if !s.limits.mayAuditRefusal(who.name) {
			return
		}
	}
	err := s.audit.Record(entry)
	if who.urgent && who.user != nil && failure == nil {
		// An administrator's change is rare, so its entry can be stored before the answer.
		err = errors.Join(err, s.audit.Flush())
	}
	if err != nil {
		s.config.Log.Error("cannot write the audit log", "caller", who.name, "action", action, "error", err)
	}
}
