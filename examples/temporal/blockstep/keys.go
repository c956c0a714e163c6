package blockstep

// A key gives the same ending for good, even a retryable failure. A step that may run its block
// again therefore has a series of keys: EXECUTION/1, EXECUTION/2 and so on. An attempt moves on to
// the next only when the run store says that the one before has failed. Temporal's own count of
// attempts cannot say that, because it also grows when a Temporal worker dies.

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/activity"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"blockhost/blockhostv1"
)

// A keyedRun is one of the runs of an activity.
type keyedRun struct {
	execution string
	number    int // Counted from 1.
}

func (r keyedRun) key() string {
	return fmt.Sprintf("%s/%d", r.execution, r.number)
}

// executionID names an activity of the current workflow, across all of its attempts.
func executionID(info activity.Info, activityID string) string {
	return info.WorkflowExecution.RunID + "/" + activityID
}

// currentRun returns the run that this attempt must follow, and whether it has been started.
func (a *Activity) currentRun(ctx context.Context, retryStarted bool) (run keyedRun, exists bool, err error) {
	info := activity.GetInfo(ctx)
	run = keyedRun{executionID(info, info.ActivityID), 1}
	if info.Attempt == 1 {
		return run, false, nil
	}
	var accepted int // The number of the last run that an attempt saw, or 0.
	if activity.HasHeartbeatDetails(ctx) {
		if err := activity.GetHeartbeatDetails(ctx, &accepted); err != nil {
			return run, false, err
		}
	}
	for run.number = max(accepted, 1); ; run.number++ {
		found, err := a.client.GetRun(ctx, run.key())
		switch missing := status.Code(err) == codes.NotFound; {
		case missing && run.number == accepted && !retryStarted:
			return run, false, errForgotten
		case missing:
			return run, false, nil
		case err != nil:
			return run, false, err
		}
		failed := found.GetError()
		if !retryStarted || !failed.GetRetryable() && failed.GetCode() != blockhostv1.ErrorCode_ERROR_CODE_HOST_LOST {
			return run, true, nil
		}
	}
}

// cancel stops the run of another activity of the same workflow, if it has one.
func (a *Activity) cancel(ctx context.Context, activityID string) error {
	for run := (keyedRun{executionID(activity.GetInfo(ctx), activityID), 1}); ; run.number++ {
		if _, err := a.client.CancelRun(ctx, run.key()); status.Code(err) == codes.NotFound {
			return nil
		} else if err != nil {
			return err
		}
	}
}
