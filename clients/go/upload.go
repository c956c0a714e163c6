package blockhost

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"blockhost/blockhostv1"
)

const pieceBytes = 512 << 10

// FileOptions label a file. The zero value will do.
type FileOptions struct {
	// Name is by default the base name of a path or of an [os.File], and otherwise "file".
	Name string
	// MediaType, such as "application/pdf", by default follows from the name's extension.
	MediaType string
}

// PutPath stores the local file at path, as [Client.PutFile] does.
func (c *Client) PutPath(ctx context.Context, path string, options FileOptions) (FileInfo, error) {
	file, err := os.Open(path)
	if err != nil {
		return FileInfo{}, fmt.Errorf("blockhost: %w", err)
	}
	defer file.Close()
	return c.PutFile(ctx, file, options)
}

// PutFile reads source to its end, a piece at a time, and stores the bytes on the host. If
// source fails, nothing is stored, and the error wraps that of source.
//
// A refused upload is repeated only if source can seek. A source that cannot, such as a pipe,
// may block for ever, so a failed PutFile does not wait for a Read that is still in progress.
func (c *Client) PutFile(ctx context.Context, source io.Reader, options FileOptions) (FileInfo, error) {
	if file, ok := source.(*os.File); ok && options.Name == "" {
		options.Name = labelOf(file.Name())
	}
	up := upload{source: source, options: options}
	seeker, start, canSeek := position(source)
	if !canSeek {
		return c.put(ctx, up)
	}
	up.neverBlocks = true
	// The files of /proc say that they are empty, so a size of 0 is not sent.
	if end, err := seeker.Seek(0, io.SeekEnd); err == nil && end > start {
		up.size = new(end - start)
	}
	var stored FileInfo
	err := c.retry(ctx, func() (err error) {
		if _, err = seeker.Seek(start, io.SeekStart); err != nil {
			return sourceError{err}
		}
		stored, err = c.put(ctx, up)
		return err
	})
	return stored, err
}

type upload struct {
	source      io.Reader
	options     FileOptions
	size        *int64
	neverBlocks bool
}

type sourceError struct{ cause error }

func (e sourceError) Error() string { return "blockhost: read the file to send: " + e.cause.Error() }
func (e sourceError) Unwrap() error { return e.cause }

// put makes one attempt. It sends from another goroutine, so that a refusal or a cancellation
// is noticed while the source has nothing to give.
func (c *Client) put(ctx context.Context, up upload) (FileInfo, error) {
	ctx, cancel := context.WithCancel(c.authorized(ctx))
	defer cancel()
	call, err := c.stub.PutFile(ctx)
	if err != nil {
		return FileInfo{}, openError(err)
	}
	whole, failed, ended := make(chan *checksum, 1), make(chan error, 1), make(chan struct{})
	go func() {
		defer close(ended)
		switch sum, err := up.send(call.Send); {
		case err == nil:
			whole <- sum
			_ = call.CloseSend() // The call's status reports any failure.
		case err != io.EOF: // After io.EOF, the call's status says why the host stopped reading.
			failed <- err
			cancel() // Closing the stream would say that the file is whole.
		}
	}()
	var response blockhostv1.PutFileResponse
	if err = call.RecvMsg(&response); err != nil {
		err = callError(err, call.Trailer())
	}
	if up.neverBlocks {
		<-ended
	}
	select {
	case failure := <-failed:
		return FileInfo{}, failure
	case sum := <-whole:
		if stored := fileInfo(response.GetFile()); err == nil {
			if err = sum.verify(stored); err == nil {
				return stored, nil
			}
		}
	default:
		if err == nil {
			err = dataLoss("the host answered before the whole file was sent")
		}
	}
	return FileInfo{}, err
}

func (up upload) send(send func(*blockhostv1.PutFileRequest) error) (*checksum, error) {
	sum := newChecksum()
	message := &blockhostv1.PutFileRequest{Name: up.options.Name, MediaType: up.options.MediaType, Size: up.size}
	for {
		data, isLast, err := readPiece(up.source)
		if err != nil {
			return nil, sourceError{err}
		}
		sum.add(data)
		message.Data = data
		if err := send(message); err != nil || isLast {
			return sum, err
		}
		message = &blockhostv1.PutFileRequest{} // gRPC forbids changing a message that was sent.
	}
}

// readPiece does not use [io.ReadFull], which reports a short last piece with the same error
// that a truncated HTTP body or gzip stream gives.
func readPiece(source io.Reader) (data []byte, isLast bool, err error) {
	data = make([]byte, 0, pieceBytes)
	for len(data) < pieceBytes && err == nil {
		var n int
		n, err = source.Read(data[len(data):pieceBytes])
		data = data[:len(data)+n]
	}
	if err == io.EOF {
		return data, true, nil
	}
	return data, false, err
}

// position returns the offset of a source that can seek. An [os.File] that is a pipe cannot.
func position(source io.Reader) (seeker io.Seeker, offset int64, ok bool) {
	if seeker, ok = source.(io.Seeker); !ok {
		return nil, 0, false
	}
	offset, err := seeker.Seek(0, io.SeekCurrent)
	return seeker, offset, err == nil
}

// labelOf returns a path's base name as valid UTF-8 without control characters.
func labelOf(path string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, filepath.Base(path))
}
