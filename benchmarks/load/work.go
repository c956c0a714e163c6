package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"blockhost"
)

// A work is one kind of call, with the check of its answer.
type work struct {
	units int // Runs or values in one call.
	// call makes the nth call and returns its latency, or that of each value.
	call func(ctx context.Context, n int) ([]time.Duration, error)
	warm *work // A shorter form for the warm-up, if a call takes long.
}

type output struct {
	name string
	json []byte
}

// How long the stamp block stalls its event loop after its last value.
const hold = 500 * time.Millisecond

// The time between two values of the paced block, which is that of a language model's tokens.
const pace = 20 * time.Millisecond

func newWork(name string, size int, target server) (work, error) {
	fixed := func(block, input string, want ...output) work {
		return timed(1, func(ctx context.Context, _ int) error {
			return expect(ctx, target, call{block: block, input: input}, want)
		})
	}
	switch name {
	case "tiny":
		return tiny(target, call{block: "TinyBlock"}), nil
	case "whole":
		return tiny(target, call{block: "TinyBlock/whole"}), nil
	case "keyed":
		return tiny(target, call{block: "TinyBlock", key: rand.Text()}), nil
	case "credential":
		return tiny(target, call{block: "CredentialBlock", credentials: map[string]string{"credentials": "bench"}}), nil
	case "count":
		want := make([]output, size)
		for i := range want {
			want[i] = output{"item", number(i)}
		}
		job := fixed("CountBlock", fmt.Sprintf(`{"count":%d}`, size), want...)
		job.units = size
		return job, nil
	case "stamp":
		return stamp(target, size), nil
	case "paced":
		job, short := paced(target, size), paced(target, 2)
		job.warm = &short
		return job, nil
	case "batch":
		host, ok := target.(grpcServer)
		if !ok {
			return work{}, errors.New("only blockhost runs batches")
		}
		return batch(host.client, size), nil
	case "echo":
		text := prose(size)
		return fixed("EchoBlock", `{"text":`+text+`}`, output{"text", []byte(text)}), nil
	case "file":
		return fileWork(target, size)
	case "spin":
		total := 0
		for n := range size {
			total += n * n
		}
		return fixed("SpinBlock", fmt.Sprintf(`{"count":%d}`, size), output{"total", number(total)}), nil
	case "generated":
		return fixed("Many0Block", `{"text":""}`, output{"total", number(333_332_833_333_500_000)}), nil
	case "starter":
		return fixed("StepThroughListBlock", `{"items":[7]}`, output{"item", number(7)}, output{"index", number(0)}), nil
	}
	return work{}, fmt.Errorf("there is no work named %q; see -help", name)
}

func timed(units int, do func(ctx context.Context, n int) error) work {
	return work{units: units, call: func(ctx context.Context, n int) ([]time.Duration, error) {
		began := time.Now()
		err := do(ctx, n)
		return []time.Duration{time.Since(began)}, err
	}}
}

// Each call has a number of its own, so that one caller's answer cannot pass for another's.
func tinyCase(n int) (input string, want []output) {
	return `{"text":"hello","number":` + strconv.Itoa(n) + `}`,
		[]output{{"upper", []byte(`"HELLO"`)}, {"next", number(n + 1)}}
}

func tiny(target server, base call) work {
	var keys atomic.Int64 // Unlike n, it does not start again after the warm-up.
	return timed(1, func(ctx context.Context, n int) error {
		if *kind == "floor" { // The bare gRPC server always gives the answer for 0.
			n = 0
		}
		input, want := tinyCase(n)
		request := base
		request.input = input
		if base.key != "" {
			request.key += strconv.FormatInt(keys.Add(1), 10)
		}
		return expect(ctx, target, request, want)
	})
}

