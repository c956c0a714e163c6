package blockhost

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"blockhost/blockhostv1"
)

// damagedStore says of every file that it has three bytes, and gives a hash that is not theirs.
type damagedStore struct {
	blockhostv1.UnimplementedBlockServiceServer
}

var damaged = &blockhostv1.FileInfo{Ref: "ref", Size: 3, Sha256: "0"}

func (damagedStore) PutFile(call blockhostv1.BlockService_PutFileServer) error {
	for {
		if _, err := call.Recv(); err == io.EOF {
			return call.SendAndClose(&blockhostv1.PutFileResponse{File: damaged})
		} else if err != nil {
			return err
		}
	}
}

func (damagedStore) GetFile(_ *blockhostv1.GetFileRequest, call grpc.ServerStreamingServer[blockhostv1.GetFileResponse]) error {
	return call.Send(&blockhostv1.GetFileResponse{File: damaged, Data: []byte("abc")})
}

func TestATruncatedSourceIsNotTakenForAWholeOne(t *testing.T) {
	source := io.MultiReader(strings.NewReader("abc"), iotest.ErrReader(io.ErrUnexpectedEOF))
	_, err := NewClient(listen(t, damagedStore{})).PutFile(t.Context(), source, FileOptions{})
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("error is %v", err)
	}
}

func TestCancellingEndsAnUploadWhoseSourceIsSilent(t *testing.T) {
	source, feed := io.Pipe()
	defer feed.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		feed.Write([]byte("a"))
		cancel()
	}()
	_, err := NewClient(listen(t, damagedStore{})).PutFile(ctx, source, FileOptions{})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("error is %v", err)
	}
}

func TestReadingExactlyTheSizeStillFindsDamage(t *testing.T) {
	download, err := NewClient(listen(t, damagedStore{})).StreamFile(t.Context(), "ref")
	if err != nil {
		t.Fatal(err)
	}
	defer download.Close()
	if _, err := io.ReadFull(download, make([]byte, download.Info.Size)); status.Code(err) != codes.DataLoss {
		t.Errorf("error is %v", err)
	}
}

func TestALocalNameBecomesALabel(t *testing.T) {
	if got := labelOf("folder/größe\n\xff.txt"); got != "größe_\ufffd.txt" {
		t.Errorf("the label is %q", got)
	}
}
