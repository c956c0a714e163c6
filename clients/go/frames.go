package blockhost

import "blockhost/blockhostv1"

// A frameReader turns the frames of one run into outputs, callbacks and an outcome.
type frameReader struct {
	request  *Request
	info     RunInfo
	pieces   []byte
	count    int // Of whole outputs.
	outputs  []Output
	finished bool
	usage    *Usage
	err      error
}

// read hands whole values to emit. It returns errLeft if emit wants no more.
func (r *frameReader) read(frames []*blockhostv1.Frame, emit func(Output) bool) error {
	for _, frame := range frames {
		piece := frame.GetOutput()
		if piece == nil {
			if err := r.note(frame); err != nil {
				return err
			}
			continue
		}
		r.pieces = append(r.pieces, piece.GetValueJson()...)
		if piece.GetPartial() {
			continue
		}
		output := Output{Name: piece.GetName(), JSON: r.pieces, Redacted: piece.GetRedacted()}
		r.pieces = nil
		r.count++
		if !emit(output) {
			return errLeft
		}
	}
	return nil
}

// note handles any frame but an output. It skips a kind that a newer host has added.
func (r *frameReader) note(frame *blockhostv1.Frame) error {
	switch kind := frame.GetKind().(type) {
	case *blockhostv1.Frame_Started:
		return r.start(kind.Started)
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
	return nil
}

// start notes the run's first started frame. That of a resumed call must name the same run.
func (r *frameReader) start(frame *blockhostv1.StartedFrame) error {
	if r.info.RunID != "" {
		if r.info.RunID != frame.GetRunId() {
			return forgottenError()
		}
		return nil
	}
	r.info.RunID, r.info.Attached = frame.GetRunId(), frame.GetAttached()
	if r.request.OnStart != nil {
		r.request.OnStart(r.info)
	}
	return nil
}

// blockBegan reports whether the frames so far show that the block was called.
func (r *frameReader) blockBegan() bool {
	failure, failed := r.err.(*RunError)
	return r.count > 0 || r.finished && (!failed || failure.BlockStarted)
}

func (r *frameReader) collect(output Output) bool {
	r.outputs = append(r.outputs, output)
	return true
}

func (r *frameReader) result() Result {
	return Result{RunID: r.info.RunID, Attached: r.info.Attached, Outputs: r.outputs, Usage: r.usage}
}
