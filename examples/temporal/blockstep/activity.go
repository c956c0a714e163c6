package blockstep

import (
	"context"
	"errors"
	"iter"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"blockhost"
	"examples/balanced"
)

const (
	runActivity    = "RunBlock"
	cancelActivity = "CancelBlock"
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
	client, err := balanced.Connect(hosts, tokenFile, options...)
	if err != nil {
		return nil, err
	}
	return &Activity{client}, nil
}

// Register lets the workflows of a Temporal worker's task queue call [Run].
func (a *Activity) Register(registry worker.ActivityRegistry) {
	registry.RegisterActivityWithOptions(a.run, activity.RegisterOptions{Name: runActivity})
	registry.RegisterActivityWithOptions(a.cancel, activity.RegisterOptions{Name: cancelActivity})
}

// Close closes the connections. The runs go on, and the next attempt of each step attaches.
func (a *Activity) Close() error {
	return a.client.Close()
}

// run is one attempt. The end of ctx does not stop the block, because it may only mean that
// Temporal has given up this attempt, or that this worker is stopping.
func (a *Activity) run(ctx context.Context, call call) (Outputs, error) {
	outputs, err := a.attempt(ctx, call)
	if err == nil {
		return outputs, nil
	}
	if cause := context.Cause(ctx); temporal.IsCanceledError(cause) {
		return nil, cause
	}
	return nil, failure(err, call.RetryStarted)
}

func (a *Activity) attempt(ctx context.Context, call call) (Outputs, error) {
	current, exists, err := a.currentRun(ctx, call.RetryStarted)
	if err != nil {
		return nil, err
	}
	// Send a heartbeat only for a frame. Temporal then notices a silent host, just as it notices a
	// dead Temporal worker. The heartbeat also tells later attempts which run a host has accepted.
	beat := func(blockhost.RunInfo) { activity.RecordHeartbeat(ctx, current.number) }
	interval := min(call.heartbeat()/4, maxSilence)
	var stream iter.Seq2[blockhost.Output, error]
	if exists {
		options := blockhost.AttachOptions{OnStart: beat, OnHeartbeat: beat, HeartbeatInterval: interval}
		stream = a.client.Attach(ctx, current.key(), options)
	} else {
		input, err := a.loadStored(ctx, call.Input)
		if err != nil {
			return nil, err
		}
		stream = a.client.Stream(ctx, blockhost.Request{
			Block:             call.Block,
			Input:             input,
			Credentials:       call.Credentials,
			Context:           runContext(activity.GetInfo(ctx), call.ID),
			Timeout:           call.timeout(),
			Approved:          call.Approved,
			IdempotencyKey:    current.key(),
			OnStart:           beat,
			OnHeartbeat:       beat,
			HeartbeatInterval: interval,
		})
	}

	outputs := Outputs{}
	for output, err := range stream {
		if frame, ok := errors.AsType[*blockhost.RunError](err); ok && !frame.BlockStarted {
			activity.RecordHeartbeat(ctx, 0) // The key is free again, so the next attempt may use it.
		}
		if exists && status.Code(err) == codes.NotFound {
			return nil, errForgotten
		}
		if err != nil {
			return nil, err
		}
		outputs[output.Name] = append(outputs[output.Name], output.JSON)
		beat(blockhost.RunInfo{})
	}
	return outputs, a.storeLarge(ctx, outputs, func() { beat(blockhost.RunInfo{}) })
}

// runContext returns the run's ids, which are the same for each attempt of a step.
func runContext(info activity.Info, step string) *blockhost.RunContext {
	return &blockhost.RunContext{
		GraphId:     info.WorkflowType.Name,
		GraphExecId: info.WorkflowExecution.RunID,
		NodeId:      step,
		NodeExecId:  executionID(info, info.ActivityID),
	}
}
