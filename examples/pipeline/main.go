// A program that stores the pages of a PDF with their embeddings, and then finds the page that
// best answers each question. See README.md.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"strings"

	"blockhost"
	"examples/pipeline/bindings"
)

// login names an entry of the host's vault. This program never sees the password.
const login bindings.VaultID = "database"

func main() {
	address := flag.String("host", "127.0.0.1:50051", "the address of the host")
	pdf := flag.String("pdf", "handbook/handbook.pdf", "the PDF to store")
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), *address, *pdf, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, address, pdf string, questions []string) error {
	client, err := blockhost.Connect(address)
	if err != nil {
		return err
	}
	defer client.Close()

	if err := store(ctx, client, pdf); err != nil {
		return err
	}
	vectors, err := embed(ctx, client, questions)
	if err != nil {
		return err
	}
	for i, question := range questions {
		input := bindings.SearchPagesInput{Credentials: login, Vector: vectors[i]}
		found, err := bindings.RunSearchPages(ctx, client, input)
		if err != nil {
			return fmt.Errorf("search: %w", err)
		}
		fmt.Printf("\n%s\n", question)
		for _, match := range found.Match {
			firstLine, _, _ := strings.Cut(match.Text, "\n")
			fmt.Printf("  Page %d: %.70s (similarity %.2f)\n", match.Number, firstLine, match.Score)
		}
	}
	return nil
}

// store sends the PDF to the host, embeds its pages and writes them to the database.
func store(ctx context.Context, client *blockhost.Client, pdf string) error {
	file, err := client.PutPath(ctx, pdf, blockhost.FileOptions{})
	if err != nil {
		return err
	}
	defer client.DeleteFile(ctx, file.Ref) // If this fails, the file expires.

	read, err := bindings.RunPdfPages(ctx, client, bindings.PdfPagesInput{Document: file.Ref})
	if err != nil {
		return err
	}
	if len(read.Page) == 0 {
		return fmt.Errorf("%s has no text; if it is a scan, run OCR on it first", file.Name)
	}
	texts := make([]string, len(read.Page))
	for i, page := range read.Page {
		texts[i] = page.Text
	}
	vectors, err := embed(ctx, client, texts)
	if err != nil {
		return err
	}

	input := bindings.StorePagesInput{Credentials: login, Document: file.Name}
	for i, page := range read.Page {
		input.Pages = append(input.Pages, bindings.EmbeddedPage{Number: page.Number, Text: page.Text, Vector: vectors[i]})
	}
	stored, err := bindings.RunStorePages(ctx, client, input)
	if err != nil {
		return fmt.Errorf("store the pages: %w", err)
	}
	fmt.Printf("Stored %d pages of %s.\n", stored.Count[0], file.Name)
	return nil
}

// embed returns the vector of each text. It sends all of them at once, and the block's limits
// decide how many run at a time.
func embed(ctx context.Context, client *blockhost.Client, texts []string) ([][]float64, error) {
	inputs := make([]bindings.EmbedTextInput, len(texts))
	for i, text := range texts {
		inputs[i].Text = text
	}
	vectors := make([][]float64, len(texts))
	for item, err := range bindings.BatchEmbedText(ctx, client, inputs, 0) {
		if err := cmp.Or(err, item.Err); err != nil {
			return nil, fmt.Errorf("embed: %w", err)
		}
		vectors[item.Index] = item.Result.Vector[0]
	}
	return vectors, nil
}
