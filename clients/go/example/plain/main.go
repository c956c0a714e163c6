// This example uses only generated stubs, as a client in any other language would. It lists
// the blocks, and signs a message with a key from the host's vault.
//
//	plain ADDRESS CREDENTIAL_ID MESSAGE
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "blockhost/blockhostv1"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: plain ADDRESS CREDENTIAL_ID MESSAGE")
	}
	conn, err := grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	ctx, stub := context.Background(), pb.NewBlockServiceClient(conn)
	if err := list(ctx, stub); err != nil {
		log.Fatal(err)
	}
	if err := sign(ctx, stub, os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func list(ctx context.Context, stub pb.BlockServiceClient) error {
	request := &pb.ListBlocksRequest{}
	for {
		page, err := stub.ListBlocks(ctx, request)
		if err != nil {
			return err
		}
		for _, block := range page.GetBlocks() {
			fmt.Println("block", block.GetName())
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return nil
		}
	}
}

func sign(ctx context.Context, stub pb.BlockServiceClient, credential, message string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // Returning early would otherwise leave the block running.
	input, err := json.Marshal(map[string]string{"message": message})
	if err != nil {
		return err
	}
	stream, err := stub.Run(ctx, &pb.RunRequest{
		Block:       "HmacSignBlock",
		InputJson:   string(input),
		Credentials: map[string]string{"credentials": credential},
	})
	if err != nil {
		return err
	}
	value := ""
	for {
		response, err := stream.Recv()
		if err == io.EOF {
			return errors.New("the stream ended with no final frame")
		} else if err != nil {
			return err
		}
		for _, frame := range response.GetFrames() {
			switch kind := frame.GetKind().(type) { // Any other kind is skipped.
			case *pb.Frame_Output:
				if value += kind.Output.GetValueJson(); !kind.Output.GetPartial() {
					fmt.Println(kind.Output.GetName(), value)
					value = ""
				}
			case *pb.Frame_Error:
				return fmt.Errorf("%s: %s", kind.Error.GetCode(), kind.Error.GetMessage())
			case *pb.Frame_Done:
				return nil
			}
		}
	}
}
