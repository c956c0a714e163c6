package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// An answerServer is blockhost's HTTP port, which collects a run's outputs into one answer.
type answerServer struct{ httpServer }

func (s answerServer) run(ctx context.Context, request call, emit func(output) error) error {
	body, err := s.post(ctx, "/v1/blocks/"+request.block+"/run", `{"input":`+request.input+`}`, http.Header{})
	if err != nil {
		return err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	var answer struct {
		Outputs []struct {
			Name  string
			Value json.RawMessage
		}
	}
	if err := json.Unmarshal(text, &answer); err != nil {
		return fmt.Errorf("wrong answer: %w", err)
	}
	for _, got := range answer.Outputs {
		if err := emit(output{got.Name, got.Value}); err != nil {
			return err
		}
	}
	return nil
}
