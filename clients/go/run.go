package blockhost

import (
	"context"
	"iter"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"blockhost/blockhostv1"
)

// Stream runs a block and yields its outputs as they come. A failure is the last thing
// yielded: a [*RunError], a [*CallError] or [ErrIncomplete]. Each loop over the sequence is a
// run of its own, and leaving the loop cancels it, unless it has a [Request.IdempotencyKey].
func (c *Client) Stream(ctx context.Context, request Request) iter.Seq2[Output, error] {
	return c.outputs(ctx, false, request)
}

// Run runs a block to its end and collects its outputs. It fails as [Client.Stream] does,
// and the result then holds what came before the failure.
func (c *Client) Run(ctx context.Context, request Request) (Result, error) {
	run := singleRun{client: c, frames: frameReader{request: &request}}
	run.emit = run.frames.collect
	err := run.readAll(ctx)
	return run.frames.result(), err
}

func (c *Client) outputs(ctx context.Context, attachOnly bool, request Request) iter.Seq2[Output, error] {
	return func(yield func(Output, error) bool) {
		run := singleRun{client: c, attachOnly: attachOnly, frames: frameReader{request: &request}}
		run.emit = func(output Output) bool { return yield(output, nil) }
		if err := run.readAll(ctx); err != nil && err != errLeft {
			yield(Output{}, err)
		}
	}
}

// A singleRun is the [reading] of one run, which it starts or attaches to.
type singleRun struct {
	client     *Client
	attachOnly bool
	message    *blockhostv1.RunRequest
	frames     frameReader
	emit       func(Output) bool
}

func (r *singleRun) readAll(ctx context.Context) (err error) {
	request := r.frames.request
	if r.message, err = request.message(); err != nil {
		return err
	}
	err = r.client.follow(request.traced(ctx), r, r.attachOnly || request.keyed())
	switch {
	case err == errLeft:
		return err
	case r.finished(): // The run has ended, so a connection error no longer matters.
		return r.frames.err
	case err == nil:
		return ErrIncomplete
	}
	return err
}

func (r *singleRun) progress() int  { return r.frames.count }
func (r *singleRun) finished() bool { return r.frames.finished }

func (r *singleRun) begin(ctx context.Context, answered func()) error {
	if r.attachOnly {
		return r.attach(ctx, answered)
	}
	read := func(frames []*blockhostv1.Frame) error {
		answered()
		return r.frames.read(frames, r.emit)
	}
	if sessions := r.client.sessions; sessions != nil {
		if err := sessions.run(ctx, r.message, read); err != errNeedsCall {
			return err
		}
	}
	return streamOnce(r.client.authorized(ctx), r.message, r.client.stub.Run, func(response *blockhostv1.RunResponse) error {
		return read(response.GetFrames())
	})
}

func (r *singleRun) resume(ctx context.Context, answered func()) error {
	r.frames.pieces = nil
	if r.attachOnly || r.frames.info.RunID != "" {
		// Unlike Run, this cannot start the block on a host that has forgotten the key.
		return r.attach(ctx, answered)
	}
	if err := r.client.confirmKey(ctx, r.message.GetIdempotencyKey(), ""); err != nil {
		return err
	}
	return r.begin(ctx, answered)
}

func (r *singleRun) attach(ctx context.Context, answered func()) error {
	request := &blockhostv1.AttachRunRequest{
		IdempotencyKey:    r.message.GetIdempotencyKey(),
		SkipOutputs:       r.message.GetSkipOutputs() + int64(r.frames.count),
		HeartbeatInterval: r.message.GetHeartbeatInterval(),
	}
	err := streamOnce(r.client.authorized(ctx), request, r.client.stub.AttachRun, func(response *blockhostv1.AttachRunResponse) error {
		answered()
		return r.frames.read(response.GetFrames(), r.emit)
	})
	if status.Code(err) == codes.NotFound && r.frames.info.RunID != "" {
		return forgottenError()
	}
	return err
}
