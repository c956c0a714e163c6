package blocks

import (
	"reflect"
	"strings"
	"sync"
)

// A VaultID names a credential in the host's vault. It is not a secret.
type VaultID string

// A Nullable is a field for which null is not the same as leaving it out. The zero value
// leaves it out.
type Nullable[T any] struct {
	Set   bool `wire:"nullable"`
	Value *T   // Nil for null.
}

// Some is a Nullable that holds a value.
func Some[T any](value T) Nullable[T] {
	return Nullable[T]{Set: true, Value: &value}
}

// Null is a Nullable that is sent as null.
func Null[T any]() Nullable[T] {
	return Nullable[T]{Set: true}
}

// MarshalJSON implements json.Marshaler.
func (n Nullable[T]) MarshalJSON() ([]byte, error) {
	return marshalWire(n)
}

// UnmarshalJSON implements json.Unmarshaler.
func (n *Nullable[T]) UnmarshalJSON(data []byte) error {
	return unmarshalWire(data, n)
}

type wireEnum interface {
	choices() []any
}

// A wireLayout says how a generated struct travels. encoding/json alone would not do: it has
// no unions or tuples, sends a nil slice as null, ignores the case of keys, and cannot take
// every key from a tag.
type wireLayout struct {
	role   string // "oneof", "item", "nullable", or empty for an object.
	fields []wireField
	extra  int // The index of the map of undeclared fields, or -1.
}

type wireField struct {
	index    int
	key      string
	optional bool
}

var wireLayouts sync.Map

func layoutOf(t reflect.Type) *wireLayout {
	if known, ok := wireLayouts.Load(t); ok {
		return known.(*wireLayout)
	}
	layout := &wireLayout{extra: -1}
	for i := range t.NumField() {
		tag := t.Field(i).Tag
		switch role := tag.Get("wire"); role {
		case "extra":
			layout.extra = i
		case "":
			key, option, _ := strings.Cut(tag.Get("json"), ",")
			if odd, ok := tag.Lookup("key"); ok {
				key = odd
			}
			layout.fields = append(layout.fields, wireField{i, key, option == "omitzero"})
		default:
			layout.role = role
		}
	}
	wireLayouts.Store(t, layout)
	return layout
}
