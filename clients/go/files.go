package blockhost

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"

	"google.golang.org/grpc/codes"

	"blockhost/blockhostv1"
)

// A FileRef is the value of a block's File field. It is a reference to a stored file, from
// [Client.PutFile] or from an output. In an input it may also be a data URI or a URL.
type FileRef string

// FileInfo describes a stored file.
type FileInfo struct {
	Ref FileRef // The value to use in an input.
	// Name is a label. It may hold "/" or "..", so do not use it as a path.
	Name      string
	MediaType string
	Size      int64
	SHA256    string // In lowercase hexadecimal.
}

// DeleteFile removes a stored file before it expires. An unknown reference is refused with
// [codes.NotFound].
func (c *Client) DeleteFile(ctx context.Context, ref FileRef) error {
	_, err := unary(ctx, c, &blockhostv1.DeleteFileRequest{Ref: string(ref)}, c.stub.DeleteFile)
	return err
}

func fileInfo(file *blockhostv1.FileInfo) FileInfo {
	return FileInfo{FileRef(file.GetRef()), file.GetName(), file.GetMediaType(), file.GetSize(), file.GetSha256()}
}

// A checksum holds the size and the hash of the bytes that the client has sent or received.
type checksum struct {
	size int64
	hash hash.Hash
}

func newChecksum() *checksum {
	return &checksum{hash: sha256.New()}
}

func (c *checksum) add(data []byte) {
	c.size += int64(len(data))
	c.hash.Write(data)
}

// verify returns an error unless the host describes the same bytes.
func (c *checksum) verify(file FileInfo) error {
	switch {
	case c.size != file.Size:
		return dataLoss(fmt.Sprintf("%d bytes were transferred, but the stored file has %d", c.size, file.Size))
	case hex.EncodeToString(c.hash.Sum(nil)) != file.SHA256:
		return dataLoss("the bytes that were transferred do not match the stored file's SHA-256")
	}
	return nil
}

func dataLoss(message string) error {
	return &CallError{Code: codes.DataLoss, Message: message}
}
