// Load calls one server as fast as it answers, checks every answer, and prints a line of JSON.
// The first wrong answer ends it with status 1.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	kind        = flag.String("server", "blockhost", "what answers: blockhost, session (blockhost over one Session), http (its HTTP port), floor, fastapi or mcp")
	address     = flag.String("address", "127.0.0.1:50051", "host:port, or unix:PATH for blockhost")
	workName    = flag.String("work", "tiny", "tiny, credential, keyed, count, stamp, paced, batch, echo, file, spin, starter, generated, or whole (fastapi)")
	size        = flag.Int("size", 1, "values (count, stamp, paced), runs (batch), bytes (echo, file) or squares (spin)")
	concurrency = flag.Int("concurrency", 1, "calls at once")
	seconds     = flag.Float64("seconds", 1, "how long to start calls for; each caller makes at least one")
	warmUp      = flag.Float64("warm-up", 0.25, "seconds of calls that are checked but not counted")
	gate        = flag.Bool("gate", false, "after the warm-up, print a line and wait for one")
)

// How long a server may take to listen, and to finish its calls. The limit only guards against
// a hang.
const patience = time.Minute

type report struct {
	Calls      int     `json:"calls"`
	Units      int     `json:"units"`
	Seconds    float64 `json:"seconds"`
	CPUSeconds float64 `json:"cpu_seconds"` // The CPU time of this load generator.
	MedianUS   float64 `json:"median_us"`
	P99US      float64 `json:"p99_us"`
}

func main() {
	flag.Parse()
	// Idle Go threads spin, and the collector runs beside them: both take cores from the server.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	if err := run(); err != nil {
		fmt.Fprintf(os.Stderr, "%s on %s: %v\n", *workName, *kind, err)
		os.Exit(1)
	}
}

func run() error {
	if *size < 1 || *concurrency < 1 {
		return errors.New("-size and -concurrency must be at least 1")
	}
	target, err := connect(*kind, *address, *concurrency)
	if err != nil {
		return err
	}
	job, err := newWork(*workName, *size, target)
	if err != nil {
		return err
	}
	if *warmUp > 0 {
		warm := job
		if job.warm != nil {
			warm = *job.warm
		}
		if _, err := measure(warm, *warmUp); err != nil {
			return err
		}
	}
	if *gate {
		fmt.Println("warm")
		if !bufio.NewScanner(os.Stdin).Scan() {
			return errors.New("standard input closed at the gate")
		}
		if *warmUp == 0 {
			awaitListener(*address)
		}
	}
	result, err := measure(job, *seconds)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

// awaitListener polls, since a gRPC client's back-off would be counted as the server's start.
func awaitListener(address string) {
	for began := time.Now(); time.Since(began) < patience; time.Sleep(2 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			if err == nil {
				conn.Close()
			}
			return
		}
	}
}

func measure(job work, seconds float64) (report, error) {
	span := time.Duration(seconds * float64(time.Second))
	// A deadline would travel with each gRPC call and cost those servers a timer.
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	defer time.AfterFunc(span+patience, func() { cancel(errors.New("the server hangs")) }).Stop()

	var calls atomic.Int64
	var callers sync.WaitGroup
	times := make([][]time.Duration, *concurrency)
	began, cpuBefore := time.Now(), ownCPU()
	for caller := range times {
		callers.Go(func() {
			for more := true; more && ctx.Err() == nil; more = time.Since(began) < span {
				took, err := job.call(ctx, int(calls.Add(1)))
				if err != nil {
					cancel(err)
				}
				times[caller] = append(times[caller], took...)
			}
		})
	}
	callers.Wait()
	if err := context.Cause(ctx); err != nil {
		return report{}, err
	}
	elapsed, cpu := time.Since(began), ownCPU()-cpuBefore
	all := slices.Concat(times...)
	slices.Sort(all)
	return report{
		Calls:      int(calls.Load()),
		Units:      int(calls.Load()) * job.units,
		Seconds:    elapsed.Seconds(),
		CPUSeconds: cpu.Seconds(),
		MedianUS:   float64(all[len(all)/2]) / 1e3,
		P99US:      float64(all[len(all)*99/100]) / 1e3,
	}, nil
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
