package service

import (
	"context"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

// codes is what callers see for each kind of refusal.
var codes = map[refusal.Kind]connect.Code{
	refusal.Invalid:     connect.CodeInvalidArgument,
	refusal.NotFound:    connect.CodeNotFound,
	refusal.Exists:      connect.CodeAlreadyExists,
	refusal.Forbidden:   connect.CodePermissionDenied,
	refusal.WrongState:  connect.CodeFailedPrecondition,
	refusal.OverLimit:   connect.CodeResourceExhausted,
	refusal.SessionOver: connect.CodeAborted,
	refusal.Unavailable: connect.CodeUnavailable,
	refusal.Internal:    connect.CodeInternal,
}

// withCode gives a refusal of the core or the registry its code. It returns any other error, and
// one that already has a code, unchanged.
func withCode(err error) error {
	code, refused := codes[refusal.KindOf(err)]
	if !refused || connect.CodeOf(err) != connect.CodeUnknown {
		return err
	}
	return connect.NewError(code, err)
}

// coded is the interceptor that applies [withCode] to the result of every RPC.
func coded(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		return response, withCode(err)
	}
}
