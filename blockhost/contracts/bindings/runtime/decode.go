package blocks

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strings"
)

// A wireFit is how closely a value must fit a type. Only the choice of a union's member needs
// more than fitLoosely: elsewhere the host has checked the value.
type wireFit int

const (
	fitLoosely wireFit = iota
	fitRules           // Required fields are present, and an enum has one of its values.
	fitExactly         // And no field is unknown, and 1.0 is no integer.
)

func unmarshalWire(data []byte, target any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return err
	}
	return fitLoosely.fill(reflect.ValueOf(target).Elem(), tree)
}

func (fit wireFit) fill(target reflect.Value, value any) error {
	t := target.Type()
	isNullable := t.Kind() == reflect.Struct && layoutOf(t).role == "nullable"
	switch {
	case isNullable:
		target.Field(0).SetBool(true)
		return fit.fill(target.Field(1), value)
	case value == nil && (fit == fitLoosely || t.Kind() == reflect.Pointer || t.Kind() == reflect.Interface):
		target.SetZero()
		return nil
	case t.Kind() == reflect.Interface:
		target.Set(reflect.ValueOf(value))
		return nil
	case t.Kind() == reflect.Pointer:
		target.Set(reflect.New(t.Elem()))
		return fit.fill(target.Elem(), value)
	case t.Kind() == reflect.Struct && layoutOf(t).role == "oneof":
		return fit.fillUnion(target, value)
	}
	switch value := value.(type) {
	case []any:
		return fit.fillList(target, value)
	case map[string]any:
		return fit.fillObject(target, value)
	}
	if !fit.fillScalar(target, value) {
		return wireMisfit(t, value)
	}
	if enum, ok := target.Interface().(wireEnum); ok && fit != fitLoosely {
		if !slices.Contains(enum.choices(), target.Interface()) {
			return wireMisfit(t, value)
		}
	}
	return nil
}

func wireMisfit(t reflect.Type, value any) error {
	if number, ok := value.(json.Number); ok && t.Kind() == reflect.Int64 {
		return fmt.Errorf("%.40s does not fit %s (see blockhost generate --big-integers)", number, t)
	}
	return fmt.Errorf("the value does not fit %s", t)
}

func (fit wireFit) fillScalar(target reflect.Value, value any) bool {
	switch value := value.(type) {
	case json.Number:
		return fit.fillNumber(target, value)
	case string:
		if data, ok := target.Addr().Interface().(*[]byte); ok {
			var err error
			*data, err = base64.StdEncoding.DecodeString(value)
			return err == nil
		}
	case nil:
		return false
	}
	source := reflect.ValueOf(value)
	if source.Kind() != target.Kind() {
		return false
	}
	target.Set(source.Convert(target.Type()))
	return true
}

func (fit wireFit) fillNumber(target reflect.Value, number json.Number) bool {
	looksWhole := !strings.ContainsAny(string(number), ".eE")
	exact, ok := new(big.Rat).SetString(string(number))
	if !ok {
		return false
	}
	if target.Kind() == reflect.Float64 {
		value, err := number.Float64()
		target.SetFloat(value)
		_, unrounded := exact.Float64()
		return err == nil && (unrounded || !looksWhole || fit == fitLoosely)
	}
	// JSON Schema counts 4.0 as an integer, and so the host lets it through.
	if !exact.IsInt() || (!looksWhole && fit == fitExactly) {
		return false
	}
	if large, ok := target.Addr().Interface().(*big.Int); ok {
		large.Set(exact.Num())
		return true
	}
	if target.Kind() != reflect.Int64 || !exact.Num().IsInt64() {
		return false
	}
	target.SetInt(exact.Num().Int64())
	return true
}

