package blockhost

import (
	"context"
	"iter"

	"blockhost/blockhostv1"
)

// Stream runs a block and yields its outputs as they come. A failure is the last thing
// yielded: a [*RunError], a [*CallError] or [ErrIncomplete]. Leaving the loop cancels the
// run. Each loop over the sequence is a run of its own.
func (c *Client) Stream(ctx context.Context, request Request) iter.Seq2[Output, error] {
	return func(yield func(Output, error) bool) {
		run := runReader{request: &request}
		err := c.run(ctx, &run, func(output Output) bool { return yield(output, nil) })
		if err != nil && err != errLeft {
			yield(Output{}, err)
		}
	}
}

// Run runs a block to its end and collects its outputs. It fails as [Client.Stream] does,
// and the result then holds what came before the failure.
func (c *Client) Run(ctx context.Context, request Request) (Result, error) {
	run := runReader{request: &request}
	err := c.run(ctx, &run, run.collect)
	return run.result(), err
}

func (c *Client) run(ctx context.Context, run *runReader, emit func(Output) bool) error {
	message, err := run.request.message()
	if err != nil {
		return err
	}
	err = stream(ctx, c, message, c.stub.Run, func(response *blockhostv1.RunResponse) bool {
		return run.read(response.GetFrames(), emit)
	})
	switch {
	case err == errLeft:
		return err
	case run.finished: // The run has ended, so a connection error no longer matters.
		return run.err
	case err == nil:
		return ErrIncomplete
	}
	return err
}

// A runReader follows the frames of one run.
type runReader struct {
	request  *Request
	info     RunInfo
	pieces   []byte
	outputs  []Output
	finished bool
	usage    *Usage
	err      error
}

// read hands whole values to emit, and reports whether emit wants more.
func (r *runReader) read(frames []*blockhostv1.Frame, emit func(Output) bool) bool {
	for _, frame := range frames {
		piece := frame.GetOutput()
		if piece == nil {
			r.note(frame)
			continue
		}
		r.pieces = append(r.pieces, piece.GetValueJson()...)
		if piece.GetPartial() {
			continue
		}
		output := Output{Name: piece.GetName(), JSON: r.pieces, Redacted: piece.GetRedacted()}
		r.pieces = nil
		if !emit(output) {
			return false
		}
	}
	return true
}

// note handles any frame but an output. It skips a kind that a newer host has added.
func (r *runReader) note(frame *blockhostv1.Frame) {
	switch kind := frame.GetKind().(type) {
	case *blockhostv1.Frame_Started:
		r.info.RunID = kind.Started.GetRunId()
		if r.request.OnStart != nil {
			r.request.OnStart(r.info)
		}
	case *blockhostv1.Frame_Log:
		if log := kind.Log; r.request.OnLog != nil {
			r.request.OnLog(Log{r.info, logLevels[log.GetLevel()], log.GetMessage(), log.GetTime().AsTime()})
		}
	case *blockhostv1.Frame_Heartbeat:
		if r.request.OnHeartbeat != nil {
			r.request.OnHeartbeat(r.info)
		}
	case *blockhostv1.Frame_Error:
		r.finished, r.usage, r.err = true, kind.Error.GetUsage(), runError(r.info.RunID, kind.Error)
	case *blockhostv1.Frame_Done:
		r.finished, r.usage = true, kind.Done.GetUsage()
		if r.request.OnDone != nil {
			r.request.OnDone(r.info, r.usage)
		}
	}
}

func (r *runReader) collect(output Output) bool {
	r.outputs = append(r.outputs, output)
	return true
}

func (r *runReader) result() Result {
	return Result{RunID: r.info.RunID, Outputs: r.outputs, Usage: r.usage}
}
