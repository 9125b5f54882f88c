package service

import (
	"context"
	"path"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// A procedure decodes a request and answers it.
type procedure func(ctx context.Context, body []byte) (request, response proto.Message, err error)

func procedureOf[T any, Request interface {
	*T
	proto.Message
}, Response proto.Message](method func(context.Context, Request) (Response, error)) procedure {
	return func(ctx context.Context, body []byte) (_, _ proto.Message, _ error) {
		request := Request(new(T))
		if err := proto.Unmarshal(body, request); err != nil {
			return request, nil, invalid(err)
		}
		response, err := method(ctx, request)
		return request, response, err
	}
}

// multiplexed lists the procedures that are served without HTTP too. Each must be safe to repeat,
// since an answer that is too large is dropped and asked for again.
func (s *Service) multiplexed() map[string]procedure {
	tracker, master := trackerService{s}, masterService{s}
	return map[string]procedure{
		v1.TrackerServiceRegisterNodeProcedure:    procedureOf(tracker.RegisterNode),
		v1.TrackerServiceHeartbeatProcedure:       procedureOf(tracker.Heartbeat),
		v1.TrackerServiceAwaitOrdersProcedure:     procedureOf(tracker.AwaitOrders),
		v1.TrackerServiceUnregisterNodeProcedure:  procedureOf(tracker.UnregisterNode),
		v1.TrackerServiceGetPolicyProcedure:       procedureOf(tracker.GetPolicy),
		v1.TrackerServiceGetStorageLoginProcedure: procedureOf(tracker.GetStorageLogin),
		v1.TrackerServiceGetSecretsProcedure:      procedureOf(tracker.GetSecrets),
		v1.TrackerServiceLocateProcedure:          procedureOf(tracker.Locate),
		v1.TrackerServiceRenewTokensProcedure:     procedureOf(tracker.RenewTokens),

		v1.MasterServiceRegisterMasterProcedure:    procedureOf(master.RegisterMaster),
		v1.MasterServiceAllocateProcedure:          procedureOf(master.Allocate),
		v1.MasterServiceAwaitEventsProcedure:       procedureOf(master.AwaitEvents),
		v1.MasterServiceListPlacesProcedure:        procedureOf(master.ListPlaces),
		v1.MasterServiceFinishApplicationProcedure: procedureOf(master.FinishApplication),
		v1.MasterServiceBeginCommitProcedure:       procedureOf(master.BeginCommit),
		v1.MasterServiceGetLivenessProcedure:       procedureOf(master.GetLiveness),
		v1.MasterServiceSaveCheckpointProcedure:    procedureOf(master.SaveCheckpoint),
		v1.MasterServiceLoadCheckpointProcedure:    procedureOf(master.LoadCheckpoint),
	}
}

// ServeCall implements [rpc.CallServer]. It declines what the gate would refuse, and so leaves
// the wording, the delay and the audit of refusals to [Service.ServeHTTP].
func (s *Service) ServeCall(ctx context.Context, from rpc.Peer, call *pb.Frame) *pb.Frame {
	serve, size := s.procedures[call.Procedure], int64(len(call.Body))
	if serve == nil {
		return nil
	}
	who, allowance, err := s.admit(ctx, from, call.Procedure, call.Token)
	if err != nil {
		return nil
	}
	defer s.limits.leave(allowance, size)
	if allowance.held.Add(size) > maxHeldBytes {
		return nil
	}
	start := time.Now()
	request, response, err := serve(context.WithValue(ctx, callerKey{}, who), call.Body)
	answer := &pb.Frame{Term: s.term, Authority: s.config.Authority.Announcement()}
	if err == nil {
		answer.Body, err = proto.Marshal(response)
	}
	if err = withCode(err); err != nil {
		answer.Code, answer.Error = uint32(connect.CodeOf(err)), rpc.Message(err)
	}
	s.auditCall(who, call.Procedure, request, response, err)
	s.calls.Since(start, path.Base(call.Procedure), codeLabel(err))
	return answer
}
