package blockhost

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

const (
	defaultRetries = 5
	firstPause     = 100 * time.Millisecond
	longestPause   = 2 * time.Second
)

// errLeft says that the caller left its loop, and wants to hear nothing more.
var errLeft = errors.New("left the loop")

// pauses gives the waits between attempts. The zero value starts with the shortest.
type pauses struct{ limit time.Duration }

func (p *pauses) next() time.Duration {
	p.limit = min(max(2*p.limit, firstPause), longestPause)
	return p.limit/2 + rand.N(p.limit/2)
}

// retry repeats an attempt while the host refuses it as unavailable. Only a refusal guarantees
// that nothing ran, and no other refusal is temporary.
func (c *Client) retry(ctx context.Context, attempt func() error) error {
	var pause pauses
	for left := c.retries; ; left-- {
		err := attempt()
		failure, ok := err.(*CallError)
		if !ok || !failure.Refused || failure.Code != codes.Unavailable || left <= 0 {
			return err
		}
		select {
		case <-time.After(pause.next()):
		case <-ctx.Done():
			ended := contextError(ctx)
			return &CallError{Code: ended.Code, Message: ended.Message + " after a refusal: " + failure.Message, Refused: true}
		}
	}
}

type unaryRPC[Req, Res any] = func(context.Context, *Req, ...grpc.CallOption) (*Res, error)

// unary makes a call that has one response, and repeats it after a refusal.
func unary[Req, Res any](ctx context.Context, c *Client, request *Req, rpc unaryRPC[Req, Res]) (response *Res, err error) {
	err = c.retry(ctx, func() (err error) {
		response, err = unaryOnce(c.authorized(ctx), request, rpc)
		return err
	})
	return response, err
}

func unaryOnce[Req, Res any](ctx context.Context, request *Req, rpc unaryRPC[Req, Res]) (*Res, error) {
	var trailer metadata.MD
	var host peer.Peer
	// A connection from NewClient may ignore call options, and a missing peer then shows nothing.
	var heeded atomic.Bool
	response, err := rpc(ctx, request, grpc.Trailer(&trailer), grpc.Peer(&host), grpc.OnFinish(func(error) { heeded.Store(true) }))
	switch {
	case err == nil:
		return response, nil
	case heeded.Load() && host.Addr == nil:
		return nil, openError(err)
	}
	return nil, callError(err, trailer)
}

// streamOnce makes one call and hands each response to read. An error from read cancels the call.
func streamOnce[Req, Res any](
	ctx context.Context, request *Req,
	rpc func(context.Context, *Req, ...grpc.CallOption) (grpc.ServerStreamingClient[Res], error),
	read func(*Res) error,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	responses, err := rpc(ctx, request)
	if err != nil {
		return openError(err)
	}
	for {
		response, err := responses.Recv()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return callError(err, responses.Trailer())
		}
		if err := read(response); err != nil {
			return err
		}
	}
}
