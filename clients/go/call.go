package blockhost

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
)

const (
	defaultRetries = 5
	firstPause     = 100 * time.Millisecond
	longestPause   = 2 * time.Second
)

// errLeft says that the caller left its loop, and wants to hear nothing more.
var errLeft = errors.New("left the loop")

// retry repeats an attempt while the host refuses it as unavailable. Only a refusal guarantees
// that nothing ran, and no other refusal is temporary.
func (c *Client) retry(ctx context.Context, attempt func() error) error {
	pause := firstPause
	for left := c.retries; ; left-- {
		err := attempt()
		failure, ok := err.(*CallError)
		if !ok || !failure.Refused || failure.Code != codes.Unavailable || left <= 0 {
			return err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return contextError(ctx, failure)
		}
		pause = min(2*pause, longestPause)
	}
}

func unary[Req, Res any](
	ctx context.Context, c *Client, request *Req,
	rpc func(context.Context, *Req, ...grpc.CallOption) (*Res, error),
) (response *Res, err error) {
	err = c.retry(ctx, func() (err error) {
		var trailer metadata.MD
		if response, err = rpc(c.authorized(ctx), request, grpc.Trailer(&trailer)); err != nil {
			return callError(err, trailer)
		}
		return nil
	})
	return response, err
}

// stream hands each response to read. It cancels the call if read returns false.
func stream[Req, Res any](
	ctx context.Context, c *Client, request *Req,
	rpc func(context.Context, *Req, ...grpc.CallOption) (grpc.ServerStreamingClient[Res], error),
	read func(*Res) bool,
) error {
	ctx, cancel := context.WithCancel(c.authorized(ctx))
	defer cancel()
	return c.retry(ctx, func() error {
		responses, err := rpc(ctx, request)
		if err != nil {
			return callError(err, nil)
		}
		for {
			response, err := responses.Recv()
			switch {
			case err == io.EOF:
				return nil
			case err != nil:
				return callError(err, responses.Trailer())
			case !read(response):
				return errLeft
			}
		}
	})
}
