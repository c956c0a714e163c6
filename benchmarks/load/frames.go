package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	pb "blockhost/blockhostv1"
)

func (c call) message() *pb.RunRequest {
	return &pb.RunRequest{Block: c.block, InputJson: c.input, Credentials: c.credentials, IdempotencyKey: c.key}
}

// A frameReader hands over the whole values in a run's frames.
type frameReader struct {
	emit   func(output) error
	pieces []byte
	done   bool
}

func (r *frameReader) read(frames []*pb.Frame) error {
	for _, frame := range frames {
		switch kind := frame.Kind.(type) {
		case *pb.Frame_Started:
			if kind.Started.Attached {
				return errors.New("wrong answer: the run is an earlier one")
			}
		case *pb.Frame_Output:
			r.pieces = append(r.pieces, kind.Output.ValueJson...)
			if !kind.Output.Partial {
				if err := r.emit(output{kind.Output.Name, r.pieces}); err != nil {
					return err
				}
				r.pieces = r.pieces[:0]
			}
		case *pb.Frame_Error:
			return fmt.Errorf("wrong answer: %s: %s", kind.Error.Code, kind.Error.Message)
		case *pb.Frame_Done:
			r.done = true
		}
	}
	return nil
}

// runKeyed makes a Run through the plain stub, which never sends a keyed request again.
func (s grpcServer) runKeyed(ctx context.Context, request call, emit func(output) error) error {
	stream, err := s.stub.Run(ctx, request.message())
	reader := frameReader{emit: emit}
	for err == nil {
		var response *pb.RunResponse
		if response, err = stream.Recv(); err == nil {
			err = reader.read(response.Frames)
		}
	}
	if err == io.EOF && reader.done {
		return nil
	}
	return err
}
