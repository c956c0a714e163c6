package blockhost

import (
	"context"
	"iter"
	"time"

	"blockhost/blockhostv1"
)

// AttachOptions adjust [Client.Attach]. The fields are those of [Request], and the zero value will do.
type AttachOptions struct {
	SkipOutputs       int
	OnStart           func(RunInfo)
	OnDone            func(RunInfo, *Usage)
	OnHeartbeat       func(RunInfo)
	HeartbeatInterval time.Duration
}

// Attach yields the outputs, past and to come, of the run that has this idempotency key. It resumes
// and fails as [Client.Stream] does, and never starts a block: an unknown key is refused with the
// code NotFound. Leaving the loop does not stop the run.
func (c *Client) Attach(ctx context.Context, key string, options AttachOptions) iter.Seq2[Output, error] {
	return c.outputs(ctx, true, Request{
		IdempotencyKey:    key,
		SkipOutputs:       options.SkipOutputs,
		OnStart:           options.OnStart,
		OnDone:            options.OnDone,
		OnHeartbeat:       options.OnHeartbeat,
		HeartbeatInterval: options.HeartbeatInterval,
	})
}

// GetRun says what has become of the run that has this idempotency key. An unknown key is refused
// with the code NotFound.
func (c *Client) GetRun(ctx context.Context, key string) (*RunStatus, error) {
	response, err := unary(ctx, c, &blockhostv1.GetRunRequest{IdempotencyKey: key}, c.stub.GetRun)
	return response.GetRun(), err
}

// CancelRun ends the run that has this idempotency key with [CodeCancelled]. A run that has ended
// stays as it is. If the block's clean-up is slow, the status may still say that it is running.
func (c *Client) CancelRun(ctx context.Context, key string) (*RunStatus, error) {
	response, err := unary(ctx, c, &blockhostv1.CancelRunRequest{IdempotencyKey: key}, c.stub.CancelRun)
	return response.GetRun(), err
}
