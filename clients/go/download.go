package blockhost

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"google.golang.org/grpc"

	"blockhost/blockhostv1"
)

// A Download is an [io.ReadCloser] for a stored file. Reading slowly pauses the host.
//
// Its last bytes are returned only after the file's size and hash have been verified. A transfer
// that is cut off or damaged ends with a [*CallError], and never with [io.EOF].
type Download struct {
	Info FileInfo

	call   grpc.ServerStreamingClient[blockhostv1.GetFileResponse]
	cancel context.CancelFunc
	sum    *checksum
	unread []byte
	err    error // What Read returns after unread.
}

// StreamFile opens a stored file for reading. The caller must close it. A reference that is
// unknown, expired or deleted is refused with the code NotFound.
func (c *Client) StreamFile(ctx context.Context, ref FileRef) (*Download, error) {
	ctx, cancel := context.WithCancel(c.authorized(ctx))
	d := &Download{cancel: cancel, sum: newChecksum()}
	var first *blockhostv1.GetFileResponse
	err := c.retry(ctx, func() (err error) {
		if d.call, err = c.stub.GetFile(ctx, &blockhostv1.GetFileRequest{Ref: string(ref)}); err != nil {
			return openError(err)
		}
		if first, err = d.call.Recv(); err != nil && err != io.EOF {
			return callError(err, d.call.Trailer())
		}
		if first.GetFile() == nil {
			return dataLoss("the host did not describe the file")
		}
		return nil
	})
	if err != nil {
		cancel()
		return nil, err
	}
	d.Info = fileInfo(first.GetFile())
	d.accept(first.GetData())
	return d, nil
}

// Read implements [io.Reader].
func (d *Download) Read(p []byte) (int, error) {
	if !d.fill() {
		return 0, d.err
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

// WriteTo implements [io.WriterTo], which saves [io.Copy] a copy of each piece.
func (d *Download) WriteTo(w io.Writer) (written int64, err error) {
	for d.fill() {
		n, err := w.Write(d.unread)
		written, d.unread = written+int64(n), d.unread[n:]
		if err != nil {
			return written, err
		}
	}
	if d.err == io.EOF {
		return written, nil
	}
	return written, d.err
}

// Close cancels what is left of the transfer. Any goroutine may call it, and more than once.
func (d *Download) Close() error {
	d.cancel()
	return nil
}

// fill waits for bytes to read, and reports whether there are any.
func (d *Download) fill() bool {
	for len(d.unread) == 0 && d.err == nil {
		var data []byte
		if data, d.err = d.receive(); d.err == nil {
			d.accept(data)
		}
	}
	return len(d.unread) > 0
}

// accept makes a piece readable. For the last piece it first reads the call to its end, because
// a caller who reads exactly Info.Size bytes would not see an error that follows them.
func (d *Download) accept(data []byte) {
	d.sum.add(data)
	for d.sum.size == d.Info.Size && d.err == nil {
		var more []byte
		more, d.err = d.receive()
		d.sum.add(more)
	}
	if d.sum.size > d.Info.Size {
		d.err = d.sum.verify(d.Info)
	}
	if d.err == nil || d.err == io.EOF {
		d.unread = data
	}
}

// receive returns the next piece, or [io.EOF] once the whole file has been verified.
func (d *Download) receive() ([]byte, error) {
	response, err := d.call.Recv()
	switch {
	case err == io.EOF:
		return nil, cmp.Or(d.sum.verify(d.Info), io.EOF)
	case err != nil:
		return nil, callError(err, nil)
	}
	return response.GetData(), nil
}

// GetFile saves a stored file at path. What path holds is replaced only once the whole file has
// arrived and has been verified.
func (c *Client) GetFile(ctx context.Context, ref FileRef, path string) (FileInfo, error) {
	download, err := c.StreamFile(ctx, ref)
	if err != nil {
		return FileInfo{}, err
	}
	defer download.Close()
	if err := save(download, path); err != nil {
		if _, ok := err.(*CallError); !ok {
			err = fmt.Errorf("blockhost: save %s: %w", path, err)
		}
		return FileInfo{}, err
	}
	return download.Info, nil
}

func save(source io.Reader, path string) error {
	old, err := os.Stat(path)
	exists := err == nil
	if exists && !old.Mode().IsRegular() { // A device or a pipe must not be replaced.
		return write(source, path, 0, 0)
	}
	mode := os.FileMode(0o666)
	if exists {
		mode = old.Mode().Perm()
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	partial := filepath.Join(filepath.Dir(path), ".blockhost-"+rand.Text()+".part")
	defer os.Remove(partial)
	if err := write(source, partial, os.O_CREATE|os.O_EXCL, mode); err != nil {
		return err
	}
	return os.Rename(partial, path)
}

func write(source io.Reader, path string, flags int, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, source)
	return cmp.Or(err, file.Close())
}
