package blocks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"time"

	"blockhost"
)

// An Option adjusts a call. Write your own to set any other field of the request.
type Option func(*blockhost.Request)

// WithTimeout ends the run with [blockhost.CodeTimeout]. In a batch it applies to each item.
func WithTimeout(timeout time.Duration) Option {
	return func(r *blockhost.Request) { r.Timeout = timeout }
}

// WithApproval lets a sensitive action go ahead.
func WithApproval() Option {
	return func(r *blockhost.Request) { r.Approved = true }
}

// WithRunContext gives the block your own ids for the run.
func WithRunContext(where *blockhost.RunContext) Option {
	return func(r *blockhost.Request) { r.Context = where }
}

// WithIdempotencyKey runs the block at most once for this key. The same call, made again, attaches
// to that run.
func WithIdempotencyKey(key string) Option {
	return func(r *blockhost.Request) { r.IdempotencyKey = key }
}

// WithSkipOutputs leaves out the first outputs of a run that has a key.
func WithSkipOutputs(count int) Option {
	return func(r *blockhost.Request) { r.SkipOutputs = count }
}

// WithInlineCredential sends a credential that you keep yourself, for the input with this JSON name.
// Leave that input's [VaultID] empty.
func WithInlineCredential(field string, secret blockhost.Secret) Option {
	return func(r *blockhost.Request) {
		secrets := map[string]blockhost.Secret{}
		maps.Copy(secrets, r.InlineCredentials)
		secrets[field] = secret
		r.InlineCredentials = secrets
	}
}

// WithTraceparent names the W3C parent of the run's span.
func WithTraceparent(traceparent string) Option {
	return func(r *blockhost.Request) { r.Traceparent = traceparent }
}

// WithLogs receives the block's logs and prints.
func WithLogs(receive func(blockhost.Log)) Option {
	return func(r *blockhost.Request) { r.OnLog = receive }
}

// WithoutDigest runs the block even if its schemas have changed since this was generated.
// A stream then skips the pins that it does not know.
func WithoutDigest() Option {
	return func(r *blockhost.Request) { r.SchemaDigest = "" }
}

// A BatchItem is a finished item of a batch.
type BatchItem[R any] struct {
	Index  int   // The position of its input.
	Result R     // After a failure, the outputs that came before it.
	Err    error // One item's failure stops no other.
}

// A boundBlock calls a block whose input is an I, whose outputs are Es, and whose result is an R.
type boundBlock[I, E, R any] struct {
	id     string
	digest string
	event  func(blockhost.Output) (E, error)
	result func(blockhost.Result) (R, error)
}

var errUnknownPin = errors.New("blockhost: unknown pin")

func (b boundBlock[I, E, R]) request(input json.RawMessage, options []Option) blockhost.Request {
	request := blockhost.Request{Block: b.id, Input: input, SchemaDigest: b.digest}
	for _, option := range options {
		option(&request)
	}
	return request
}

func (b boundBlock[I, E, R]) run(ctx context.Context, client *blockhost.Client, input I, options []Option) (R, error) {
	text, err := marshalWire(input)
	if err != nil {
		var none R
		return none, fmt.Errorf("blockhost: encode the input: %w", err)
	}
	return b.collect(client.Run(ctx, b.request(text, options)))
}

// collect prefers the run's own failure to one of decoding.
func (b boundBlock[I, E, R]) collect(raw blockhost.Result, failure error) (R, error) {
	result, err := b.result(raw)
	if failure != nil {
		return result, failure
	}
	return result, err
}

func (b boundBlock[I, E, R]) stream(ctx context.Context, client *blockhost.Client, input I, options []Option) iter.Seq2[E, error] {
	return func(yield func(E, error) bool) {
		var none E
		text, err := marshalWire(input)
		if err != nil {
			yield(none, fmt.Errorf("blockhost: encode the input: %w", err))
			return
		}
		for output, err := range client.Stream(ctx, b.request(text, options)) {
			event := none
			if err == nil {
				event, err = b.event(output)
			}
			if err != errUnknownPin && (!yield(event, err) || err != nil) {
				return
			}
		}
	}
}

func (b boundBlock[I, E, R]) batch(ctx context.Context, client *blockhost.Client, inputs []I, concurrency int, options []Option) iter.Seq2[BatchItem[R], error] {
	return func(yield func(BatchItem[R], error) bool) {
		texts := make([]any, len(inputs))
		for i, input := range inputs {
			var err error
			if texts[i], err = marshalWire(input); err != nil {
				yield(BatchItem[R]{}, fmt.Errorf("blockhost: encode input %d: %w", i, err))
				return
			}
		}
		for raw, err := range client.Batch(ctx, b.request(nil, options), texts, concurrency) {
			item := BatchItem[R]{Index: raw.Index}
			item.Result, item.Err = b.collect(raw.Result, raw.Err)
			if !yield(item, err) {
				return
			}
		}
	}
}

func decodePin(output blockhost.Output, target any) error {
	if err := unmarshalWire(output.JSON, target); err != nil {
		return fmt.Errorf("blockhost: decode pin %q: %w", output.Name, err)
	}
	return nil
}

// collectPin appends the pin's values, up to the first that does not fit T.
func collectPin[T any](raw blockhost.Result, pin string, values *[]T) error {
	for _, output := range raw.Outputs {
		if output.Name != pin {
			continue
		}
		var value T
		if err := decodePin(output, &value); err != nil {
			return err
		}
		*values = append(*values, value)
	}
	return nil
}

func unchanged[T any](raw T) (T, error) {
	return raw, nil
}