func (fit wireFit) fillUnion(target reflect.Value, value any) error {
	attempts := []wireFit{fit}
	if fit == fitLoosely {
		attempts = []wireFit{fitExactly, fitRules}
	}
	target.SetZero()
	// A decimal is a number or a string, and only the string has room for all of its digits.
	if number, ok := value.(json.Number); ok && wireWouldRound(number) && wireIsDecimal(target.Type()) {
		value = string(number)
	}
	for _, attempt := range attempts {
		for i := range target.NumField() {
			if attempt.fill(target.Field(i), value) == nil {
				return nil
			}
			target.Field(i).SetZero()
		}
	}
	return wireMisfit(target.Type(), value)
}

// wireWouldRound reports whether a float64 would print as a different number.
func wireWouldRound(number json.Number) bool {
	near, err := number.Float64()
	exact, ok := new(big.Rat).SetString(string(number))
	if err != nil || !ok {
		return true
	}
	printed, _ := new(big.Rat).SetString(fmt.Sprint(near))
	return exact.Cmp(printed) != 0
}

// wireIsDecimal reports whether a union holds a float64 or a string, and no integer.
func wireIsDecimal(union reflect.Type) bool {
	members := map[reflect.Type]bool{}
	for i := range union.NumField() {
		members[union.Field(i).Type] = true
	}
	hasInteger := members[reflect.TypeFor[*int64]()] || members[reflect.TypeFor[*big.Int]()]
	return members[reflect.TypeFor[*float64]()] && members[reflect.TypeFor[*string]()] && !hasInteger
}

func (fit wireFit) fillList(target reflect.Value, items []any) error {
	t, slot := target.Type(), target.Index
	switch {
	case t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		target.Set(reflect.MakeSlice(t, len(items), len(items)))
	case t.Kind() == reflect.Struct && layoutOf(t).role == "item" && t.NumField() == len(items):
		slot = target.Field
	default:
		return wireMisfit(t, items)
	}
	for i, item := range items {
		if err := fit.fill(slot(i), item); err != nil {
			return err
		}
	}
	return nil
}

func (fit wireFit) fillObject(target reflect.Value, object map[string]any) error {
	t := target.Type()
	if t.Kind() == reflect.Struct && t != reflect.TypeFor[big.Int]() && layoutOf(t).role == "" {
		return fit.fillStruct(target, object)
	}
	if t == reflect.TypeFor[VaultID]() {
		return fit.fill(target, object["id"])
	}
	if t.Kind() != reflect.Map {
		return wireMisfit(t, object)
	}
	target.Set(reflect.MakeMapWithSize(t, len(object)))
	for key, value := range object {
		slot := reflect.New(t.Elem()).Elem()
		if err := fit.fill(slot, value); err != nil {
			return err
		}
		target.SetMapIndex(reflect.ValueOf(key).Convert(t.Key()), slot)
	}
	return nil
}

func (fit wireFit) fillStruct(target reflect.Value, object map[string]any) error {
	layout := layoutOf(target.Type())
	unknown := maps.Clone(object)
	var nested []wireField
	// Whatever is quick to check comes first, so that the wrong member of a recursive union is
	// ruled out before its whole subtree is read.
	for _, field := range layout.fields {
		value, present := object[field.key]
		delete(unknown, field.key)
		slot := target.Field(field.index)
		switch value.(type) {
		case []any, map[string]any:
			nested = append(nested, field)
			continue
		}
		switch {
		case !present && !field.optional && fit != fitLoosely:
			return wireMisfit(target.Type(), object)
		case !present, value == nil && field.optional && slot.Kind() != reflect.Struct:
		default:
			if err := fit.fill(slot, value); err != nil {
				return err
			}
		}
	}
	if len(unknown) > 0 && layout.extra < 0 && fit == fitExactly {
		return wireMisfit(target.Type(), object)
	}
	for _, field := range nested {
		if err := fit.fill(target.Field(field.index), object[field.key]); err != nil {
			return err
		}
	}
	if len(unknown) > 0 && layout.extra >= 0 {
		return fit.fillObject(target.Field(layout.extra), unknown)
	}
	return nil
}
