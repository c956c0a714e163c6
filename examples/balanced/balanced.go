// Package balanced spreads runs over several hosts with gRPC's own round-robin.
package balanced

import (
	"errors"
	"os"
	"strings"

	"google.golang.org/grpc"
	_ "google.golang.org/grpc/health" // Without it, healthCheckConfig is silently ignored.
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"blockhost"
)

// The health check steers calls away from a host that drains. The few that reach it before
// that are refused, and the client repeats them. A retryPolicy does not belong here: it would
// also repeat a call that a dying host may have run.
const serviceConfig = `{
	"loadBalancingConfig": [{"round_robin": {}}],
	"healthCheckConfig": {"serviceName": "blockhost.v1.BlockService"}
}`

// Connect returns a client for a comma-separated list of host:port, or for one gRPC target
// such as a headless Service's "dns:///blockhost:50051". tokenFile may be empty.
func Connect(hosts, tokenFile string, options ...blockhost.Option) (*blockhost.Client, error) {
	dial := []grpc.DialOption{grpc.WithDefaultServiceConfig(serviceConfig)}
	addresses := strings.Fields(strings.ReplaceAll(hosts, ",", " "))
	if len(addresses) == 0 {
		return nil, errors.New("no hosts were given")
	}
	target := addresses[0]
	if len(addresses) > 1 {
		list := fixedList(addresses)
		dial = append(dial, grpc.WithResolvers(list))
		target = list.Scheme() + ":///blockhost"
	}
	defaults := []blockhost.Option{blockhost.WithDialOptions(dial...)}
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
