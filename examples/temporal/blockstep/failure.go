package blockstep

import (
	"errors"

	"go.temporal.io/sdk/temporal"
	"google.golang.org/grpc/codes"

	"blockhost"
)

// A failure is a [temporal.ApplicationError]. Its type is the code of the error frame, such as
// "BLOCK_FAILED", with any violations as its details, or one of these.
const (
	NotSent         = "NOT_SENT"          // No host could be reached.
	Refused         = "REFUSED"           // A host did not accept the call.
	OutcomeUnknown  = "OUTCOME_UNKNOWN"   // The call broke off, and the block may have run.
	OutputsTooLarge = "OUTPUTS_TOO_LARGE" // More small values than a workflow's history can hold.
	ApprovalDenied  = "APPROVAL_DENIED"   // The signal said false.
)

// errForgotten has the code that the client gives when a host forgets a run in mid-call.
var errForgotten = &blockhost.CallError{
	Code:    codes.DataLoss,
	Message: "the host no longer has the step's run; give all hosts the same --state",
}

// failure tells Temporal whether to try again, and when. Another attempt is allowed if it cannot
// run the block a second time, or if the workflow has opted in to that.
func failure(err error, retryStarted bool) error {
	if _, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return err
	}
	var options temporal.ApplicationErrorOptions
	kind, retry := OutcomeUnknown, true // The next attempt attaches.
	if frame, ok := errors.AsType[*blockhost.RunError](err); ok {
		transient := frame.Retryable || frame.Code == blockhost.CodeHostLost
		kind, retry = string(frame.Code), transient && (!frame.BlockStarted || retryStarted)
		options.NextRetryDelay = frame.RetryAfter
		if len(frame.Violations) > 0 {
			options.Details = []any{frame.Violations}
		}
	} else if call, ok := errors.AsType[*blockhost.CallError](err); ok {
		switch {
		case call.NotSent:
			kind = NotSent
		case call.Refused:
			kind, retry = Refused, call.Code == codes.Unavailable
		case call.Code == codes.DataLoss:
			retry = retryStarted
		case call.Code == codes.Unimplemented: // The host is too old to know of keys.
			retry = false
		}
	}
	options.NonRetryable = !retry
	return temporal.NewApplicationErrorWithOptions(err.Error(), kind, options)
}
