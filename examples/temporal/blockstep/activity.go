package blockstep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"blockhost"
	"examples/balanced"
)

const (
	activityName = "RunBlock"
	// Temporal refuses a payload over 2 MB, and Go's encoder makes some characters longer.
	maxOutputBytes = 1 << 20
	// Temporal announces a cancellation only in its reply to a heartbeat.
	maxSilence = time.Second
)

// A call is the activity's argument. Approved is not in Step, so that only a signal sets it.
type call struct {
	Step
	Approved bool `json:"approved,omitempty"`
}

// An Activity runs blocks on a pool of hosts.
type Activity struct {
	client *blockhost.Client
}

// NewActivity takes the arguments of [balanced.Connect].
func NewActivity(hosts, tokenFile string, options ...blockhost.Option) (*Activity, error) {
	watch := blockhost.WithDialOptions(grpc.WithChainStreamInterceptor(noteSent))
	client, err := balanced.Connect(hosts, tokenFile, append([]blockhost.Option{watch}, options...)...)
	if err != nil {
		return nil, err
	}
	return &Activity{client}, nil
}

// Register lets the workflows of a Temporal worker's task queue call [Run].
func (a *Activity) Register(registry worker.ActivityRegistry) {
	registry.RegisterActivityWithOptions(a.run, activity.RegisterOptions{Name: activityName})
}

// Close closes the connections, and so cancels any runs.
func (a *Activity) Close() error {
	return a.client.Close()
}

// run is one attempt. Temporal ends ctx when the workflow is cancelled, which cancels the block.
func (a *Activity) run(ctx context.Context, call call) (Outputs, error) {
	// Send a heartbeat only for a frame. Temporal then notices a silent host, just as it notices a
	// dead Temporal worker.
	beat := func(blockhost.RunInfo) { activity.RecordHeartbeat(ctx) }
	request := blockhost.Request{
		Block:             call.Block,
		Input:             call.Input,
		Credentials:       call.Credentials,
		Context:           runContext(activity.GetInfo(ctx), call.ID),
		Timeout:           call.timeout(),
		Approved:          call.Approved,
		OnStart:           beat,
		OnHeartbeat:       beat,
		HeartbeatInterval: min(call.heartbeat()/4, maxSilence),
	}
	outputs, size, sent := Outputs{}, 0, false
	for output, err := range a.client.Stream(context.WithValue(ctx, sentKey{}, &sent), request) {
		if cause := context.Cause(ctx); temporal.IsCanceledError(cause) {
			return nil, cause
		}
		if err != nil {
			return nil, failure(err, sent, call.RetryStarted)
		}
		if size += len(output.JSON) + 1; size > maxOutputBytes {
			message := fmt.Sprintf("%s gave over %d bytes; store them and yield a reference", call.Block, maxOutputBytes)
			return nil, temporal.NewNonRetryableApplicationError(message, OutputsTooLarge, nil)
		}
		outputs[output.Name] = append(outputs[output.Name], output.JSON)
		activity.RecordHeartbeat(ctx)
	}
	return outputs, nil
}

// runContext returns the run's ids, which are the same for each attempt of a step.
func runContext(info activity.Info, step string) *blockhost.RunContext {
	return &blockhost.RunContext{
		GraphId:     info.WorkflowType.Name,
		GraphExecId: info.WorkflowExecution.RunID,
		NodeId:      step,
		NodeExecId:  info.WorkflowExecution.RunID + "/" + info.ActivityID,
	}
}

// failure tells Temporal whether to try again: only if the cause is transient, and either the
// block surely did not start or the workflow has opted in.
func failure(err error, sent, retryStarted bool) error {
	kind, retry := OutcomeUnknown, retryStarted
	var details []any
	if frame, ok := errors.AsType[*blockhost.RunError](err); ok {
		kind, retry = string(frame.Code), frame.Retryable && (!frame.BlockStarted || retryStarted)
		if len(frame.Violations) > 0 {
			details = []any{frame.Violations}
		}
	} else if status, ok := errors.AsType[*blockhost.CallError](err); ok && status.Refused {
		kind, retry = Refused, status.Code == codes.Unavailable
	} else if !sent {
		kind, retry = NotSent, true
	}
	options := temporal.ApplicationErrorOptions{NonRetryable: !retry, Details: details}
	return temporal.NewApplicationErrorWithOptions(err.Error(), kind, options)
}

type sentKey struct{}

// noteSent tells "no host is up" from "the host died": the status is UNAVAILABLE for both, but
// a stream that never opened has carried no request.
func noteSent(
	ctx context.Context, description *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := open(ctx, description, conn, method, options...)
	if sent, ok := ctx.Value(sentKey{}).(*bool); ok {
		*sent = err == nil
	}
	return stream, err
}
