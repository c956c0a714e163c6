package blockhost

import (
	"crypto/tls"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// An Option configures [Connect] or [NewClient].
type Option func(*Client)

// WithToken sends a bearer token with each call. Surrounding space is dropped, so the
// contents of a token file will do.
func WithToken(token string) Option {
	return func(c *Client) {
		c.authorization = ""
		if token := strings.TrimSpace(strings.TrimPrefix(token, "\ufeff")); token != "" {
			c.authorization = "Bearer " + token
		}
	}
}

// WithTLS makes [Connect] use TLS. A nil config trusts the system's authorities. See [LoadTLS].
func WithTLS(config *tls.Config) Option {
	return WithDialOptions(grpc.WithTransportCredentials(credentials.NewTLS(config)))
}

// WithRetries sets how often the client repeats a call that the host refused because it was
// full or draining. The default is 5. Without a key, the client never repeats any other call.
func WithRetries(retries int) Option {
	return func(c *Client) { c.retries = retries }
}

// WithResumeFor sets how long the client tries to resume a run or a batch that has an idempotency
// key, after it has lost the call. The default is a minute, and zero means never.
func WithResumeFor(limit time.Duration) Option {
	return func(c *Client) { c.resumeFor = limit }
}

// WithMultiplex makes [Client.Run] and [Client.Stream] share one Session call, which costs the host
// far less than a call for each run. They behave the same, but interceptors see only the session.
//
// A run still gets a call of its own if its request is over 1 MiB, if its context has outgoing
// metadata other than W3C trace context, or if the host is too old to have sessions.
func WithMultiplex() Option {
	return func(c *Client) { c.multiplex = true }
}

// WithBalance spreads calls in turn over the addresses of a name such as "dns:///blockhost:50051",
// and leaves out a host that drains. With [WithMultiplex], it moves on after 16 runs or 100 ms.
func WithBalance() Option {
	return func(c *Client) { c.balance = true }
}

// WithKeepalive sets the silence after which the client pings a connection that has a call. The
// default is a minute, and gRPC waits for at least 10 s. If no answer comes within the given time
// again, or 20 s at most, the connection's calls fail with the code Unavailable.
func WithKeepalive(silence time.Duration) Option {
	return func(c *Client) { c.keepalive = silence }
}

// WithProxy chooses how to reach the host. A proxy can read a call and its token unless the
// connection uses TLS. A unix socket never uses one. The setting is one of these:
//
//   - "environment", the default, uses HTTPS_PROXY, except for loopback and the names in NO_PROXY.
//   - "none" connects directly.
//   - A URL such as "http://proxy:3128" names an HTTP proxy. It may have a user and a password.
func WithProxy(setting string) Option {
	return func(c *Client) { c.proxy = setting }
}

// WithDialOptions passes options to [grpc.NewClient]. They win over those of [Connect].
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(c *Client) { c.dialOptions = append(c.dialOptions, options...) }
}
