package blockhost

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"blockhost/blockhostv1"
)

// A BatchResult is a finished item of a batch.
type BatchResult struct {
	Result
	Index int   // The position of its input.
	Err   error // Nil or a [*RunError]. The other items go on after a failure.
}

// Batch runs a block once for each input, and yields the items as they finish. The request
// holds the shared settings and no Input; each input takes the forms of [Request.Input].
// concurrency bounds the items in flight, and 0 means the host's default.
//
// A failure of the whole call is the last thing yielded: a [*CallError] or [ErrIncomplete].
// Leaving the loop cancels the remaining items. With a [Request.IdempotencyKey], those that have
// begun go on, and the same batch, sent again, runs only the rest.
func (c *Client) Batch(ctx context.Context, request Request, inputs []any, concurrency int) iter.Seq2[BatchResult, error] {
	return func(yield func(BatchResult, error) bool) {
		err := c.batch(ctx, &request, inputs, concurrency, func(item BatchResult) bool { return yield(item, nil) })
		if err != nil && err != errLeft {
			yield(BatchResult{}, err)
		}
	}
}

func (c *Client) batch(ctx context.Context, request *Request, inputs []any, concurrency int, emit func(BatchResult) bool) error {
	message, err := batchMessage(request, inputs, concurrency)
	if err != nil {
		return err
	}
	b := &batchRun{
		client: c, request: request, message: message, emit: emit,
		running: map[int32]*frameReader{}, ended: map[int32]bool{}, begun: map[int32]string{}, interrupted: map[int32]RunInfo{},
	}
	err = c.follow(request.traced(ctx), b, request.keyed() && len(inputs) > 0)
	switch missing := len(inputs) - len(b.ended); {
	case b.finished(): // Every item has ended, so a connection error no longer matters.
		return nil
	case missing > 0 && err == nil:
		return fmt.Errorf("%w for %d of %d items", ErrIncomplete, missing, len(inputs))
	}
	return err
}

// A batchRun is the [reading] of a batch. It keeps the outputs only of the items in flight.
type batchRun struct {
	client  *Client
	request *Request
	message *blockhostv1.RunBatchRequest
	emit    func(BatchResult) bool
	running map[int32]*frameReader
	ended   map[int32]bool

	// The rest is used only with a key.
	begun       map[int32]string // The run id of each item whose block is known to have begun.
	lastBegun   int32
	interrupted map[int32]RunInfo // The unfinished items that a lost call saw.
}

func (b *batchRun) progress() int { return len(b.ended) }

// finished is never true for an empty batch, where only the status shows that the host accepted it.
func (b *batchRun) finished() bool {
	size := len(b.message.GetInputsJson())
	return size > 0 && len(b.ended) >= size
}

func (b *batchRun) begin(ctx context.Context, answered func()) error {
	return streamOnce(b.client.authorized(ctx), b.message, b.client.stub.RunBatch, func(response *blockhostv1.RunBatchResponse) error {
		answered()
		for _, item := range response.GetItems() {
			if err := b.read(item.GetIndex(), item.GetFrames()); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *batchRun) read(index int32, frames []*blockhostv1.Frame) error {
	// The frames of a run begin with started, so no later one can be that.
	if id, begun := b.begun[index]; begun && len(frames) > 0 {
		if started := frames[0].GetStarted(); started != nil && started.GetRunId() != id {
			return forgottenError()
		}
	}
	if b.ended[index] {
		return nil
	}
	run := b.running[index]
	if run == nil {
		run = b.newReader(index, frames)
		b.running[index] = run
	}
	if err := run.read(frames, run.collect); err != nil {
		return err
	}
	if _, known := b.begun[index]; !known && b.request.keyed() && run.blockBegan() {
		b.begun[index], b.lastBegun = run.info.RunID, index
	}
	if !run.finished {
		return nil
	}
	delete(b.running, index)
	delete(b.interrupted, index)
	b.ended[index] = true
	if !b.emit(BatchResult{Result: run.result(), Index: int(index), Err: run.err}) {
		return errLeft
	}
	return nil
}

// newReader returns a reader for an item's first frames. It goes on from a lost call if the run is
// the same. An item whose block had not begun may be a new run by now.
func (b *batchRun) newReader(index int32, frames []*blockhostv1.Frame) *frameReader {
	info, seen := b.interrupted[index]
	if !seen || len(frames) == 0 || frames[0].GetStarted().GetRunId() != info.RunID {
		info = RunInfo{Index: int(index)}
	}
	return &frameReader{request: b.request, info: info}
}

func (b *batchRun) resume(ctx context.Context, answered func()) error {
	for index, run := range b.running {
		b.interrupted[index] = run.info
	}
	clear(b.running)
	index, runID := b.witness()
	if err := b.client.confirmKey(ctx, fmt.Sprintf("%s/%d", b.request.IdempotencyKey, index), runID); err != nil {
		return err
	}
	inputs := slices.Clone(b.message.GetInputsJson()) // gRPC forbids changing a message that was sent.
	for index := range inputs {
		// The key of an item that failed before its block began is free again, so it would run after
		// the caller heard that it did not. An input that is no JSON prevents that.
		if _, begun := b.begun[int32(index)]; b.ended[int32(index)] && !begun {
			inputs[index] = "!"
		}
	}
	b.message = &blockhostv1.RunBatchRequest{Run: b.message.GetRun(), InputsJson: inputs, Concurrency: b.message.GetConcurrency()}
	return b.begin(ctx, answered)
}

// witness returns an item that the host must still have, and its run id. If the client has seen
// none, it returns the first item and no id.
func (b *batchRun) witness() (index int32, runID string) {
	if len(b.begun) > 0 {
		return b.lastBegun, b.begun[b.lastBegun]
	}
	for candidate, info := range b.interrupted {
		if candidate >= index {
			index, runID = candidate, info.RunID
		}
	}
	return index, runID
}

func batchMessage(request *Request, inputs []any, concurrency int) (*blockhostv1.RunBatchRequest, error) {
	run, err := request.message()
	if err != nil {
		return nil, err
	}
	texts := make([]string, len(inputs))
	for i, input := range inputs {
		if texts[i], err = encodeInput(input); err != nil {
			return nil, fmt.Errorf("blockhost: encode input %d: %w", i, err)
		}
	}
	return &blockhostv1.RunBatchRequest{Run: run, InputsJson: texts, Concurrency: clamp(concurrency)}, nil
}