func batch(client *blockhost.Client, size int) work {
	inputs, wants := make([]any, size), make([][]output, size)
	for i := range size {
		inputs[i], wants[i] = tinyCase(i)
	}
	return timed(size, func(ctx context.Context, _ int) error {
		seen := make([]bool, size) // The client reports an item that is missing.
		for item, err := range client.Batch(ctx, blockhost.Request{Block: "TinyBlock"}, inputs, 0) {
			if err := errors.Join(err, item.Err); err != nil {
				return err
			}
			if item.Index >= size || seen[item.Index] {
				return fmt.Errorf("wrong answer: item %d is one too many", item.Index)
			}
			seen[item.Index] = true
			answer := checker{want: wants[item.Index]}
			for _, got := range item.Outputs {
				if err := answer.next(output{got.Name, got.JSON}); err != nil {
					return err
				}
			}
			if err := answer.end(); err != nil {
				return err
			}
		}
		return nil
	})
}

// stamp times each value from its yield to its arrival. The block stalls its loop after the last
// one, so a server that saves CPU by keeping values in a buffer delivers that one late.
func stamp(target server, size int) work {
	input := fmt.Sprintf(`{"count":%d,"hold":%g}`, size, hold.Seconds())
	return work{units: size, call: func(ctx context.Context, _ int) ([]time.Duration, error) {
		delays, err := delaysOf(ctx, target, call{block: "StampBlock", input: input}, size)
		if err == nil && delays[size-1] >= hold {
			return nil, fmt.Errorf("values are held back: the last came after %v", delays[size-1])
		}
		return delays, err
	}}
}

// paced times the values of a run that yields them at a steady pace.
func paced(target server, size int) work {
	input := fmt.Sprintf(`{"count":%d,"pause":%g}`, size, pace.Seconds())
	return work{units: size, call: func(ctx context.Context, n int) ([]time.Duration, error) {
		// Runs that began together would yield together, and be cheaper to join than real ones.
		time.Sleep(pace * time.Duration(n%*concurrency) / time.Duration(*concurrency))
		return delaysOf(ctx, target, call{block: "PacedBlock", input: input}, size)
	}}
}

// delaysOf runs a block that yields the time, and returns how long each value took to arrive.
func delaysOf(ctx context.Context, target server, request call, size int) ([]time.Duration, error) {
	delays := make([]time.Duration, 0, size)
	err := target.run(ctx, request, func(got output) error {
		yielded, err := strconv.ParseInt(string(got.json), 10, 64)
		if err != nil || got.name != "item" {
			return fmt.Errorf("wrong answer: %s = %.60s is not a time", got.name, got.json)
		}
		delays = append(delays, time.Since(time.Unix(0, yielded)))
		return nil
	})
	if err == nil && len(delays) != size {
		err = fmt.Errorf("wrong answer: %d outputs, not %d", len(delays), size)
	}
	return delays, err
}

// prose is a JSON string of the given size, quotes aside, with the escapes that text has.
func prose(size int) string {
	const line = `A line of ordinary text, with a \"quoted\" word in it and a break at its end.\n`
	return `"` + strings.Repeat(line, size/len(line)) + strings.Repeat(".", size%len(line)) + `"`
}

func number(n int) []byte { return strconv.AppendInt(nil, int64(n), 10) }

func expect(ctx context.Context, target server, request call, want []output) error {
	answer := checker{want: want}
	if err := target.run(ctx, request, answer.next); err != nil {
		return err
	}
	return answer.end()
}

// A checker compares an answer with the expected outputs, byte for byte and in order.
type checker struct {
	want []output
	seen int
}

func (c *checker) next(got output) error {
	if c.seen == len(c.want) {
		return fmt.Errorf("wrong answer: more than %d outputs", len(c.want))
	}
	want := c.want[c.seen]
	if got.name != want.name || !bytes.Equal(got.json, want.json) {
		return fmt.Errorf("wrong answer: output %d is %s = %.60s, not %s = %.60s",
			c.seen, got.name, got.json, want.name, want.json)
	}
	c.seen++
	return nil
}

func (c *checker) end() error {
	if c.seen < len(c.want) {
		return fmt.Errorf("wrong answer: %d outputs, not %d", c.seen, len(c.want))
	}
	return nil
}
