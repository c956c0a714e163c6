package blockhost

// This file decides when to call a host again for a run or a batch.
// clients/conformance/README.md has the rules, under "Keyed runs".

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"blockhost/blockhostv1"
)

const (
	defaultResumeFor = time.Minute
	// An attempt that lasts this long has recovered, even if its run was silent.
	steadyAfter = 10 * time.Second
)

// A reading is a run or a batch whose frames may come through several calls. Its two methods that
// make calls return nil for the status OK, and call answered for each response that has frames.
type reading interface {
	// begin sends the request.
	begin(ctx context.Context, answered func()) error
	// resume drops what a lost call left unfinished, and goes on from there.
	resume(ctx context.Context, answered func()) error
	// progress counts the outputs or items that the caller has been given.
	progress() int
	// finished reports whether every final frame has arrived.
	finished() bool
}

// follow makes the attempts of a reading, and returns the end of the last. Only a reading that has
// a key is resumed.
func (c *Client) follow(ctx context.Context, r reading, keyed bool) error {
	var answeredAt time.Time
	answered := func() {
		if answeredAt.IsZero() {
			answeredAt = time.Now()
		}
	}
	err := c.retry(ctx, func() error {
		err := r.begin(ctx, answered)
		if !answeredAt.IsZero() {
			return outcomeUnknown(err)
		}
		return err
	})
	if failure, ok := err.(*CallError); !keyed || ok && (failure.Refused || failure.NotSent) {
		return err
	}

	var lostAt time.Time
	var pause pauses
	for progress := -1; isLost(err) && !r.finished(); {
		if r.progress() > progress || !answeredAt.IsZero() && time.Since(answeredAt) >= steadyAfter {
			lostAt, pause, progress = time.Now(), pauses{}, r.progress()
		}
		next := time.Now().Add(pause.next())
		if deadline, ok := ctx.Deadline(); next.Sub(lostAt) > c.resumeFor || ok && !next.Before(deadline) {
			break
		}
		select {
		case <-time.After(time.Until(next)):
		case <-ctx.Done():
			return contextError(ctx)
		case <-c.life.Done():
			return closedError()
		}
		answeredAt = time.Time{}
		err = outcomeUnknown(r.resume(ctx, answered))
	}
	return err
}

// isLost reports whether a call's end may be that of a broken connection or of a host that exits.
func isLost(err error) bool {
	failure, ok := err.(*CallError)
	if !ok {
		return err == nil
	}
	switch failure.Code {
	case codes.Unavailable, codes.Unknown, codes.Internal, codes.Canceled:
		return true
	}
	return false
}

// outcomeUnknown removes an error's promise that nothing ran.
func outcomeUnknown(err error) error {
	if failure, ok := err.(*CallError); ok {
		return &CallError{Code: failure.Code, Message: failure.Message}
	}
	return err
}

// confirmKey returns nil if it is safe to send a request with this key again. The host must still
// have the run with runID, unless that is empty. It must also know of keys, because an older host
// would ignore the key and run the block a second time.
func (c *Client) confirmKey(ctx context.Context, key, runID string) error {
	response, err := unaryOnce(c.authorized(ctx), &blockhostv1.GetRunRequest{IdempotencyKey: key}, c.stub.GetRun)
	if err != nil && status.Code(err) != codes.NotFound {
		return err
	}
	if runID != "" && runID != response.GetRun().GetRunId() {
		return forgottenError()
	}
	return nil
}

func forgottenError() error {
	return dataLoss("the connection was lost, and the host no longer has the run, so its outcome is unknown;" +
		" a host keeps its runs across restarts and replicas only with --state")
}
