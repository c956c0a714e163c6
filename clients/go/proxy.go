package blockhost

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/resolver"
)

// proxyOptions returns the dial options for a setting of [WithProxy].
func proxyOptions(address, setting string) ([]grpc.DialOption, error) {
	switch setting {
	case "environment", "":
		return nil, nil
	case "none":
		return []grpc.DialOption{grpc.WithNoProxy()}, nil
	}
	proxy, err := url.Parse(setting)
	if err != nil || proxy.Scheme != "http" || proxy.Hostname() == "" || strings.Trim(proxy.RequestURI(), "/") != "" {
		// The setting is not quoted, because a URL may hold a password.
		return nil, errors.New(`blockhost: the proxy must be "none", "environment" or a URL such as http://proxy:3128`)
	}
	if strings.HasPrefix(address, "unix:") || strings.HasPrefix(address, "unix-abstract:") {
		return nil, nil
	}
	// gRPC for Go takes a proxy only from the environment.
	dial := func(ctx context.Context, target string) (net.Conn, error) { return tunnel(ctx, proxy, target) }
	return []grpc.DialOption{grpc.WithContextDialer(dial), grpc.WithResolvers(unresolved{})}, nil
}

// tunnel returns a connection to target through an HTTP proxy.
func tunnel(ctx context.Context, proxy *url.URL, target string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "80")))
	if err != nil {
		return nil, fmt.Errorf("reach the proxy: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	reader := bufio.NewReader(conn)
	err = askForTunnel(conn, reader, proxy.User, target)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("connect through the proxy %s: %w", proxy.Host, err)
	}
	return bufferedConn{conn, reader}, nil
}

func askForTunnel(conn net.Conn, reader *bufio.Reader, user *url.Userinfo, target string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Host: target}, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// The response's body is the tunnel, so it is neither read nor closed here.
	response, err := http.ReadResponse(reader, request)
	if err == nil && response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return err
}

// A bufferedConn keeps the host's first bytes, which may have arrived with the proxy's response.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// unresolved replaces gRPC's DNS resolver, so that the proxy is given the name. A machine behind a
// proxy often cannot look up outside names.
type unresolved struct{}

func (unresolved) Scheme() string                        { return "dns" }
func (unresolved) ResolveNow(resolver.ResolveNowOptions) {}
func (unresolved) Close()                                {}

func (u unresolved) Build(target resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	name := url.URL{Host: target.Endpoint()}
	// These are the defaults of gRPC's own resolver.
	address := net.JoinHostPort(cmp.Or(name.Hostname(), "localhost"), cmp.Or(name.Port(), "443"))
	return u, conn.UpdateState(resolver.State{Addresses: []resolver.Address{{Addr: address}}})
}
