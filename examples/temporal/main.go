// A Temporal worker whose workflows run blocks. See README.md.
package main

import (
	"flag"
	"log"
	"log/slog"
	"time"

	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"examples/temporal/blockstep"
)

func main() {
	server := flag.String("temporal", client.DefaultHostPort, "the address of the Temporal server")
	queue := flag.String("task-queue", "blocks", "the task queue to serve")
	hosts := flag.String("hosts", "127.0.0.1:50051", "comma-separated addresses, or one gRPC target")
	tokenFile := flag.String("token-file", "", "a file that holds the hosts' token")
	flag.Parse()
	if err := work(*server, *queue, *hosts, *tokenFile); err != nil {
		log.Fatal(err)
	}
}

func work(server, queue, hosts, tokenFile string) error {
	blocks, err := blockstep.NewActivity(hosts, tokenFile)
	if err != nil {
		return err
	}
	defer blocks.Close()
	temporal, err := client.Dial(client.Options{HostPort: server, Logger: sdklog.NewStructuredLogger(slog.Default())})
	if err != nil {
		return err
	}
	defer temporal.Close()

	w := worker.New(temporal, queue, worker.Options{
		// By default heartbeats are held back for 80% of their timeout, and a cancellation with them.
		MaxHeartbeatThrottleInterval: time.Second,
		// By default a worker that is stopped leaves its attempts at once, and each costs a retry.
		WorkerStopTimeout: 20 * time.Second,
	})
	blocks.Register(w)
	w.RegisterWorkflow(SignRows)
	w.RegisterWorkflowWithOptions(blockstep.Run, workflow.RegisterOptions{Name: "RunStep"})
	return w.Run(worker.InterruptCh())
}
