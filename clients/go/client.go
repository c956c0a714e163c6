// Package blockhost lists and runs the blocks of a blockhost server.
//
//	client, err := blockhost.Connect("127.0.0.1:50051")
//	...
//	for output, err := range client.Stream(ctx, blockhost.Request{Block: name, Input: input}) {
//		...
//	}
//
// Cancelling the context, or leaving the loop, cancels the run. The stubs are in
// package blockhostv1.
package blockhost

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"blockhost/blockhostv1"
)

// These are the proto's own messages, for which a separate Go type would add nothing.
type (
	Block          = blockhostv1.Block
	CredentialInfo = blockhostv1.CredentialInfo
	Limits         = blockhostv1.Limits
	LoadFailure    = blockhostv1.LoadFailure
	RunContext     = blockhostv1.RunContext
	Usage          = blockhostv1.Usage
	Violation      = blockhostv1.Violation
	Webhook        = blockhostv1.Webhook
)

// A Client calls one host, or several behind one connection. Goroutines may share it.
type Client struct {
	stub          blockhostv1.BlockServiceClient
	owned         io.Closer
	authorization string
	retries       int
	dialOptions   []grpc.DialOption
}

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
// full or draining. The default is 5. The client never repeats any other call.
func WithRetries(retries int) Option {
	return func(c *Client) { c.retries = retries }
}

// WithDialOptions passes options to [grpc.NewClient]. They win over those of [Connect].
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(c *Client) { c.dialOptions = append(c.dialOptions, options...) }
}

// Connect returns a client for "host:port", "unix:PATH" or any other gRPC target.
// It connects on the first call.
func Connect(address string, options ...Option) (*Client, error) {
	if strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://") {
		return nil, fmt.Errorf("blockhost: %s is a URL; an address is host:port or unix:PATH", address)
	}
	// A sidecar is back within seconds of a restart. gRPC would wait for up to two minutes.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = firstPause, longestPause
	defaults := WithDialOptions(
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		// Otherwise the first call would wait for a DNS TXT lookup, even for localhost.
		grpc.WithDisableServiceConfig(),
	)
	c := configured(append([]Option{defaults}, options...))
	conn, err := grpc.NewClient(address, c.dialOptions...)
	if err != nil {
		return nil, fmt.Errorf("blockhost: connect to %s: %w", address, err)
	}
	c.stub, c.owned = blockhostv1.NewBlockServiceClient(conn), conn
	return c, nil
}

// NewClient returns a client on a connection that the caller made and will close.
// [WithTLS] and [WithDialOptions] have no effect on it.
func NewClient(conn grpc.ClientConnInterface, options ...Option) *Client {
	c := configured(options)
	c.stub = blockhostv1.NewBlockServiceClient(conn)
	return c
}

func configured(options []Option) *Client {
	c := &Client{retries: defaultRetries}
	for _, option := range options {
		option(c)
	}
	return c
}

// Close closes the connection that [Connect] made, and cancels its runs.
func (c *Client) Close() error {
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

// LoadTLS reads PEM files for [WithTLS]. With no caFile the system's authorities are
// trusted. certFile and keyFile are for mutual TLS, and may both be empty.
func LoadTLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	config := &tls.Config{}
	if caFile != "" {
		pem, err := readPEM(caFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("blockhost: %s holds no certificate in PEM format", caFile)
		}
	}
	if (certFile == "") != (keyFile == "") {
		return nil, errors.New("blockhost: mutual TLS needs both a certificate and its key")
	}
	if certFile != "" {
		cert, certErr := readPEM(certFile)
		key, keyErr := readPEM(keyFile)
		if err := cmp.Or(certErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("blockhost: load %s and %s: %w", certFile, keyFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readPEM drops the byte order mark that some editors write, which would hide the first line.
func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("blockhost: %w", err)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}
