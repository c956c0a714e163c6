package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"blockhost"
	"blockhost/blockhostv1"
)

type call struct {
	block, input string
	key          string // The idempotency key, if any.
	credentials  map[string]string
}

// A server runs a block and hands over each output as it arrives.
type server interface {
	run(ctx context.Context, request call, emit func(output) error) error
}

func connect(kind, address string, callers int) (server, error) {
	// Each caller keeps its connection.
	web := httpServer{&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}, "http://" + address}
	switch kind {
	case "blockhost", "session", "floor":
		conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		if err != nil {
			return nil, err
		}
		if kind == "session" {
			return &sessionServer{stub: blockhostv1.NewBlockServiceClient(conn)}, nil
		}
		client, err := blockhost.Connect(address, blockhost.WithRetries(0))
		return grpcServer{client, blockhostv1.NewBlockServiceClient(conn)}, err
	case "http":
		return answerServer{web}, nil
	case "fastapi":
		return ndjsonServer{web}, nil
	case "mcp":
		return &mcpServer{httpServer: web}, nil
	}
	return nil, fmt.Errorf("there is no server named %q; see -help", kind)
}

type grpcServer struct {
	client *blockhost.Client
	// Files use the plain stub, since the client's hashing would take a core from the server.
	stub blockhostv1.BlockServiceClient
}

func (s grpcServer) run(ctx context.Context, request call, emit func(output) error) error {
	if request.key != "" {
		return s.runKeyed(ctx, request, emit)
	}
	message := blockhost.Request{Block: request.block, Input: request.input, Credentials: request.credentials}
	for got, err := range s.client.Stream(ctx, message) {
		if err == nil {
			err = emit(output{got.Name, got.JSON})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type httpServer struct {
	client *http.Client
	base   string
}

func (s httpServer) post(ctx context.Context, path, body string, header http.Header) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, "POST", s.base+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		return nil, fmt.Errorf("wrong answer: %s: %s", response.Status, text)
	}
	return response.Body, nil
}

type ndjsonServer struct{ httpServer }

var lineBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func (s ndjsonServer) run(ctx context.Context, request call, emit func(output) error) error {
	body, err := s.post(ctx, "/"+request.block, request.input, http.Header{})
	if err != nil {
		return err
	}
	defer body.Close()
	buffer := lineBuffers.Get().(*[64 << 10]byte)
	defer lineBuffers.Put(buffer)
	lines := bufio.NewScanner(body)
	lines.Buffer(buffer[:], math.MaxInt)
	lines.Split(splitLines())
	for lines.Scan() {
		// Decoding each line would make the generator the bottleneck.
		rest, opened := bytes.CutPrefix(lines.Bytes(), []byte(`{"name":"`))
		name, rest, named := bytes.Cut(rest, []byte(`","value":`))
		value, closed := bytes.CutSuffix(rest, []byte("}"))
		if !opened || !named || !closed {
			return fmt.Errorf("wrong answer: %.80s is not an output", lines.Bytes())
		}
		if err := emit(output{string(name), value}); err != nil {
			return err
		}
	}
	return lines.Err()
}

// splitLines is [bufio.ScanLines], except that it does not search a long line again after each read.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

// This revision of MCP has no handshake, so it is the cheapest for the SDK.
const mcpRevision = "2026-07-28"

type mcpServer struct {
	httpServer
	lastID atomic.Int64
}

func (s *mcpServer) run(ctx context.Context, request call, emit func(output) error) error {
	id := s.lastID.Add(1)
	message := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s,`+
		`"_meta":{"io.modelcontextprotocol/protocolVersion":%q,"io.modelcontextprotocol/clientCapabilities":{}}}}`,
		id, request.block, request.input, mcpRevision)
	body, err := s.post(ctx, "/mcp", message, http.Header{
		"Accept":               {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {mcpRevision},
		"Mcp-Method":           {"tools/call"},
		"Mcp-Name":             {request.block},
	})
	if err != nil {
		return err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	var answer struct {
		ID     int64
		Result struct {
			IsError bool
			Content []struct{ Text string }
		}
	}
	if json.Unmarshal(text, &answer) != nil || answer.ID != id || answer.Result.IsError || len(answer.Result.Content) != 1 {
		return fmt.Errorf("wrong answer: %.300s", text)
	}
	return emitMembers(answer.Result.Content[0].Text, emit)
}

// emitMembers hands over the members of a JSON object, in order.
func emitMembers(object string, emit func(output) error) error {
	decoder := json.NewDecoder(strings.NewReader(object))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return fmt.Errorf("wrong answer: %.80s is not an object", object)
	}
	for decoder.More() {
		var value json.RawMessage
		name, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			return fmt.Errorf("wrong answer: %.80s is not JSON", object)
		}
		if err := emit(output{fmt.Sprint(name), value}); err != nil {
			return err
		}
	}
	return nil
}
