package blockhost

// This file has one Session call. The proto describes the protocol, at "rpc Session".

import (
	"context"
	"io"
	"runtime"
	"time"

	"google.golang.org/grpc/codes"

	"blockhost/blockhostv1"
)

// A session stays with one replica, so a client that balances gives each only a few runs.
const (
	balancedRuns = 16
	balancedFor  = 100 * time.Millisecond
)

// A session has one goroutine that reads and one that writes. The methods serve, read and write
// take pool.mu when they need it. All others are called with it held.
type session struct {
	pool     *sessions
	openedAt time.Time
	changed  signal // Wakes the writer.
	runs     map[uint64]*sessionRun
	queued   []*blockhostv1.SessionCommand
	lastID   uint64
	answered bool
	retired  bool
}

// A signal wakes one goroutine. Raising it never blocks.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func newSession(pool *sessions) *session {
	return &session{pool: pool, openedAt: time.Now(), changed: newSignal(), runs: map[uint64]*sessionRun{}}
}

// serve makes the call, and ends each run that is open when the call has ended.
func (s *session) serve() {
	client := s.pool.client
	ctx, cancel := context.WithCancel(client.authorized(client.life))
	defer cancel()
	var failure *CallError
	if call, err := client.stub.Session(ctx); err != nil {
		failure = openError(err)
	} else {
		s.pool.goroutines.Go(func() { s.write(ctx, call) })
		failure = s.read(call)
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.end(failure)
}

// read never waits for a run's reader. It returns nil for the status OK.
func (s *session) read(call blockhostv1.BlockService_SessionClient) *CallError {
	for {
		response, err := call.Recv()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return callError(err, call.Trailer())
		}
		s.pool.mu.Lock()
		s.receive(response)
		s.pool.mu.Unlock()
	}
}

// write sends the queued commands. It reports no failure, because the call's status does.
func (s *session) write(ctx context.Context, call blockhostv1.BlockService_SessionClient) {
	for {
		select {
		case <-s.changed:
		case <-ctx.Done():
			return
		}
		// Let the other goroutines that are ready add their commands, or the first would leave alone.
		runtime.Gosched()
		s.pool.mu.Lock()
		commands := s.takeCommands()
		isLast := s.retired && len(s.runs) == 0 && len(s.queued) == 0
		s.pool.mu.Unlock()
		if len(commands) > 0 && call.Send(&blockhostv1.SessionRequest{Commands: commands}) != nil {
			return
		}
		if isLast {
			_ = call.CloseSend()
			return
		}
	}
}

func (s *session) takesRuns() bool {
	if s.retired {
		return false
	}
	return !s.pool.client.balance || s.lastID < balancedRuns && time.Since(s.openedAt) <= balancedFor
}

// retire lets the call end after the runs that it has.
func (s *session) retire() {
	s.retired = true
	s.changed.raise()
}

// start queues a command from [encodeStart] under the next id.
func (s *session) start(encoded []byte) *sessionRun {
	s.lastID++
	run := &sessionRun{session: s, id: s.lastID, changed: newSignal()}
	s.runs[run.id] = run
	command := &blockhostv1.SessionCommand{Id: run.id}
	command.ProtoReflect().SetUnknown(encoded) // These bytes are sent as they are, after the id.
	s.queue(command)
	return run
}

func (s *session) queue(command *blockhostv1.SessionCommand) {
	s.queued = append(s.queued, command)
	s.changed.raise()
}

func (s *session) forget(run *sessionRun) {
	delete(s.runs, run.id)
	if s.retired && len(s.runs) == 0 {
		s.changed.raise()
	}
}

// takeCommands returns the queued commands that fit in one message.
func (s *session) takeCommands() (commands []*blockhostv1.SessionCommand) {
	for size := 0; len(s.queued) > 0 && size < sessionMessageBytes; {
		command := s.queued[0]
		s.queued[0], s.queued = nil, s.queued[1:]
		if start := command.ProtoReflect().GetUnknown(); len(start) > 0 {
			run := s.runs[command.GetId()]
			if run == nil { // It was cancelled while it waited here.
				continue
			}
			run.sent = true
			size += len(start)
		}
		commands = append(commands, command)
	}
	if len(s.queued) > 0 {
		s.changed.raise()
	}
	return commands
}

func (s *session) receive(response *blockhostv1.SessionResponse) {
	s.answered = true
	if response.GetClosing() && !s.retired {
		s.retire()
	}
	for _, event := range response.GetEvents() {
		run, refusal := s.runs[event.GetId()], event.GetRefusal()
		if run == nil {
			continue
		}
		if frames := event.GetFrames(); len(frames) > 0 {
			run.add(frames)
		} else if refusal != nil {
			code := refusalCode(refusal.GetStatus())
			if code == codes.Unavailable && s.pool.client.balance {
				s.retire() // The next attempt should reach another replica.
			}
			run.close(&CallError{Code: code, Message: refusal.GetMessage(), Refused: true})
		}
	}
}

func refusalCode(status int32) codes.Code {
	if status <= int32(codes.OK) || status > int32(codes.Unauthenticated) {
		return codes.Unknown
	}
	return codes.Code(status)
}

// end closes each open run. A nil failure stands for the status OK.
func (s *session) end(failure *CallError) {
	unsupported := failure != nil && failure.Code == codes.Unimplemented && !s.answered
	if unsupported {
		s.pool.unsupportedUntil = time.Now().Add(sessionlessFor)
	}
	closed := s.pool.client.life.Err() != nil
	for _, run := range s.runs {
		switch {
		case closed:
			run.close(closedError())
		// A session that was never answered does not qualify, or a broken host would be called for ever.
		case unsupported || s.answered && !run.sent:
			run.close(errNotCarried)
		case failure != nil:
			run.close(new(*failure)) // Each caller gets an error of its own.
		case !run.answered:
			run.close(&CallError{Code: codes.Unavailable, Message: "the host ended the session", Refused: true})
		default:
			run.close(nil)
		}
	}
	s.queued = nil
	s.retire()
}
