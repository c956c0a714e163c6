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
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"blockhost"
)

type object = map[string]any

type request struct {
	Op      string
	Connect struct {
		Address, Token     string
		Retries            *int
		TLS                *struct{ CA, Cert, Key string }
		Multiplex, Balance bool
		Proxy              string
		Keepalive          time.Duration  `json:"keepalive_ms"`
		ResumeFor          *time.Duration `json:"resume_for_ms"`
	}
	DNS                              *struct{ Server string }
	Key                              string
	Times                            int
	UntilDistinct                    int `json:"until_distinct"`
	Beside                           []request
	BesideAfter                      string `json:"beside_after"`
	Show                             bool
	ID, Provider, Type, Title, Owner string
	Fields                           blockhost.Secret
	AllowedBlocks                    []string `json:"allowed_blocks"`
	UserID                           string   `json:"user_id"`
	Block, Category, Query           string
	InputJSON                        string   `json:"input_json"`
	InputsJSON                       []string `json:"inputs_json"`
	Native                           bool
	Concurrency                      int
	PageSize                         int `json:"page_size"`
	LeaveAfter                       int `json:"leave_after"`
	AbortAfter                       int `json:"abort_after"`
	Command, Args                    []string
	Path, Name                       string
	Ref                              blockhost.FileRef
	MediaType                        string `json:"media_type"`
	AsStream                         bool   `json:"as_stream"`
	ThenFail                         bool   `json:"then_fail"`
	Options                          struct {
		Credentials       map[string]string
		InlineCredentials map[string]blockhost.Secret `json:"inline_credentials"`
		IdempotencyKey    string                      `json:"idempotency_key"`
		SkipOutputs       int                         `json:"skip_outputs"`
		Traceparent       string
		Context           *blockhost.RunContext
		Approved          bool
		ValidateOnly      bool          `json:"validate_only"`
		SchemaDigest      string        `json:"schema_digest"`
		LogLevel          string        `json:"log_level"`
		Timeout           time.Duration `json:"timeout_ms"`
		Deadline          time.Duration `json:"deadline_ms"`
		Heartbeat         time.Duration `json:"heartbeat_ms"`
	}
}

var (
	events = json.NewEncoder(os.Stdout)
	levels = map[string]slog.Level{
		"DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo, "WARNING": slog.LevelWarn, "ERROR": slog.LevelError,
	}
	emitting sync.Mutex
	host     *blockhost.Host
)

func main() {
	requests := json.NewDecoder(os.Stdin)
	requests.UseNumber()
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
	ctx, cancel := r.context()
	if r.Connect.Address == "" {
		emit("end", manageHost(ctx, r))
		return cancel
	}
	client := connect(r)
	end, err := call(ctx, cancel, client, r)
	if err != nil {
		end = object{"error": describe(err)}
	}
	if r.Show {
		end["shown"] = show(runRequest(r), credential(r), err)
	}
	emit("end", end)
	return func() {
		cancel()
		check(client.Close())
	}
}

func (r request) context() (context.Context, context.CancelFunc) {
	if r.Options.Deadline > 0 {
		return context.WithTimeout(context.Background(), r.Options.Deadline*time.Millisecond)
	}
	return context.WithCancel(context.Background())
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
	if r.Connect.Multiplex {
		options = append(options, blockhost.WithMultiplex())
	}
	if r.Connect.Balance {
		options = append(options, blockhost.WithBalance())
	}
	if r.Connect.Proxy != "" {
		options = append(options, blockhost.WithProxy(r.Connect.Proxy))
	}
	if r.Connect.Keepalive != 0 {
		options = append(options, blockhost.WithKeepalive(r.Connect.Keepalive*time.Millisecond))
	}
	if r.Connect.ResumeFor != nil {
		options = append(options, blockhost.WithResumeFor(*r.Connect.ResumeFor*time.Millisecond))
	}
	address := r.Connect.Address
	if r.DNS != nil {
		address = strings.Replace(address, "dns:///", "dns://"+r.DNS.Server+"/", 1)
	}
	return must(blockhost.Connect(address, options...))
}

func call(ctx context.Context, abort func(), client *blockhost.Client, r request) (object, error) {
	switch r.Op {
	case "stream", "attach":
		return stream(ctx, abort, client, r)
	case "batch":
		return object{}, batch(ctx, client, r)
	case "run":
		result, err := client.Run(ctx, runRequest(r))
		return object{"run_id": result.RunID, "attached": result.Attached, "usage": usage(result.Usage), "pins": pins(result)}, err
	case "repeat":
		return repeat(ctx, client, r)
	case "get_run":
		return describeRun(client.GetRun(ctx, r.Key))
	case "cancel_run":
		return describeRun(client.CancelRun(ctx, r.Key))
	case "put_credential":
		return describeCredential(client.PutCredential(ctx, credential(r)))
	case "delete_credential":
		return object{}, client.DeleteCredential(ctx, r.ID)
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
		filter := blockhost.CredentialFilter{Block: r.Block, UserID: r.UserID, PageSize: r.PageSize}
		found, err := client.ListCredentials(ctx, filter)
		return object{"credentials": each(found, (*blockhost.CredentialInfo).GetId)}, err
	}
	return nil, errors.New("unknown op " + r.Op)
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
		return object{
			"kind": "status", "status": statusName(e.Code), "message": e.Message, "refused": e.Refused, "not_sent": e.NotSent,
		}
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
	emitting.Lock()
	defer emitting.Unlock()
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
