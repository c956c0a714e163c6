package blockhost

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"blockhost/blockhostv1"
)

const (
	// A larger message would hold up other runs, and one past the host's limit would end them all.
	sessionMessageBytes = 1 << 20
	// A host that has no sessions may be replaced by a newer one.
	sessionlessFor = time.Minute
)

var (
	// errNeedsCall says that no session can carry the run, so it needs a call of its own.
	errNeedsCall = errors.New("the run needs a call of its own")
	// errNotCarried says that a session ended without the start, which can be made again at once.
	errNotCarried = errors.New("the session did not carry the start")
)

// sessions puts each run of a client on its current session, and opens the next when needed.
type sessions struct {
	client     *Client
	goroutines sync.WaitGroup

	mu               sync.Mutex // It also guards each session and each of their runs.
	current          *session
	unsupportedUntil time.Time
}

// run is [streamOnce] for a run on a session, except that it may return errNeedsCall.
func (p *sessions) run(ctx context.Context, request *blockhostv1.RunRequest, read func([]*blockhostv1.Frame) error) error {
	start, ok := encodeStart(ctx, request)
	if !ok {
		return errNeedsCall
	}
	for ctx.Err() == nil {
		run := p.start(start)
		if run == nil {
			return errNeedsCall
		}
		if err := run.readAll(ctx, read); err != errNotCarried {
			return err
		}
	}
	return contextError(ctx)
}

// encodeStart returns a start command without its id, and whether a session can carry it.
//
// It is encoded here and not by the session's writer for two reasons. A text that is not UTF-8 would
// end the whole session, and a caller that has cancelled may change its maps while the command waits.
func encodeStart(ctx context.Context, request *blockhostv1.RunRequest) ([]byte, bool) {
	command := &blockhostv1.SessionCommand{Kind: &blockhostv1.SessionCommand_Start{Start: request}}
	outgoing, _ := metadata.FromOutgoingContext(ctx)
	for name, values := range outgoing {
		switch {
		case name == traceparentKey && len(values) > 0:
			command.Traceparent = values[0]
		case name != "tracestate" && name != "baggage":
			return nil, false // It may be a token or a route, which only a call can have.
		}
	}
	if proto.Size(command) > sessionMessageBytes {
		return nil, false
	}
	encoded, err := proto.Marshal(command)
	return encoded, err == nil
}

// start queues an encoded start. It returns nil if the host has no sessions or the client is closed.
func (p *sessions) start(start []byte) *sessionRun {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.client.life.Err() != nil {
		return nil
	}
	if p.current != nil && !p.current.takesRuns() {
		p.current.retire()
		p.current = nil
	}
	if p.current == nil {
		if time.Now().Before(p.unsupportedUntil) {
			return nil
		}
		p.current = newSession(p)
		p.goroutines.Go(p.current.serve)
	}
	return p.current.start(start)
}

// wait returns when the sessions of a closed client have ended.
func (p *sessions) wait() {
	p.mu.Lock() // A start that came before the close has now added its goroutine.
	p.current = nil
	p.mu.Unlock()
	p.goroutines.Wait()
}
