package blockhost

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"blockhost/blockhostv1"
)

const (
	defaultHeartbeatInterval = 10 * time.Second
	traceparentKey           = "traceparent"
)

// A Request describes one run of a block, or the shared settings of a batch. Its callbacks are
// called on the goroutine that reads the run, in the order of the frames.
type Request struct {
	// Block is an id or a name.
	Block string
	// Input is encoded by [json.Marshal], except that a [json.RawMessage], a []byte or a
	// string is sent as it is. Nil means {}.
	Input any
	// Credentials maps a credential field's name to the id of a stored credential.
	Credentials map[string]string
	// InlineCredentials maps a credential field's name to a credential that you keep yourself: its
	// "provider", its "type" and the fields of that type. The host never stores it, and takes it
	// only over TLS, loopback or a unix socket.
	InlineCredentials map[string]Secret
	// Context holds your own ids for the run. The host generates the ids that are missing.
	Context *RunContext
	// Timeout ends the run with [CodeTimeout]. In a batch it applies to each item.
	Timeout time.Duration
	// Approved lets a sensitive action go ahead.
	Approved bool
	// ValidateOnly checks the input and the credentials, and does not run the block.
	ValidateOnly bool
	// SchemaDigest, if set and not the block's, ends the run with [CodeSchemaMismatch].
	SchemaDigest string
	// IdempotencyKey makes the block run at most once for this key, of up to 255 bytes. The same
	// request, sent again, attaches to that run. The client resumes by itself after a lost
	// connection, and only [Client.CancelRun], a timeout or a drain stops the run. Item N of a batch
	// has the key KEY/N.
	IdempotencyKey string
	// SkipOutputs leaves out this many of the first outputs of a single run that has a key.
	SkipOutputs int
	// Traceparent is the W3C parent of the run's span. By default it is that of the context's
	// outgoing metadata.
	Traceparent string

	// OnStart is called when the host has accepted the run, and not again when the client resumes it.
	OnStart func(RunInfo)
	// OnDone is called when the run has succeeded. A failed run's usage is in its [RunError].
	OnDone func(RunInfo, *Usage)
	// OnLog receives the block's logs and prints from LogLevel up, which is Info by default.
	OnLog    func(Log)
	LogLevel slog.Level
	// OnHeartbeat is called after each HeartbeatInterval of silence, 10 s by default.
	OnHeartbeat       func(RunInfo)
	HeartbeatInterval time.Duration
}

// RunInfo says which run a callback is about.
type RunInfo struct {
	RunID string // The id in the host's log.
	Index int    // The position in a batch; 0 for a single run.
	// Attached says that an earlier call with the same idempotency key began the run.
	Attached bool
}

// A Log is a line that a block logged or printed.
type Log struct {
	RunInfo
	Level   slog.Level
	Message string
	Time    time.Time
}

var logLevels = map[blockhostv1.LogLevel]slog.Level{
	blockhostv1.LogLevel_LOG_LEVEL_DEBUG:   slog.LevelDebug,
	blockhostv1.LogLevel_LOG_LEVEL_INFO:    slog.LevelInfo,
	blockhostv1.LogLevel_LOG_LEVEL_WARNING: slog.LevelWarn,
	blockhostv1.LogLevel_LOG_LEVEL_ERROR:   slog.LevelError,
}

func (r *Request) message() (*blockhostv1.RunRequest, error) {
	input, err := encodeInput(r.Input)
	if err != nil {
		return nil, fmt.Errorf("blockhost: encode the input: %w", err)
	}
	message := &blockhostv1.RunRequest{
		Block:             r.Block,
		InputJson:         input,
		Credentials:       r.Credentials,
		Context:           r.Context,
		Timeout:           duration(r.Timeout),
		Approved:          r.Approved,
		ValidateOnly:      r.ValidateOnly,
		SchemaDigest:      r.SchemaDigest,
		HeartbeatInterval: duration(r.HeartbeatInterval),
		IdempotencyKey:    r.IdempotencyKey,
		SkipOutputs:       int64(r.SkipOutputs),
	}
	if message.InlineCredentials, err = encodeInline(r.InlineCredentials); err != nil {
		return nil, err
	}
	if r.OnLog != nil {
		message.LogLevel = wireLevel(r.LogLevel)
	}
	if r.OnHeartbeat != nil {
		message.HeartbeatInterval = duration(cmp.Or(r.HeartbeatInterval, defaultHeartbeatInterval))
	}
	return message, nil
}

// keyed reports whether the host keeps the run. It ignores the key of one that only validates.
func (r *Request) keyed() bool {
	return r.IdempotencyKey != "" && !r.ValidateOnly
}

// traced returns a context whose outgoing metadata has the request's traceparent, if it has one.
func (r *Request) traced(ctx context.Context) context.Context {
	if r.Traceparent == "" {
		return ctx
	}
	outgoing, ok := metadata.FromOutgoingContext(ctx) // This is a copy.
	if !ok {
		outgoing = metadata.MD{}
	}
	outgoing.Set(traceparentKey, r.Traceparent)
	return metadata.NewOutgoingContext(ctx, outgoing)
}

func encodeInline(secrets map[string]Secret) (texts map[string]string, err error) {
	if len(secrets) > 0 {
		texts = make(map[string]string, len(secrets))
	}
	for field, secret := range secrets {
		if texts[field], err = secret.encode(); err != nil {
			return nil, fmt.Errorf("blockhost: encode the inline credential %q: %w", field, err)
		}
	}
	return texts, nil
}

func encodeInput(input any) (string, error) {
	var text string
	switch input := input.(type) {
	case nil:
	case string:
		text = input
	case []byte:
		text = string(input)
	case json.RawMessage:
		text = string(input)
	default:
		encoded, err := json.Marshal(input)
		if err != nil || string(encoded) == "null" { // A nil map or pointer means no input.
			return "", err
		}
		return string(encoded), nil
	}
	if !utf8.ValidString(text) {
		return "", errors.New("the JSON text is not UTF-8")
	}
	return text, nil
}

func wireLevel(level slog.Level) blockhostv1.LogLevel {
	wire := blockhostv1.LogLevel_LOG_LEVEL_DEBUG
	for wire < blockhostv1.LogLevel_LOG_LEVEL_ERROR && logLevels[wire] < level {
		wire++
	}
	return wire
}

func duration(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}

func clamp(n int) int32 {
	return int32(max(math.MinInt32, min(n, math.MaxInt32)))
}
