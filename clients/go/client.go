// Package blockhost lists and runs the blocks of a blockhost server.
//
//	client, err := blockhost.Connect("127.0.0.1:50051")
//	...
//	for output, err := range client.Stream(ctx, blockhost.Request{Block: name, Input: input}) {
//		...
//	}
//
// Cancelling the context, or leaving the loop, cancels the run, unless it has a
// [Request.IdempotencyKey]. The stubs are in package blockhostv1.
package blockhost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/health" // Without it, healthCheckConfig is silently ignored.
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"blockhost/blockhostv1"
)

const (
	defaultKeepalive = time.Minute
	longestPing      = 20 * time.Second
)

// The health check steers calls away from a host that drains. The few that reach it before
// that are refused, and the client repeats them. A retryPolicy does not belong here: it would
// also repeat a call that a dying host may have run.
const balancedConfig = `{
	"loadBalancingConfig": [{"round_robin": {}}],
	"healthCheckConfig": {"serviceName": "blockhost.v1.BlockService"}
}`

// These are the proto's own messages, for which a separate Go type would add nothing.
type (
	Block          = blockhostv1.Block
	CredentialInfo = blockhostv1.CredentialInfo
	Limits         = blockhostv1.Limits
	LoadFailure    = blockhostv1.LoadFailure
	RunContext     = blockhostv1.RunContext
	RunStatus      = blockhostv1.RunStatus
	Usage          = blockhostv1.Usage
	Violation      = blockhostv1.Violation
	Webhook        = blockhostv1.Webhook
)

// A Client calls one host, or several behind one connection. Goroutines may share it.
type Client struct {
	stub     blockhostv1.BlockServiceClient
	owned    io.Closer
	sessions *sessions       // Nil without multiplex.
	life     context.Context // Close ends it.
	endLife  context.CancelFunc

	authorization string
	retries       int
	resumeFor     time.Duration
	multiplex     bool
	balance       bool
	keepalive     time.Duration
	proxy         string
	dialOptions   []grpc.DialOption
}

// Connect returns a client for "host:port", "dns:///host:port", "unix:PATH" or any other gRPC
// target. It connects on the first call.
func Connect(address string, options ...Option) (*Client, error) {
	if strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://") {
		return nil, fmt.Errorf("blockhost: %s is a URL; an address is host:port or unix:PATH", address)
	}
	c := configured(options)
	dialOptions, err := c.ownDialOptions(address)
	if err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient(address, append(dialOptions, c.dialOptions...)...)
	if err != nil {
		return nil, fmt.Errorf("blockhost: connect to %s: %w", address, err)
	}
	c.stub, c.owned = blockhostv1.NewBlockServiceClient(conn), conn
	return c, nil
}

func (c *Client) ownDialOptions(address string) ([]grpc.DialOption, error) {
	if c.keepalive <= 0 {
		return nil, errors.New("blockhost: the keepalive must be a positive duration")
	}
	options, err := proxyOptions(address, c.proxy)
	if err != nil {
		return nil, err
	}
	if c.balance {
		options = append(options, grpc.WithDefaultServiceConfig(balancedConfig))
	}
	// A sidecar is back within seconds of a restart. gRPC would wait for up to two minutes.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = firstPause, longestPause
	return append(options,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: c.keepalive, Timeout: min(c.keepalive, longestPing)}),
		// A retry policy from DNS could run a block twice, and the first call would wait for its lookup.
		grpc.WithDisableServiceConfig(),
	), nil
}

// NewClient returns a client on a connection that the caller made and will close. [WithTLS],
// [WithKeepalive], [WithProxy] and [WithDialOptions] have no effect on it. [WithBalance] only tells
// it that the connection balances, so that its sessions take turns.
func NewClient(conn grpc.ClientConnInterface, options ...Option) *Client {
	c := configured(options)
	c.stub = blockhostv1.NewBlockServiceClient(conn)
	return c
}

func configured(options []Option) *Client {
	c := &Client{retries: defaultRetries, resumeFor: defaultResumeFor, keepalive: defaultKeepalive}
	for _, option := range options {
		option(c)
	}
	c.life, c.endLife = context.WithCancel(context.Background())
	if c.multiplex {
		c.sessions = &sessions{client: c}
	}
	return c
}

// Close ends the client's sessions, and closes the connection that [Connect] made. That cancels
// their runs, except those that have an idempotency key.
func (c *Client) Close() error {
	c.endLife()
	if c.sessions != nil {
		c.sessions.wait()
	}
	if c.owned == nil {
		return nil
	}
	return c.owned.Close()
}

func (c *Client) authorized(ctx context.Context) context.Context {
	if c.authorization == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", c.authorization)
}
