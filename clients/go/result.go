package blockhost

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// An Output is one whole value on a pin.
type Output struct {
	Name string
	// JSON is the value's text, exactly as the host sent it.
	JSON json.RawMessage
	// Redacted says that a secret in the value was replaced by "[REDACTED]".
	Redacted bool
}

// Decode is [json.Unmarshal], except that a number in an interface value becomes a
// [json.Number], since a float64 would round integers above 2^53.
func (o Output) Decode(target any) error {
	decoder := json.NewDecoder(bytes.NewReader(o.JSON))
	decoder.UseNumber()
	if err := decoder.Decode(target); err != nil {
		return fmt.Errorf("blockhost: decode pin %q: %w", o.Name, err)
	}
	return nil
}

// A Result is what a run gave. The outputs that came before a failure stay valid.
type Result struct {
	RunID   string
	Outputs []Output // In order.
	Usage   *Usage
	// Attached says that an earlier call with the same idempotency key began the run.
	Attached bool
}

// Pins groups the outputs by pin, in order.
func (r Result) Pins() map[string][]Output {
	pins := map[string][]Output{}
	for _, output := range r.Outputs {
		pins[output.Name] = append(pins[output.Name], output)
	}
	return pins
}

// Values decodes the values of one pin, in order. A pin that did not fire has none.
func Values[T any](result Result, pin string) ([]T, error) {
	var values []T
	for _, output := range result.Outputs {
		if output.Name != pin {
			continue
		}
		var value T
		if err := output.Decode(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}
