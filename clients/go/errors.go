package blockhost

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"blockhost/blockhostv1"
)

// ErrIncomplete means that a stream ended without a final frame. The outcome is unknown.
var ErrIncomplete = errors.New("blockhost: the stream ended with no final frame")

// An ErrorCode says why a run failed. [blockhostv1.ErrorCode] describes each.
type ErrorCode string

// A code that a newer host has added is reported as CodeInternal.
const (
	CodeInvalidInput          ErrorCode = "INVALID_INPUT"
	CodeSchemaMismatch        ErrorCode = "SCHEMA_MISMATCH"
	CodeBlockDisabled         ErrorCode = "BLOCK_DISABLED"
	CodeApprovalRequired      ErrorCode = "APPROVAL_REQUIRED"
	CodeCredentialNotFound    ErrorCode = "CREDENTIAL_NOT_FOUND"
	CodeCredentialRejected    ErrorCode = "CREDENTIAL_REJECTED"
	CodeCredentialExpired     ErrorCode = "CREDENTIAL_EXPIRED"
	CodeCredentialUnavailable ErrorCode = "CREDENTIAL_UNAVAILABLE"
	CodeBlockFailed           ErrorCode = "BLOCK_FAILED"
	CodeBlockException        ErrorCode = "BLOCK_EXCEPTION"
	CodeInvalidOutput         ErrorCode = "INVALID_OUTPUT"
	CodeTimeout               ErrorCode = "TIMEOUT"
	CodeResourceLimit         ErrorCode = "RESOURCE_LIMIT"
	CodeWorkerLost            ErrorCode = "WORKER_LOST"
	CodeShuttingDown          ErrorCode = "SHUTTING_DOWN"
	CodeInternal              ErrorCode = "INTERNAL"
	CodeHostLost              ErrorCode = "HOST_LOST"
	CodeCancelled             ErrorCode = "CANCELLED"
)

// A RunError is a run's error frame. Branch on Code, never on Message.
type RunError struct {
	RunID         string
	Code          ErrorCode
	Message       string
	ExceptionType string       // The class of the Python exception, if there was one.
	Violations    []*Violation // What is wrong with the input or the output.
	Retryable     bool         // The cause is transient.
	BlockStarted  bool         // If false, a retry has no side effect.
	Usage         *Usage
	// RetryAfter is how long to wait before a retry. It is zero if the cause did not say.
	RetryAfter time.Duration
}

func (e *RunError) Error() string {
	return fmt.Sprintf("blockhost: %s: %s", e.Code, e.Message)
}

func runError(runID string, frame *blockhostv1.ErrorFrame) *RunError {
	code := CodeInternal
	if name, known := blockhostv1.ErrorCode_name[int32(frame.GetCode())]; known && frame.GetCode() != 0 {
		code = ErrorCode(strings.TrimPrefix(name, "ERROR_CODE_"))
	}
	return &RunError{
		RunID:         runID,
		Code:          code,
		Message:       frame.GetMessage(),
		ExceptionType: frame.GetExceptionType(),
		Violations:    frame.GetViolations(),
		Retryable:     frame.GetRetryable(),
		BlockStarted:  frame.GetBlockStarted(),
		Usage:         frame.GetUsage(),
		RetryAfter:    frame.GetRetryAfter().AsDuration(),
	}
}

// A CallError is a call that ended with a gRPC status. It works with [status.Code], and
// with [errors.Is] for [context.Canceled] and [context.DeadlineExceeded].
type CallError struct {
	Code    codes.Code
	Message string
	// Refused says that the host did not accept the call, so nothing ran.
	Refused bool
	// NotSent says that no host was reached, so nothing ran. If neither flag is set, the outcome is
	// unknown.
	NotSent bool
}

func (e *CallError) Error() string {
	return fmt.Sprintf("blockhost: %s: %s", e.Code, e.Message)
}

// GRPCStatus returns the call's status.
func (e *CallError) GRPCStatus() *status.Status {
	return status.New(e.Code, e.Message)
}

// Is matches the context package's two errors.
func (e *CallError) Is(target error) bool {
	return e.Code == codes.Canceled && target == context.Canceled ||
		e.Code == codes.DeadlineExceeded && target == context.DeadlineExceeded
}

func callError(err error, trailer metadata.MD) *CallError {
	s := status.Convert(err)
	refused := slices.Contains(trailer.Get("blockhost-accepted"), "false")
	return &CallError{Code: s.Code(), Message: s.Message(), Refused: refused}
}

// openError reports a call for which gRPC opened no stream. Only the code Unavailable shows that the
// cause was the lack of a connection.
func openError(err error) *CallError {
	failure := callError(err, nil)
	failure.NotSent = failure.Code == codes.Unavailable
	return failure
}

// contextError reports a context that has ended, as gRPC would.
func contextError(ctx context.Context) *CallError {
	s := status.FromContextError(ctx.Err())
	return &CallError{Code: s.Code(), Message: s.Message()}
}

func closedError() *CallError {
	return &CallError{Code: codes.Canceled, Message: "the client was closed"}
}
