// This example starts a host with the starter blocks, and streams the rows of a table
// through it. It needs the blockhost command on PATH.
package main

import (
	"context"
	"fmt"
	"log"

	"blockhost"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	host, err := blockhost.StartHost(ctx, blockhost.HostConfig{})
	if err != nil {
		return err
	}
	defer host.Stop()
	client, err := blockhost.Connect(host.Address)
	if err != nil {
		return err
	}
	defer client.Close()

	input := map[string]any{"text": "city,people\nOslo,717710\nBergen,291940\n"}
	for output, err := range client.Stream(ctx, blockhost.Request{Block: "CsvRowsBlock", Input: input}) {
		if err != nil {
			return err
		}
		fmt.Printf("%s %s\n", output.Name, output.JSON)
	}
	return nil
}
