// Package balanced connects to a pool of hosts, which may be a fixed list that has no name in DNS.
package balanced

import (
	"errors"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"blockhost"
)

// Connect returns a client for a comma-separated list of host:port, or for one gRPC target
// such as a headless Service's "dns:///blockhost:50051". tokenFile may be empty.
func Connect(hosts, tokenFile string, options ...blockhost.Option) (*blockhost.Client, error) {
	addresses := strings.Fields(strings.ReplaceAll(hosts, ",", " "))
	if len(addresses) == 0 {
		return nil, errors.New("no hosts were given")
	}
	target, defaults := addresses[0], []blockhost.Option{blockhost.WithBalance()}
	if len(addresses) > 1 {
		list := fixedList(addresses)
		defaults = append(defaults, blockhost.WithDialOptions(grpc.WithResolvers(list)))
		target = list.Scheme() + ":///blockhost"
	}
	if tokenFile != "" {
		token, err := os.ReadFile(tokenFile)
		if err != nil {
			return nil, err
		}
		defaults = append(defaults, blockhost.WithToken(string(token)))
	}
	return blockhost.Connect(target, append(defaults, options...)...)
}

func fixedList(addresses []string) *manual.Resolver {
	var state resolver.State
	for _, address := range addresses {
		// ServerName lets TLS check each certificate against its own host.
		state.Addresses = append(state.Addresses, resolver.Address{Addr: address, ServerName: address})
	}
	list := manual.NewBuilderWithScheme("list")
	list.InitialState(state)
	return list
}
