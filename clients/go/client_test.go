package blockhost

// The conformance table tests this client against a real host. These tests cover what is
// particular to Go.

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"blockhost/blockhostv1"
)

type runFunc func(grpc.ServerStreamingServer[blockhostv1.RunResponse]) error

type server struct {
	blockhostv1.UnimplementedBlockServiceServer
	run runFunc
}

func (s server) Run(_ *blockhostv1.RunRequest, stream grpc.ServerStreamingServer[blockhostv1.RunResponse]) error {
	return s.run(stream)
}

func serve(t *testing.T, run runFunc) *grpc.ClientConn {
	t.Helper()
	return listen(t, server{run: run})
}

func listen(t *testing.T, service blockhostv1.BlockServiceServer) *grpc.ClientConn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := grpc.NewServer()
	blockhostv1.RegisterBlockServiceServer(s, service)
	go s.Serve(listener)
	t.Cleanup(s.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestOwnConnectionCarriesTheTokenAndOutlivesTheClient(t *testing.T) {
	conn := serve(t, func(stream grpc.ServerStreamingServer[blockhostv1.RunResponse]) error {
		token, _ := json.Marshal(metadata.ValueFromIncomingContext(stream.Context(), "authorization"))
		output := &blockhostv1.OutputFrame{Name: "token", ValueJson: string(token)}
		return stream.Send(&blockhostv1.RunResponse{Frames: []*blockhostv1.Frame{
			{Kind: &blockhostv1.Frame_Output{Output: output}},
		}})
	})
	if err := NewClient(conn).Close(); err != nil {
		t.Fatal(err)
	}
	result, err := NewClient(conn, WithToken("\ufeffsecret\r\n")).Run(t.Context(), Request{})
	if !errors.Is(err, ErrIncomplete) {
		t.Fatalf("error is %v", err)
	}
	got, err := Values[[]string](result, "token")
	if want := [][]string{{"Bearer secret"}}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the failed run kept %v (%v), want %v", got, err, want)
	}
	if _, err := Values[int](result, "token"); err == nil || !strings.Contains(err.Error(), `"token"`) {
		t.Errorf("a wrong type gave %v, want an error that names the pin", err)
	}
}

func TestDeadlineEndsTheRetries(t *testing.T) {
	conn := serve(t, func(stream grpc.ServerStreamingServer[blockhostv1.RunResponse]) error {
		stream.SetTrailer(metadata.Pairs("blockhost-accepted", "false"))
		return status.Error(codes.Unavailable, "full")
	})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := NewClient(conn, WithRetries(math.MaxInt)).Run(ctx, Request{})
	if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		t.Errorf("%v should match DeadlineExceeded alone", err)
	}
	if status.Code(err) != codes.DeadlineExceeded {
		t.Errorf("status is %v", status.Code(err))
	}
}

func TestInputForms(t *testing.T) {
	type typed struct {
		Data []byte `json:"data"`
		N    uint64 `json:"n"`
	}
	for _, c := range []struct {
		input any
		want  string
	}{
		{nil, ""},
		{map[string]any(nil), ""},
		{(*typed)(nil), ""},
		{`{"a": 1.0}`, `{"a": 1.0}`},
		{[]byte(`{"a": 1.0}`), `{"a": 1.0}`},
		{json.RawMessage(`{"a": 1.0}`), `{"a": 1.0}`},
		{typed{[]byte{0xfb, 0xff}, math.MaxUint64}, `{"data":"+/8=","n":18446744073709551615}`},
	} {
		if got, err := encodeInput(c.input); got != c.want || err != nil {
			t.Errorf("%#v gave %q (%v), want %q", c.input, got, err, c.want)
		}
	}
	for _, bad := range []any{"\xff", map[string]any{"a": math.NaN()}} {
		if _, err := batchMessage(&Request{}, []any{nil, bad}, 0); err == nil || !strings.Contains(err.Error(), "input 1") {
			t.Errorf("%#v gave %v, want an error that names the input", bad, err)
		}
	}
}

