package blocks

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"unicode/utf8"
)

// The host's own limit is far lower, so this one only stops a value that contains itself.
const maxWireDepth = 1000

var errWireCycle = errors.New("the value contains itself")

func marshalWire(value any) ([]byte, error) {
	tree, err := wireTree(reflect.ValueOf(value), 0)
	if err != nil {
		return nil, err
	}
	return json.Marshal(tree)
}

// wireTree rebuilds a value from the types that encoding/json writes as the host expects.
func wireTree(v reflect.Value, depth int) (any, error) {
	if depth++; depth > maxWireDepth {
		return nil, errWireCycle
	}
	if v.Kind() == reflect.Interface {
		return v.Interface(), nil
	}
	switch value := v.Interface().(type) {
	case VaultID:
		return map[string]string{"id": string(value)}, nil
	case *big.Int:
		return value, nil
	case []byte:
		if value == nil {
			return "", nil
		}
		return value, nil
	case wireEnum:
		if v.Kind() != reflect.Pointer && v.IsZero() && len(value.choices()) == 1 {
			return value.choices()[0], nil // Such as the tag of a union's member.
		}
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return nil, nil
		}
		return wireTree(v.Elem(), depth)
	case reflect.Slice:
		return wireList(v.Len(), v.Index, depth)
	case reflect.Map:
		return wireMap(v, depth)
	case reflect.Struct:
		return wireStruct(v, depth)
	case reflect.String:
		if !utf8.ValidString(v.String()) { // encoding/json would change it without a word.
			return nil, errors.New("a string is not UTF-8")
		}
	}
	return v.Interface(), nil
}

func wireList(length int, item func(int) reflect.Value, depth int) (list []any, err error) {
	list = make([]any, length)
	for i := range list {
		if list[i], err = wireTree(item(i), depth); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func wireMap(v reflect.Value, depth int) (object map[string]any, err error) {
	object = make(map[string]any, v.Len())
	for key, value := range v.Seq2() {
		if object[key.String()], err = wireTree(value, depth); err != nil {
			return nil, err
		}
	}
	return object, nil
}

func wireStruct(v reflect.Value, depth int) (_ any, err error) {
	layout := layoutOf(v.Type())
	switch layout.role {
	case "nullable":
		return wireTree(v.Field(1), depth)
	case "item":
		return wireList(v.NumField(), v.Field, depth)
	case "oneof":
		return wireUnion(v, depth)
	}
	object := map[string]any{}
	if layout.extra >= 0 {
		if object, err = wireMap(v.Field(layout.extra), depth); err != nil {
			return nil, err
		}
	}
	for _, field := range layout.fields {
		value := v.Field(field.index)
		// Even a required credential needs no id, because it may be given inline.
		if optional := field.optional || value.Type() == reflect.TypeFor[VaultID](); !optional || !value.IsZero() {
			if object[field.key], err = wireTree(value, depth); err != nil {
				return nil, err
			}
		}
	}
	return object, nil
}

func wireUnion(v reflect.Value, depth int) (any, error) {
	var set []reflect.Value
	for i := range v.NumField() {
		if !v.Field(i).IsNil() {
			set = append(set, v.Field(i))
		}
	}
	if len(set) != 1 {
		return nil, fmt.Errorf("a %s needs exactly one field set, and has %d", v.Type().Name(), len(set))
	}
	return wireTree(set[0], depth)
}
