package blockhost

import (
	"context"
	"fmt"
	"iter"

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
// Leaving the loop cancels the remaining items.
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
	missing := len(inputs)
	running := map[int32]*runReader{}
	err = stream(ctx, c, message, c.stub.RunBatch, func(response *blockhostv1.RunBatchResponse) bool {
		for _, item := range response.GetItems() {
			run := running[item.GetIndex()]
			if run == nil {
				run = &runReader{request: request, info: RunInfo{Index: int(item.GetIndex())}}
				running[item.GetIndex()] = run
			}
			if run.read(item.GetFrames(), run.collect); !run.finished {
				continue
			}
			delete(running, item.GetIndex())
			missing--
			if !emit(BatchResult{Result: run.result(), Index: run.info.Index, Err: run.err}) {
				return false
			}
		}
		return true
	})
	switch {
	case missing == 0 && len(inputs) > 0: // Every item has ended, so a connection error no longer matters.
		return nil
	case missing > 0 && err == nil:
		return fmt.Errorf("%w for %d of %d items", ErrIncomplete, missing, len(inputs))
	}
	return err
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
