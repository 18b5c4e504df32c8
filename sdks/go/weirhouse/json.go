// Decodes a config or a table's row. Unlike encoding/json, it names fields as columns are named, and drops nothing.

package weirhouse

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// jsonDecoder fills values that are zero.
type jsonDecoder struct {
	// isForTable lets a string hold a number or a boolean, as each value of a CSV file is a string. It also lets an
	// object have more keys than the struct has fields.
	isForTable bool
}

func decodeConfig(text []byte, into reflect.Value) error {
	return jsonDecoder{}.decode(text, into, "config")
}

// decode takes a path, such as config.rules[0].name, to name the value in an error.
func (decoder jsonDecoder) decode(text json.RawMessage, into reflect.Value, path string) error {
	if string(text) == "null" {
		switch into.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
			return nil
		}
		return fmt.Errorf("%s is null, which a %s cannot hold; make its field a pointer", path, into.Type())
	}

	switch into.Addr().Interface().(type) {
	case json.Unmarshaler, encoding.TextUnmarshaler, *[]byte:
		return decoder.decodeScalar(text, into, path)
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return decoder.decode(text, into.Elem(), path)
	case reflect.Struct:
		return decoder.decodeStruct(text, into, path)
	case reflect.Slice:
		return decoder.decodeSlice(text, into, path)
	case reflect.Map:
		return decoder.decodeMap(text, into, path)
	}
	return decoder.decodeScalar(text, into, path)
}

func (decoder jsonDecoder) decodeStruct(text json.RawMessage, into reflect.Value, path string) error {
	members, err := membersOf(into.Type())
	if err != nil {
		return err
	}
	var values map[string]json.RawMessage
	if json.Unmarshal(text, &values) != nil {
		return fmt.Errorf("%s must have keys and values", path)
	}
	if !decoder.isForTable {
		if err := refuseUnknownKeys(values, namesOf(members), path); err != nil {
			return err
		}
	}

	for _, member := range members {
		value, isGiven := values[member.name]
		if isGiven {
			if err := decoder.decode(value, into.Field(member.index), path+"."+member.name); err != nil {
				return err
			}
		} else if member.tag.Get("required") == "true" {
			return fmt.Errorf("%s lacks the key %s; add it", path, member.name)
		}
	}
	return nil
}

func refuseUnknownKeys(values map[string]json.RawMessage, known []string, path string) error {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if len(known) == 0 {
			return fmt.Errorf("%s has the key %s, and the plugin takes none; remove it", path, key)
		}
		if !slices.Contains(known, key) {
			return fmt.Errorf("%s has the unknown key %s; its keys are %s", path, key, strings.Join(known, ", "))
		}
	}
	return nil
}

func (decoder jsonDecoder) decodeSlice(text json.RawMessage, into reflect.Value, path string) error {
	var items []json.RawMessage
	if json.Unmarshal(text, &items) != nil {
		return fmt.Errorf("%s must be a list", path)
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for index, item := range items {
		if err := decoder.decode(item, into.Index(index), fmt.Sprintf("%s[%d]", path, index)); err != nil {
			return err
		}
	}
	return nil
}

func (decoder jsonDecoder) decodeMap(text json.RawMessage, into reflect.Value, path string) error {
	var values map[string]json.RawMessage
	if json.Unmarshal(text, &values) != nil {
		return fmt.Errorf("%s must have keys and values", path)
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		key := reflect.New(into.Type().Key()).Elem()
		if parseText(name, key) != nil {
			return fmt.Errorf("%s has the key %q, which a %s cannot hold", path, name, key.Type())
		}
		value := reflect.New(into.Type().Elem()).Elem()
		if err := decoder.decode(values[name], value, path+"."+name); err != nil {
			return err
		}
		into.SetMapIndex(key, value)
	}
	return nil
}

func (decoder jsonDecoder) decodeScalar(text json.RawMessage, into reflect.Value, path string) error {
	if err := decoder.parseScalar(text, into); err != nil {
		return fmt.Errorf("%s does not fit its field, which is a %s: %w", path, into.Type(), err)
	}
	return nil
}

func (decoder jsonDecoder) parseScalar(text json.RawMessage, into reflect.Value) error {
	pointer := into.Addr().Interface()
	var content string
	isString := json.Unmarshal(text, &content) == nil
	if !isString {
		if number, isRat := pointer.(*big.Rat); isRat {
			return number.UnmarshalText(text)
		}
		return unmarshalExactly(text, pointer)
	}

	switch pointer.(type) {
	case encoding.TextUnmarshaler, *[]byte:
		return parseText(content, into)
	case json.Unmarshaler, *any:
		return json.Unmarshal(text, pointer)
	}
	if decoder.isForTable {
		return parseText(content, into)
	}
	return json.Unmarshal(text, pointer)
}

// unmarshalExactly gives a field of type any a json.Number, since a float64 would round a large integer.
func unmarshalExactly(text json.RawMessage, pointer any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(pointer)
}

// parseText reads a value from the content of a string.
func parseText(text string, into reflect.Value) error {
	switch pointer := into.Addr().Interface().(type) {
	case *time.Time:
		return parseTime(text, pointer)
	case *[]byte:
		*pointer = []byte(text)
		return nil
	case encoding.TextUnmarshaler:
		return pointer.UnmarshalText([]byte(text))
	}

	switch {
	case into.Kind() == reflect.String:
		into.SetString(text)
		return nil
	case into.Kind() == reflect.Bool:
		truth, err := strconv.ParseBool(text)
		into.SetBool(truth)
		return err
	case into.CanInt():
		number, err := strconv.ParseInt(text, 10, into.Type().Bits())
		into.SetInt(number)
		return err
	case into.CanUint():
		number, err := strconv.ParseUint(text, 10, into.Type().Bits())
		into.SetUint(number)
		return err
	case into.CanFloat():
		number, err := strconv.ParseFloat(text, into.Type().Bits())
		into.SetFloat(number)
		return err
	}
	return errors.ErrUnsupported
}

// parseTime takes a time without an offset to be in UTC.
func parseTime(text string, into *time.Time) (err error) {
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		*into, err = time.Parse(layout, text)
		if err == nil {
			return nil
		}
	}
	return err
}
