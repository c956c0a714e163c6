package blockhost

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"blockhost/blockhostv1"
)

// A sessionServer answers each run with its input as its one output. The block "Hang" then never
// ends. A run's id is "call" or "session", after the way that it came.
type sessionServer struct {
	blockhostv1.UnimplementedBlockServiceServer
	closeAfter int // If set, each session says closing after this many starts.
	sessions   atomic.Int64
	hanging    atomic.Int64
}

func echo(request *blockhostv1.RunRequest, id string) []*blockhostv1.Frame {
	frames := []*blockhostv1.Frame{
		{Kind: &blockhostv1.Frame_Started{Started: &blockhostv1.StartedFrame{RunId: id}}},
		{Kind: &blockhostv1.Frame_Output{Output: &blockhostv1.OutputFrame{Name: "value", ValueJson: request.GetInputJson()}}},
	}
	if request.GetBlock() == "Hang" {
		return frames
	}
	return append(frames, &blockhostv1.Frame{Kind: &blockhostv1.Frame_Done{Done: &blockhostv1.DoneFrame{}}})
}

func (s *sessionServer) Run(request *blockhostv1.RunRequest, stream blockhostv1.BlockService_RunServer) error {
	return stream.Send(&blockhostv1.RunResponse{Frames: echo(request, "call")})
}

func (s *sessionServer) Session(stream blockhostv1.BlockService_SessionServer) error {
	s.sessions.Add(1)
	defer s.sessions.Add(-1)
	for starts := 0; ; {
		request, err := stream.Recv()
		if err != nil {
			return nil
		}
		var response blockhostv1.SessionResponse
		for _, command := range request.GetCommands() {
			if command.GetCancel() {
				s.hanging.Add(-1)
			}
			if start := command.GetStart(); start != nil {
				if starts++; start.GetBlock() == "Hang" {
					s.hanging.Add(1)
				}
				frames := echo(start, "session"+command.GetTraceparent())
				response.Events = append(response.Events, &blockhostv1.SessionEvent{Id: command.GetId(), Frames: frames})
			}
		}
		response.Closing = s.closeAfter > 0 && starts >= s.closeAfter
		if err := stream.Send(&response); err != nil {
			return err
		}
	}
}

func multiplexed(t *testing.T, server *sessionServer, options ...Option) *Client {
	client := NewClient(listen(t, server), append(options, WithMultiplex())...)
	t.Cleanup(func() { client.Close() })
	return client
}

func waitFor(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func sessionGoroutines() int {
	stacks := make([]byte, 8<<20)
	stacks = stacks[:runtime.Stack(stacks, true)]
	return strings.Count(string(stacks), "blockhost.(*session).read(") + strings.Count(string(stacks), "blockhost.(*session).write(")
}

func TestManyGoroutinesShareSessionsThatComeAndGo(t *testing.T) {
	for name, options := range map[string][]Option{"one host": nil, "balanced": {WithBalance()}} {
		t.Run(name, func(t *testing.T) {
			server := &sessionServer{closeAfter: 50}
			client := multiplexed(t, server, options...)
			var group sync.WaitGroup
			for caller := range 32 {
				random := rand.New(rand.NewPCG(1, uint64(caller)))
				group.Go(func() {
					for n := range 50 {
						runSomehow(t, client, fmt.Sprintf("[%d,%d]", caller, n), random.IntN(4))
					}
				})
			}
			group.Wait()
			waitFor(t, "each abandoned run to be cancelled, and the old sessions to end", func() bool {
				return server.hanging.Load() == 0 && server.sessions.Load() <= 1 && sessionGoroutines() <= 2
			})
			client.Close()
			if left := sessionGoroutines(); left != 0 {
				t.Errorf("%d goroutines outlived Close", left)
			}
		})
	}
}

// runSomehow leaves a run's loop, cancels it at any moment, or lets it end.
func runSomehow(t *testing.T, client *Client, input string, how int) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	switch how {
	case 0:
		for output, err := range client.Stream(ctx, Request{Block: "Hang", Input: input}) {
			if err != nil || string(output.JSON) != input {
				t.Errorf("%s gave %s (%v)", input, output.JSON, err)
			}
			break
		}
	case 1:
		go cancel()
		if _, err := client.Run(ctx, Request{Block: "Hang", Input: input}); !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled run gave %v", err)
		}
	default:
		result, err := client.Run(ctx, Request{Input: input})
		if err != nil || result.RunID != "session" || string(result.Outputs[0].JSON) != input {
			t.Errorf("%s gave %v (%v)", input, result, err)
		}
	}
}

func TestQueuedCommandsShareAMessageUpToItsLimit(t *testing.T) {
	s := newSession(&sessions{client: configured(nil)})
	var runs []*sessionRun
	for range 6 {
		start, _ := encodeStart(t.Context(), &blockhostv1.RunRequest{InputJson: strings.Repeat(" ", 400<<10)})
		runs = append(runs, s.start(start))
	}
	runs[1].abandon(errLeft)
	var messages [][]uint64
	for len(s.queued) > 0 {
		var ids []uint64
		for _, command := range s.takeCommands() {
			ids = append(ids, command.GetId())
		}
		messages = append(messages, ids)
	}
	if got := fmt.Sprint(messages); got != "[[1 3 4] [5 6]]" {
		t.Errorf("the messages have the ids %s", got)
	}
}

func TestACancelReachesTheHostWhileTheLoopIsBusy(t *testing.T) {
	server := &sessionServer{}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range multiplexed(t, server).Stream(ctx, Request{Block: "Hang", Input: "1"}) {
		cancel()
		waitFor(t, "the cancel", func() bool { return server.hanging.Load() == 0 })
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("the run ended with %v", last)
	}
}

func TestCloseEndsARunAndDoesNotResumeIt(t *testing.T) {
	client := multiplexed(t, &sessionServer{})
	var last error
	for _, last = range client.Stream(t.Context(), Request{Block: "Hang", Input: "1", IdempotencyKey: "k"}) {
		client.Close()
	}
	if status.Code(last) != codes.Canceled {
		t.Errorf("the run ended with %v", last)
	}
}

func TestTextThatIsNotUTF8FailsOnlyItsOwnRun(t *testing.T) {
	client := multiplexed(t, &sessionServer{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, err := range client.Stream(ctx, Request{Block: "Hang", Input: "1"}) {
		if err != nil {
			if !errors.Is(err, context.Canceled) {
				t.Errorf("the run beside it ended with %v", err)
			}
			continue
		}
		if _, err := client.Run(ctx, Request{Block: "\xff"}); err == nil || !strings.Contains(err.Error(), "UTF-8") {
			t.Errorf("the bad run gave %v", err)
		}
		cancel()
	}
}

func TestMetadataThatOnlyACallCanCarryGetsACall(t *testing.T) {
	client := multiplexed(t, &sessionServer{})
	for _, c := range []struct{ name, traceparent, want string }{
		{"traceparent", "", "session:context"},
		{"traceparent", ":request", "session:request"},
		{"baggage", "", "session"},
		{"authorization", "", "call"},
	} {
		ctx := metadata.AppendToOutgoingContext(t.Context(), c.name, ":context")
		if result, err := client.Run(ctx, Request{Traceparent: c.traceparent}); result.RunID != c.want {
			t.Errorf("%v gave %q (%v)", c, result.RunID, err)
		}
	}
}
