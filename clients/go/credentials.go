package blockhost

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"blockhost/blockhostv1"
)

// A Secret holds the fields of a credential, such as "api_key". The proto lists those of each type,
// at [blockhostv1.PutCredentialRequest].
//
// Packages fmt, log/slog and encoding/json show it as "[REDACTED]". Package fmt cannot do so if you
// keep it in an unexported field.
type Secret map[string]any

const redacted = "[REDACTED]"

// Format implements [fmt.Formatter], and hides the fields.
func (Secret) Format(state fmt.State, _ rune) {
	_, _ = io.WriteString(state, redacted)
}

// MarshalJSON hides the fields. Convert the secret to a map[string]any to encode them.
func (Secret) MarshalJSON() ([]byte, error) {
	return json.Marshal(redacted)
}

func (s Secret) encode() (string, error) {
	if len(s) == 0 {
		return "{}", nil
	}
	text, err := json.Marshal(map[string]any(s))
	if err != nil { // The encoder's message may quote a value.
		return "", fmt.Errorf("a field has no JSON form (%T)", err)
	}
	return string(text), nil
}

// A Credential is an entry for [Client.PutCredential].
type Credential struct {
	ID       string // The value to use in [Request.Credentials].
	Provider string // Such as "github".
	Type     string // "api_key", "oauth2", "user_password" or "host_scoped".
	Fields   Secret
	Title    string // For a person.
	// Owner, if set, limits it to runs whose [RunContext] has this UserId.
	Owner string
	// AllowedBlocks are the ids or names of the blocks that may use it. Empty means all.
	AllowedBlocks []string
}

// PutCredential adds a credential, or replaces the whole of the one with its id. It returns once the
// change is durable and in effect. The caller needs the right manage_credentials.
func (c *Client) PutCredential(ctx context.Context, credential Credential) (*CredentialInfo, error) {
	fields, err := credential.Fields.encode()
	if err != nil {
		return nil, fmt.Errorf("blockhost: encode credential %q: %w", credential.ID, err)
	}
	response, err := unary(ctx, c, &blockhostv1.PutCredentialRequest{
		Id:            credential.ID,
		Provider:      credential.Provider,
		Type:          credential.Type,
		FieldsJson:    fields,
		Title:         credential.Title,
		Owner:         credential.Owner,
		AllowedBlocks: credential.AllowedBlocks,
	}, c.stub.PutCredential)
	return response.GetCredential(), err
}

// DeleteCredential removes a credential. An unknown id is refused with the code NotFound. The caller
// needs the right manage_credentials.
func (c *Client) DeleteCredential(ctx context.Context, id string) error {
	_, err := unary(ctx, c, &blockhostv1.DeleteCredentialRequest{Id: id}, c.stub.DeleteCredential)
	return err
}

// A CredentialFilter narrows [Client.ListCredentials]. The zero value keeps every credential.
type CredentialFilter struct {
	Block    string // An id or a name. Keeps what this block could be given.
	PageSize int    // Credentials to fetch with each call; 0 means as many as fit.
	UserID   string // Keeps what this user owns, and what has no owner.
}

// ListCredentials lists the credentials that the caller may use, fetching every page. They hold no secret.
func (c *Client) ListCredentials(ctx context.Context, filter CredentialFilter) ([]*CredentialInfo, error) {
	request := &blockhostv1.ListCredentialsRequest{
		Block: filter.Block, UserId: filter.UserID, PageSize: clamp(filter.PageSize),
	}
	var credentials []*CredentialInfo
	for {
		page, err := unary(ctx, c, request, c.stub.ListCredentials)
		if err != nil {
			return nil, err
		}
		credentials = append(credentials, page.GetCredentials()...)
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return credentials, nil
		}
	}
}
