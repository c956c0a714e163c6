package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"google.golang.org/protobuf/proto"

	pb "blockhost/blockhostv1"
)

// A run returns credit once it has taken this many bytes of frames.
const creditStep = 64 << 10

// sessionServer carries every run on one Session call, through the plain stub.
type sessionServer struct {
	stub   pb.BlockServiceClient
	opened sync.Once
	// lost is cancelled, with the cause, when the session ends.
	lost    context.Context
	pending chan *pb.SessionCommand

	mutex  sync.Mutex
	lastID uint64
	runs   map[uint64]chan *pb.SessionEvent
}

func (s *sessionServer) open() {
	ctx, lose := context.WithCancelCause(context.Background())
	s.lost, s.pending, s.runs = ctx, make(chan *pb.SessionCommand, 4096), map[uint64]chan *pb.SessionEvent{}
	stream, err := s.stub.Session(ctx)
	if err != nil {
		lose(err)
		return
	}
	go s.send(stream)
	go func() { lose(fmt.Errorf("the session ended: %w", s.receive(stream))) }()
}

// send joins all the commands that are ready into one message.
func (s *sessionServer) send(stream pb.BlockService_SessionClient) {
	for first := range s.pending {
		runtime.Gosched() // The other callers that the last response woke add their commands.
		commands := []*pb.SessionCommand{first}
		for range len(s.pending) {
			commands = append(commands, <-s.pending)
		}
		if stream.Send(&pb.SessionRequest{Commands: commands}) != nil {
			return // receive reports the cause.
		}
	}
}

func (s *sessionServer) receive(stream pb.BlockService_SessionClient) error {
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		for _, event := range response.Events {
			s.mutex.Lock()
			events := s.runs[event.Id]
			s.mutex.Unlock()
			if events == nil {
				return fmt.Errorf("wrong answer: no run has the id %d", event.Id)
			}
			events <- event
		}
	}
}

func (s *sessionServer) run(ctx context.Context, request call, emit func(output) error) error {
	s.opened.Do(s.open)
	events := make(chan *pb.SessionEvent, 8)
	s.mutex.Lock()
	s.lastID++
	id := s.lastID
	s.runs[id] = events
	s.mutex.Unlock()
	defer func() {
		s.mutex.Lock()
		delete(s.runs, id)
		s.mutex.Unlock()
	}()

	s.pending <- &pb.SessionCommand{Id: id, Kind: &pb.SessionCommand_Start{Start: request.message()}}
	reader, owed := frameReader{emit: emit}, 0
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.lost.Done():
			return context.Cause(s.lost)
		case event := <-events:
			if event.Refusal != nil {
				return fmt.Errorf("refused: %s", event.Refusal.Message)
			}
			if err := reader.read(event.Frames); err != nil || reader.done {
				return err
			}
			for _, frame := range event.Frames {
				owed += proto.Size(frame)
			}
			if owed >= creditStep {
				s.pending <- &pb.SessionCommand{Id: id, Kind: &pb.SessionCommand_Credit{Credit: uint32(owed)}}
				owed = 0
			}
		}
	}
}
