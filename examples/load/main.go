// Load keeps a pool of hosts busy until it is interrupted, then says how many runs were lost.
// Run it during a rollout.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"blockhost"
	"examples/balanced"
)

func main() {
	hosts := flag.String("hosts", "127.0.0.1:50051", "comma-separated addresses, or one gRPC target")
	tokenFile := flag.String("token-file", "", "a file that holds the hosts' token")
	block := flag.String("block", "TextStatisticsBlock", "the block to run")
	input := flag.String("input", `{"text": "to be or not"}`, "its input")
	callers := flag.Int("callers", 32, "how many runs to keep in flight")
	multiplex := flag.Bool("multiplex", false, "carry the runs on sessions")
	flag.Parse()

	var options []blockhost.Option
	if *multiplex {
		options = append(options, blockhost.WithMultiplex())
	}
	client, err := balanced.Connect(*hosts, *tokenFile, options...)
	if err != nil {
		log.Fatal(err)
	}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal then ends the program without waiting for its runs.
	context.AfterFunc(interrupted, stop)

	var runs, lost atomic.Int64
	var group sync.WaitGroup
	for range *callers {
		group.Go(func() {
			for interrupted.Err() == nil {
				id := strconv.FormatInt(runs.Add(1), 10)
				request := blockhost.Request{Block: *block, Input: *input, Context: &blockhost.RunContext{NodeExecId: id}}
				if _, err := client.Run(context.Background(), request); err != nil {
					lost.Add(1)
					log.Printf("run %s: %v", id, err)
					time.Sleep(100 * time.Millisecond) // With no host up, calls fail as fast as they are made.
				}
			}
		})
	}
	group.Wait()
	fmt.Printf("{\"runs\": %d, \"lost\": %d}\n", runs.Load(), lost.Load())
	if lost.Load() > 0 {
		os.Exit(1)
	}
}
