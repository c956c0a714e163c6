package blockstep

// A value that is too large for a workflow's history is stored as a file on the hosts. The workflow
// gets {"$stored":"REFERENCE"} in its place, and can put that anywhere in a later step's input.

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"

	"go.temporal.io/sdk/temporal"

	"blockhost"
)

const (
	// Temporal refuses a payload over 2 MB.
	maxOutputBytes = 1 << 20
	// Storing smaller values would take very many files.
	minStoredBytes = 16 << 10
)

// The pattern cannot match inside a JSON string, where each quote has a backslash. Go's encoder has
// removed all spaces by the time that an input arrives here.
var placeholder = regexp.MustCompile(`\{"\$stored":"([\w-]+)"\}`)

// storeLarge replaces the largest values with placeholders until the outputs fit in the history.
func (a *Activity) storeLarge(ctx context.Context, outputs Outputs, beat func()) error {
	type candidate struct {
		value *json.RawMessage
		size  int
	}
	var large []candidate
	total := 0
	for _, values := range outputs {
		for i := range values {
			// Data that looks like a placeholder is stored too, so that a later step gets it unchanged.
			if bytes.Contains(values[i], []byte(`"$stored"`)) {
				if err := a.store(ctx, &values[i]); err != nil {
					return err
				}
				beat()
			}
			// Measure what Temporal will be sent: Go's encoder writes each <, > and & as six bytes.
			encoded, err := json.Marshal(values[i])
			if err != nil {
				return err
			}
			if total += len(encoded) + 1; len(encoded) >= minStoredBytes {
				large = append(large, candidate{&values[i], len(encoded)})
			}
		}
	}
	slices.SortFunc(large, func(a, b candidate) int { return cmp.Compare(b.size, a.size) })
	for ; total > maxOutputBytes; large = large[1:] {
		if len(large) == 0 {
			message := fmt.Sprintf("the block gave over %d bytes in small values; yield them as one list or as a file", maxOutputBytes)
			return temporal.NewNonRetryableApplicationError(message, OutputsTooLarge, nil)
		}
		if err := a.store(ctx, large[0].value); err != nil {
			return err
		}
		beat()
		total += len(*large[0].value) - large[0].size
	}
	return nil
}

// store uploads a value and replaces it with its placeholder.
func (a *Activity) store(ctx context.Context, value *json.RawMessage) error {
	file, err := a.client.PutFile(ctx, bytes.NewReader(*value), blockhost.FileOptions{Name: "value.json"})
	if err != nil {
		return fmt.Errorf("store a large output: %w", err)
	}
	*value = fmt.Appendf(nil, `{"$stored":"%s"}`, file.Ref)
	return nil
}

// loadStored returns the input with each placeholder replaced by its value.
func (a *Activity) loadStored(ctx context.Context, input json.RawMessage) (_ json.RawMessage, err error) {
	input = placeholder.ReplaceAllFunc(input, func(match []byte) (value []byte) {
		if err == nil {
			value, err = a.load(ctx, blockhost.FileRef(placeholder.FindSubmatch(match)[1]))
		}
		return value
	})
	if err != nil {
		return nil, fmt.Errorf("load a stored value of the input: %w", err)
	}
	return input, nil
}

func (a *Activity) load(ctx context.Context, ref blockhost.FileRef) ([]byte, error) {
	download, err := a.client.StreamFile(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer download.Close()
	return io.ReadAll(download)
}
