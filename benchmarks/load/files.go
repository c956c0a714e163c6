package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"

	"blockhost/blockhostv1"
)

// A fileServer stores a file, passes it through a block if it has blocks, and sends it back.
type fileServer interface {
	// roundTrip writes the file to back, and returns the hash that the server computed.
	roundTrip(ctx context.Context, file io.Reader, back io.Writer) (sha256 string, err error)
}

// noise is a file of any size that needs little memory. Its period is a prime, so pieces that
// arrive in the wrong order do not match.
type noise struct {
	period       []byte
	offset, size int
}

func (n *noise) next(most int) []byte {
	rest := n.period[n.offset%len(n.period):]
	piece := rest[:min(most, len(rest), n.size-n.offset)]
	n.offset += len(piece)
	return piece
}

func (n *noise) Read(buffer []byte) (int, error) {
	if n.offset == n.size {
		return 0, io.EOF
	}
	return copy(buffer, n.next(len(buffer))), nil
}

// Write compares the bytes with those that Read would give.
func (n *noise) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		want := n.next(len(rest))
		if len(want) == 0 || !bytes.HasPrefix(rest, want) {
			return 0, fmt.Errorf("wrong answer: the file differs before byte %d", n.offset)
		}
		rest = rest[len(want):]
	}
	return len(data), nil
}

func fileWork(target server, size int) (work, error) {
	files, ok := target.(fileServer)
	if !ok {
		return work{}, errors.New("only blockhost and fastapi take files")
	}
	period, hash := make([]byte, 4_194_301), sha256.New()
	rand.NewChaCha8([32]byte{}).Read(period)
	if _, err := io.Copy(hash, &noise{period, 0, size}); err != nil {
		return work{}, err
	}
	want := hex.EncodeToString(hash.Sum(nil))
	return timed(1, func(ctx context.Context, _ int) error {
		back := &noise{period, 0, size}
		got, err := files.roundTrip(ctx, &noise{period, 0, size}, back)
		if err == nil && (got != want || back.offset != size) {
			return fmt.Errorf("wrong answer: %d bytes with the hash %s", back.offset, got)
		}
		return err
	}), nil
}

func (s grpcServer) roundTrip(ctx context.Context, file io.Reader, back io.Writer) (string, error) {
	upload, err := s.stub.PutFile(ctx)
	for buffer := make([]byte, 1<<20); err == nil; {
		var size int
		if size, err = io.ReadFull(file, buffer); size > 0 {
			err = upload.Send(&blockhostv1.PutFileRequest{Data: buffer[:size]})
		}
	}
	if err != io.EOF { // After a refusal too, Send gives EOF, and the status follows.
		return "", err
	}
	stored, err := upload.CloseAndRecv()
	if err != nil {
		return "", err
	}
	var result string
	input := fmt.Sprintf(`{"file":%q}`, stored.File.Ref)
	err = s.run(ctx, call{block: "FileBlock", input: input}, func(got output) error {
		return json.Unmarshal(got.json, &result)
	})
	if err != nil {
		return "", err
	}
	download, err := s.stub.GetFile(ctx, &blockhostv1.GetFileRequest{Ref: result})
	for err == nil {
		var piece *blockhostv1.GetFileResponse
		if piece, err = download.Recv(); err == nil {
			_, err = back.Write(piece.Data)
		}
	}
	if err != io.EOF {
		return "", err
	}
	for _, ref := range []string{stored.File.Ref, result} {
		if _, err := s.stub.DeleteFile(ctx, &blockhostv1.DeleteFileRequest{Ref: ref}); err != nil {
			return "", err
		}
	}
	return stored.File.Sha256, nil
}

func (s ndjsonServer) roundTrip(ctx context.Context, file io.Reader, back io.Writer) (string, error) {
	var answer bytes.Buffer
	var stored struct{ Ref, SHA256 string }
	if err := s.exchange(ctx, "POST", "/files", file, &answer); err != nil {
		return "", err
	}
	if json.Unmarshal(answer.Bytes(), &stored) != nil {
		return "", fmt.Errorf("wrong answer: %.80s", answer.Bytes())
	}
	err := s.exchange(ctx, "GET", "/files/"+stored.Ref, nil, back)
	return stored.SHA256, errors.Join(err, s.exchange(ctx, "DELETE", "/files/"+stored.Ref, nil, io.Discard))
}

func (s httpServer) exchange(ctx context.Context, method, path string, body io.Reader, answer io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, method, s.base+path, body)
	if err != nil {
		return err
	}
	if file, ok := body.(*noise); ok { // A body of unknown length would cost the server more.
		request.ContentLength = int64(file.size)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("wrong answer: %s", response.Status)
	}
	_, err = io.CopyBuffer(answer, response.Body, make([]byte, 1<<20))
	return err
}
