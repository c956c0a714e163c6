// The conformance driver for the Go client. clients/conformance/README.md has its protocol.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"blockhost"
)

type object = map[string]any

type request struct {
	Op      string
	Connect struct {
		Address, Token string
		Retries        *int
		TLS            *struct{ CA, Cert, Key string }
	}
	Block, Category, Query string
	InputJSON              string   `json:"input_json"`
	InputsJSON             []string `json:"inputs_json"`
	Native                 bool
	Concurrency            int
	PageSize               int `json:"page_size"`
	LeaveAfter             int `json:"leave_after"`
	AbortAfter             int `json:"abort_after"`
	Command, Args          []string
	Path, Name             string
	Ref                    blockhost.FileRef
	MediaType              string `json:"media_type"`
	AsStream               bool   `json:"as_stream"`
	ThenFail               bool   `json:"then_fail"`
	Options                struct {
		Credentials  map[string]string
		Context      *blockhost.RunContext
		Approved     bool
		ValidateOnly bool          `json:"validate_only"`
		SchemaDigest string        `json:"schema_digest"`
		LogLevel     string        `json:"log_level"`
		Timeout      time.Duration `json:"timeout_ms"`
		Deadline     time.Duration `json:"deadline_ms"`
		Heartbeat    time.Duration `json:"heartbeat_ms"`
	}
}

var (
	events = json.NewEncoder(os.Stdout)
	levels = map[string]slog.Level{
		"DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo, "WARNING": slog.LevelWarn, "ERROR": slog.LevelError,
	}
	host *blockhost.Host
)

func main() {
	requests := json.NewDecoder(os.Stdin)
	release := func() {}
	for {
		var r request
		err := requests.Decode(&r)
		if err == io.EOF {
			return
		}
		check(err)
		release()
		release = answer(r)
	}
}

// answer handles a request and returns a function that cleans up. Cleaning up at once would
// hide a client that fails to cancel its run.
func answer(r request) (release func()) {
	ctx, cancel := context.WithCancel(context.Background())
	if r.Options.Deadline > 0 {
		ctx, cancel = context.WithTimeout(context.Background(), r.Options.Deadline*time.Millisecond)
	}
	if r.Connect.Address == "" {
		emit("end", manageHost(ctx, r))
		return cancel
	}
	client := connect(r)
	end, err := call(ctx, cancel, client, r)
	if err != nil {
		end = object{"error": describe(err)}
	}
	emit("end", end)
	return func() {
		cancel()
		check(client.Close())
	}
}

func manageHost(ctx context.Context, r request) object {
	if r.Op == "stop_host" {
		check(host.Stop())
		return object{}
	}
	var err error
	if host, err = blockhost.StartHost(ctx, blockhost.HostConfig{Command: r.Command, Args: r.Args}); err != nil {
		return object{"error": object{"kind": "start", "message": err.Error()}}
	}
	return object{"address": host.Address, "pid": host.PID}
}

func connect(r request) *blockhost.Client {
	options := []blockhost.Option{blockhost.WithToken(r.Connect.Token)}
	if r.Connect.Retries != nil {
		options = append(options, blockhost.WithRetries(*r.Connect.Retries))
	}
	if files := r.Connect.TLS; files != nil {
		options = append(options, blockhost.WithTLS(must(blockhost.LoadTLS(files.CA, files.Cert, files.Key))))
	}
	return must(blockhost.Connect(r.Connect.Address, options...))
}

func call(ctx context.Context, abort func(), client *blockhost.Client, r request) (object, error) {
	switch r.Op {
	case "stream":
		return stream(ctx, abort, client, r)
	case "batch":
		return object{}, batch(ctx, client, r)
	case "run":
		result, err := client.Run(ctx, runRequest(r))
		return object{"run_id": result.RunID, "usage": usage(result.Usage), "pins": pins(result)}, err
	case "get_block":
		block, err := client.GetBlock(ctx, r.Block)
		return object{
			"id": block.GetId(), "name": block.GetName(), "schema_digest": block.GetSchemaDigest(),
			"environment": block.GetEnvironment(), "rate": block.GetLimits().GetRate(),
			"webhook_provider": block.GetWebhook().GetProvider(),
		}, err
	case "put_file":
		return describeFile(putFile(ctx, client, r))
	case "get_file":
		return describeFile(getFile(ctx, client, r))
	case "delete_file":
		return object{}, client.DeleteFile(ctx, r.Ref)
	case "list_blocks":
		filter := blockhost.BlockFilter{Category: r.Category, Query: r.Query, PageSize: r.PageSize}
		catalog, err := client.ListBlocks(ctx, filter)
		return object{
			"blocks":        each(catalog.Blocks, (*blockhost.Block).GetName),
			"load_failures": each(catalog.LoadFailures, (*blockhost.LoadFailure).GetPath),
		}, err
	case "list_credentials":
		found, err := client.ListCredentials(ctx, blockhost.CredentialFilter{Block: r.Block, PageSize: r.PageSize})
		return object{"credentials": each(found, (*blockhost.CredentialInfo).GetId)}, err
	}
	return nil, errors.New("unknown op " + r.Op)
}

func stream(ctx context.Context, abort func(), client *blockhost.Client, r request) (object, error) {
	end, seen := object{}, 0
	run := runRequest(r)
	run.OnDone = func(info blockhost.RunInfo, used *blockhost.Usage) {
		end = object{"run_id": info.RunID, "usage": usage(used)}
	}
	for output, err := range client.Stream(ctx, run) {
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
		event := object{"index": item.Index, "pins": pins(item.Result)}
		if item.Err != nil {
			event["error"] = describe(item.Err)
		}
		emit("item", event)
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
		LogLevel: levels[o.LogLevel],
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

func describe(err error) object {
	if e, ok := errors.AsType[*blockhost.RunError](err); ok {
		violations := each(e.Violations, func(v *blockhost.Violation) object {
			return object{"path": v.GetPath(), "message": v.GetMessage()}
		})
		return object{
			"kind": "run", "code": e.Code, "message": e.Message, "exception_type": e.ExceptionType,
			"violations": violations, "retryable": e.Retryable, "block_started": e.BlockStarted,
			"retry_after_ms": e.RetryAfter.Milliseconds(),
		}
	}
	if e, ok := errors.AsType[*blockhost.CallError](err); ok {
		return object{"kind": "status", "status": statusName(e.Code), "message": e.Message, "refused": e.Refused}
	}
	if errors.Is(err, blockhost.ErrIncomplete) {
		return object{"kind": "incomplete"}
	}
	return object{"kind": "local", "message": err.Error()}
}

func statusName(code codes.Code) string {
	if code == codes.Canceled {
		return "CANCELLED"
	}
	return strings.ToUpper(regexp.MustCompile(`\B[A-Z]`).ReplaceAllString(code.String(), "_$0"))
}

func pins(result blockhost.Result) object {
	pins := object{}
	for name, outputs := range result.Pins() {
		pins[name] = each(outputs, reencode)
	}
	return pins
}

func usage(u *blockhost.Usage) object {
	return object{"output_count": u.GetOutputCount(), "credits": u.GetCredits()}
}

func parse(output blockhost.Output) (value any) {
	check(output.Decode(&value))
	return value
}

func reencode(output blockhost.Output) string {
	return string(must(json.Marshal(parse(output))))
}

func emit(name string, event object) {
	event["event"] = name
	check(events.Encode(event))
}

func each[T, U any](items []T, f func(T) U) []U {
	mapped := make([]U, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
