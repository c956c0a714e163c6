package main

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"blockhost"
)

func stream(ctx context.Context, abort func(), client *blockhost.Client, r request) (object, error) {
	end, seen := object{}, 0
	run := runRequest(r)
	run.OnDone = func(info blockhost.RunInfo, used *blockhost.Usage) {
		end = object{"run_id": info.RunID, "attached": info.Attached, "usage": usage(used)}
	}
	outputs := client.Stream(ctx, run)
	if r.Op == "attach" {
		outputs = client.Attach(ctx, r.Key, blockhost.AttachOptions{
			SkipOutputs: run.SkipOutputs, OnDone: run.OnDone, OnHeartbeat: run.OnHeartbeat, HeartbeatInterval: run.HeartbeatInterval,
		})
	}
	for output, err := range outputs {
		if err != nil {
			return nil, err
		}
		emit("output", object{
			"name": output.Name, "json": string(output.JSON), "value": reencode(output), "redacted": output.Redacted,
		})
		if seen++; seen == r.LeaveAfter {
			break
		} else if seen == r.AbortAfter {
			abort()
		} else if seen == 1 {
			runBeside(client, r)
		}
	}
	return end, nil
}

func batch(ctx context.Context, client *blockhost.Client, r request) error {
	seen := 0
	for item, err := range client.Batch(ctx, runRequest(r), each(r.InputsJSON, r.input), r.Concurrency) {
		if err != nil {
			return err
		}
		emitItem(item)
		if seen++; seen == r.LeaveAfter {
			break
		}
	}
	return nil
}

func (r request) input(text string) any {
	if !r.Native || text == "" {
		return json.RawMessage(text)
	}
	return parse(blockhost.Output{JSON: json.RawMessage(text)})
}

func runRequest(r request) blockhost.Request {
	o := r.Options
	run := blockhost.Request{
		Block: r.Block, Input: r.input(r.InputJSON), Credentials: o.Credentials, Context: o.Context,
		Approved: o.Approved, ValidateOnly: o.ValidateOnly, SchemaDigest: o.SchemaDigest,
		Timeout: o.Timeout * time.Millisecond, HeartbeatInterval: o.Heartbeat * time.Millisecond,
		LogLevel: levels[o.LogLevel], InlineCredentials: o.InlineCredentials,
		IdempotencyKey: o.IdempotencyKey, SkipOutputs: o.SkipOutputs, Traceparent: o.Traceparent,
	}
	if o.Heartbeat > 0 {
		run.OnHeartbeat = func(blockhost.RunInfo) { emit("heartbeat", object{}) }
	}
	if o.LogLevel != "" {
		run.OnLog = func(line blockhost.Log) {
			level := strings.Replace(line.Level.String(), "WARN", "WARNING", 1)
			emit("log", object{"level": level, "message": line.Message, "index": line.Index})
		}
	}
	return run
}

func runBeside(client *blockhost.Client, r request) {
	for r.BesideAfter != "" {
		if _, err := os.Stat(r.BesideAfter); err == nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	var group sync.WaitGroup
	for index, other := range r.Beside {
		group.Go(func() {
			ctx, cancel := other.context()
			defer cancel()
			result, err := client.Run(ctx, runRequest(other))
			emitItem(blockhost.BatchResult{Result: result, Index: index, Err: err})
		})
	}
	group.Wait()
}

func repeat(ctx context.Context, client *blockhost.Client, r request) (object, error) {
	ids := map[string]bool{}
	for range r.Times {
		result, err := client.Run(ctx, runRequest(r))
		if err != nil {
			return nil, err
		}
		if ids[result.RunID] = true; len(ids) == r.UntilDistinct {
			break
		}
	}
	return object{"run_ids": slices.Sorted(maps.Keys(ids))}, nil
}

func emitItem(item blockhost.BatchResult) {
	event := object{"index": item.Index, "attached": item.Attached, "pins": pins(item.Result)}
	if item.Err != nil {
		event["error"] = describe(item.Err)
	}
	emit("item", event)
}

func describeRun(run *blockhost.RunStatus, err error) (object, error) {
	end := object{
		"run_id": run.GetRunId(), "block_id": run.GetBlockId(), "output_count": run.GetOutputCount(),
		"state": strings.TrimPrefix(run.GetState().String(), "RUN_STATE_"),
	}
	if failure := run.GetError(); failure != nil {
		end["code"] = strings.TrimPrefix(failure.GetCode().String(), "ERROR_CODE_")
	}
	return end, err
}
