// Package blockstep runs any block as a step of a Temporal workflow. A Temporal worker
// registers an [Activity], and a workflow calls [Run].
package blockstep

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"blockhost"
)

// A Step is one run of a block. All of it is stored in the workflow's history, so secrets
// belong in Credentials and not in Input.
type Step struct {
	// ID names the step in its workflow, and is the block's node_id. The default is Block.
	ID    string `json:"id"`
	Block string `json:"block"`
	// Input is a JSON object.
	Input json.RawMessage `json:"input,omitempty"`
	// Credentials maps a credential field's name to the id of a stored credential.
	Credentials map[string]string `json:"credentials,omitempty"`
	// RetryStarted lets the block run again after it has started and then failed for a transient
	// cause, or its host was lost. Set it if the block has no side effect, or deduplicates by
	// node_exec_id. Without it, the block runs at most once.
	RetryStarted bool `json:"retry_started,omitempty"`
	// TimeoutSeconds limits each run of the block. The default is ten minutes.
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty"`
	// HeartbeatSeconds is the silence after which Temporal gives an attempt up. The default is 30.
	HeartbeatSeconds float64 `json:"heartbeat_seconds,omitempty"`
	// Attempts limits the number of tries. The default is 10, which spans over five minutes.
	Attempts int32 `json:"attempts,omitempty"`
}

// Outputs holds each pin's values in order, as JSON text so that no number is rounded.
// A large value is replaced by {"$stored":"REFERENCE"}, which stands for it in a later step's input.
type Outputs map[string][]json.RawMessage

// Run runs a step, and can be registered as a workflow by itself. If the block is a sensitive
// action, Run waits for the signal "approve/" + step.ID, whose value is true or false.
func Run(ctx workflow.Context, step Step) (Outputs, error) {
	step.ID = cmp.Or(step.ID, step.Block)
	// The host checks the input first, so nobody is asked to approve a run that cannot start.
	outputs, err := execute(ctx, call{Step: step})
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	if !ok || failure.Type() != string(blockhost.CodeApprovalRequired) {
		return outputs, err
	}
	if err := awaitApproval(ctx, step); err != nil {
		return nil, err
	}
	return execute(ctx, call{Step: step, Approved: true})
}

func execute(ctx workflow.Context, call call) (outputs Outputs, err error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:          call.ID,
		RetryPolicy:      &temporal.RetryPolicy{MaximumAttempts: cmp.Or(call.Attempts, 10)},
		HeartbeatTimeout: call.heartbeat(),
		// Let the host's own timeout come first, because its error frame says more.
		StartToCloseTimeout: call.timeout() + time.Minute,
		// Otherwise the attempt could start its run after cancelRun has found none.
		WaitForCancellation: true,
	})
	err = workflow.ExecuteActivity(ctx, runActivity, call).Get(ctx, &outputs)
	if ended, ok := errors.AsType[*temporal.ActivityError](err); ok && ctx.Err() != nil {
		cancelRun(ctx, call.ID, ended.ActivityID())
		return nil, ctx.Err()
	}
	return outputs, err
}

// cancelRun stops the block of a cancelled step. That is an activity of its own, because the step
// may have no attempt in progress: its Temporal worker may have died while the run goes on.
func cancelRun(ctx workflow.Context, step, activityID string) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:             step,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 6},
		StartToCloseTimeout: time.Minute,
	})
	if err := workflow.ExecuteActivity(ctx, cancelActivity, activityID).Get(ctx, nil); err != nil {
		workflow.GetLogger(ctx).Warn("the step's block may go on until its timeout", "Step", step, "Error", err)
	}
}

func awaitApproval(ctx workflow.Context, step Step) error {
	name := "approve/" + step.ID
	workflow.GetLogger(ctx).Info("waiting for approval", "Signal", name)
	signals := workflow.GetSignalChannel(ctx, name)
	var approved bool
	// Receive would not notice that the workflow has been cancelled.
	for !signals.ReceiveAsync(&approved) {
		if err := workflow.Await(ctx, func() bool { return signals.Len() > 0 }); err != nil {
			return err
		}
	}
	if !approved {
		return temporal.NewNonRetryableApplicationError(step.ID+" was not approved", ApprovalDenied, nil)
	}
	return nil
}

func (s Step) timeout() time.Duration {
	return time.Duration(cmp.Or(s.TimeoutSeconds, 600) * float64(time.Second))
}

func (s Step) heartbeat() time.Duration {
	return time.Duration(cmp.Or(s.HeartbeatSeconds, 30) * float64(time.Second))
}
