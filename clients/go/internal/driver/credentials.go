package main

import (
	"fmt"
	"log/slog"
	"strings"

	"blockhost"
)

func credential(r request) blockhost.Credential {
	return blockhost.Credential{
		ID: r.ID, Provider: r.Provider, Type: r.Type, Fields: r.Fields, Title: r.Title, Owner: r.Owner,
		AllowedBlocks: r.AllowedBlocks,
	}
}

func describeCredential(info *blockhost.CredentialInfo, err error) (object, error) {
	return object{
		"id": info.GetId(), "provider": info.GetProvider(), "type": info.GetType(), "title": info.GetTitle(),
		"owner": info.GetOwner(),
	}, err
}

// show prints values in each way that Go programs log them.
func show(values ...any) string {
	var text strings.Builder
	for _, value := range values {
		fmt.Fprintf(&text, "%v %+[1]v %#[1]v %[1]s %[1]q\n", value)
		slog.New(slog.NewTextHandler(&text, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&text, nil)).Info("", "value", value)
	}
	return text.String()
}