func TestCallbacksAskForTheirFrames(t *testing.T) {
	request := Request{OnLog: func(Log) {}, OnHeartbeat: func(RunInfo) {}}
	message, _ := request.message()
	if message.LogLevel != blockhostv1.LogLevel_LOG_LEVEL_INFO || message.HeartbeatInterval.AsDuration() != 10*time.Second {
		t.Errorf("the request is %v", message)
	}
	for level, want := range map[slog.Level]string{-100: "DEBUG", slog.LevelInfo + 1: "WARNING", 100: "ERROR"} {
		if got := wireLevel(level).String(); got != "LOG_LEVEL_"+want {
			t.Errorf("level %v is sent as %s, want %s", level, got, want)
		}
	}
}

func TestConnectRefusesAURL(t *testing.T) {
	if _, err := Connect("http://127.0.0.1:50051"); err == nil || !strings.Contains(err.Error(), "host:port") {
		t.Errorf("error is %v", err)
	}
}

func TestLoadTLSNamesTheFault(t *testing.T) {
	notPEM := filepath.Join(t.TempDir(), "ca.der")
	if err := os.WriteFile(notPEM, []byte{0x30, 0x82}, 0o600); err != nil {
		t.Fatal(err)
	}
	for want, files := range map[string][3]string{
		"PEM format":   {notPEM},
		"no such file": {notPEM + ".gone"},
		"needs both":   {"", notPEM},
	} {
		if _, err := LoadTLS(files[0], files[1], files[2]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", files, err, want)
		}
	}
}

func shell(script string) HostConfig {
	return HostConfig{Command: []string{"sh", "-c", script}, Stderr: io.Discard, StopTimeout: 50 * time.Millisecond}
}

func TestStartHostNamesTheFault(t *testing.T) {
	for want, config := range map[string]HostConfig{
		"exit status 3":      shell("exit 3"),
		`printed "hello`:     shell("echo hello; cat"),
		"not found in $PATH": {Command: []string{"no-such-blockhost"}},
	} {
		if _, err := StartHost(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", config.Command, err, want)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := StartHost(ctx, shell("read line")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a silent host gave %v", err)
	}
}

func TestStopKillsAHostThatStays(t *testing.T) {
	host, err := StartHost(t.Context(), shell(`echo '{"ready": true, "listen": ["a", "b"]}'; exec sleep 600`))
	if err != nil || host.Address != "a" {
		t.Fatal(host, err)
	}
	for range 2 {
		if err := host.Stop(); err == nil || !strings.Contains(err.Error(), "killed") {
			t.Errorf("Stop gave %v", err)
		}
	}
}

// A deafConn fails each call, and ignores its options.
type deafConn struct{ grpc.ClientConnInterface }

func (deafConn) Invoke(context.Context, string, any, any, ...grpc.CallOption) error {
	return status.Error(codes.Unavailable, "the line dropped")
}

func TestAnUnknownKindOfConnectionNeverClaimsNotSent(t *testing.T) {
	_, err := NewClient(deafConn{}).CancelRun(t.Context(), "k")
	if failure, ok := errors.AsType[*CallError](err); !ok || failure.NotSent {
		t.Errorf("the error is %#v", err)
	}
}

func TestASecretThatCannotBeEncodedIsNotQuoted(t *testing.T) {
	secret := Secret{"api_key": json.Number("hunter2")}
	client := NewClient(deafConn{})
	_, inline := client.Run(t.Context(), Request{InlineCredentials: map[string]Secret{"login": secret}})
	_, stored := client.PutCredential(t.Context(), Credential{ID: "login", Fields: secret})
	for _, err := range []error{inline, stored} {
		if err == nil || !strings.Contains(err.Error(), `"login"`) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error is %v", err)
		}
	}
}
