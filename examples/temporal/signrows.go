package main

import (
	"encoding/json"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"examples/temporal/blockstep"
)

// Temporal allows a workflow 2,000 pending activities.
const rowsAtOnce = 32

// A Job is the input of [SignRows].
type Job struct {
	CSV        string `json:"csv"`
	Template   string `json:"template"`   // Jinja, with a row's columns as its variables.
	Credential string `json:"credential"` // The id of the signing key.
}

// Signed is the result for one row. Each field is a JSON string, or the placeholder of a large one.
type Signed struct {
	Message   json.RawMessage `json:"message"`
	Signature json.RawMessage `json:"signature"`
}

// SignRows writes a message for each row of a table and signs it. The key stays in the hosts'
// vault: neither this worker nor Temporal's history sees it.
func SignRows(ctx workflow.Context, job Job) ([]Signed, error) {
	table, err := run(ctx, blockstep.Step{ID: "read", Block: "CsvRowsBlock"}, object{"text": job.CSV})
	if err != nil {
		return nil, err
	}
	rows := table["row"]
	results := make([]Signed, len(rows))
	var failure error
	next, group := 0, workflow.NewWaitGroup(ctx)
	for range min(rowsAtOnce, len(rows)) {
		group.Add(1)
		// A workflow's goroutines take turns, so these variables need no lock.
		workflow.Go(ctx, func(ctx workflow.Context) {
			defer group.Done()
			for next < len(rows) && failure == nil {
				index := next
				next++
				if err := signRow(ctx, job, index+1, rows[index], &results[index]); failure == nil {
					failure = err
				}
			}
		})
	}
	group.Wait(ctx)
	if failure != nil {
		return nil, failure
	}
	return results, nil
}

func signRow(ctx workflow.Context, job Job, number int, row json.RawMessage, result *Signed) error {
	write := blockstep.Step{ID: fmt.Sprint("write-", number), Block: "TemplateBlock"}
	err := one(ctx, write, object{"template": job.Template, "values": row}, "text", &result.Message)
	if err != nil {
		return err
	}
	sign := blockstep.Step{
		ID:          fmt.Sprint("sign-", number),
		Block:       "HmacSignBlock",
		Credentials: map[string]string{"credentials": job.Credential},
	}
	return one(ctx, sign, object{"message": result.Message}, "signature", &result.Signature)
}

type object = map[string]any

func run(ctx workflow.Context, step blockstep.Step, input object) (_ blockstep.Outputs, err error) {
	step.RetryStarted = true // None of this workflow's blocks has a side effect.
	if step.Input, err = json.Marshal(input); err != nil {
		return nil, err
	}
	return blockstep.Run(ctx, step)
}

// one runs a step that yields one value on a pin.
func one(ctx workflow.Context, step blockstep.Step, input object, pin string, target *json.RawMessage) error {
	outputs, err := run(ctx, step, input)
	if err != nil {
		return err
	}
	if len(outputs[pin]) != 1 {
		return fmt.Errorf("%s gave %d values on %q, not one", step.ID, len(outputs[pin]), pin)
	}
	*target = outputs[pin][0]
	return nil
}
