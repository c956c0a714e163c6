package blockhost

import (
	"context"

	"google.golang.org/protobuf/proto"

	"blockhost/blockhostv1"
)

const creditBytes = 64 << 10

// A sessionRun is one id of a session. Its credit bounds the frames that wait in it.
type sessionRun struct {
	session    *session
	id         uint64
	changed    signal // Wakes its reader.
	events     [][]*blockhostv1.Frame
	uncredited int
	sent       bool
	answered   bool
	closed     bool
	err        error // What follows the events of a closed run.
}

// readAll hands each event's frames to read, and returns what a call would have ended with.
func (r *sessionRun) readAll(ctx context.Context, read func([]*blockhostv1.Frame) error) error {
	// The block must stop when the context ends, even while read is busy.
	defer context.AfterFunc(ctx, func() { r.abandon(contextError(ctx)) })()
	defer r.abandon(errLeft)
	for {
		if ctx.Err() != nil {
			r.abandon(contextError(ctx))
		}
		frames, ended, err := r.take()
		switch {
		case ended:
			return err
		case frames == nil:
			<-r.changed
		default:
			if err := read(frames); err != nil {
				return err
			}
		}
	}
}

// take returns the next event's frames if there are any, and gives credit for them.
func (r *sessionRun) take() (frames []*blockhostv1.Frame, ended bool, err error) {
	r.session.pool.mu.Lock()
	defer r.session.pool.mu.Unlock()
	if len(r.events) == 0 {
		return nil, r.closed, r.err
	}
	frames, r.events[0], r.events = r.events[0], nil, r.events[1:]
	if r.closed {
		return frames, false, nil
	}
	for _, frame := range frames {
		r.uncredited += proto.Size(frame)
	}
	if r.uncredited >= creditBytes {
		credit := &blockhostv1.SessionCommand_Credit{Credit: uint32(r.uncredited)}
		r.session.queue(&blockhostv1.SessionCommand{Id: r.id, Kind: credit})
		r.uncredited = 0
	}
	return frames, false, nil
}

// abandon cancels a run that is still open, and drops the frames that were not read.
func (r *sessionRun) abandon(err error) {
	r.session.pool.mu.Lock()
	defer r.session.pool.mu.Unlock()
	if r.closed {
		return
	}
	if r.sent {
		r.session.queue(&blockhostv1.SessionCommand{Id: r.id, Kind: &blockhostv1.SessionCommand_Cancel{Cancel: true}})
	}
	r.events = nil
	r.close(err)
}

// add keeps an event's frames for the reader. The caller holds the lock.
func (r *sessionRun) add(frames []*blockhostv1.Frame) {
	r.answered = true
	r.events = append(r.events, frames)
	if last := frames[len(frames)-1]; last.GetDone() != nil || last.GetError() != nil {
		r.close(nil)
	}
	r.changed.raise()
}

// close ends the run after the events that have arrived. The caller holds the lock.
func (r *sessionRun) close(err error) {
	r.closed, r.err = true, err
	r.session.forget(r)
	r.changed.raise()
}
