// The codecs of structs, slices and maps.

package weirhouse

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
)

// Pairs is a Map column as ClickHouse has it: in order, and with keys that may repeat. A Go map is simpler where neither
// matters, and rejects a row in which a key repeats.
type Pairs[K, V any] []Pair[K, V]

// Pair is one entry of [Pairs].
type Pair[K, V any] struct {
	Key   K
	Value V
}

// pairList tells Pairs from other slices, whatever its type arguments.
type pairList interface{ isPairList() }

func (Pairs[K, V]) isPairList() {}

func structCodec(members []member) codec {
	return codec{
		kind:    kindStruct,
		payload: uint32(len(members)),
		read: func(column *column, row int, into reflect.Value) error {
			for position, child := range column.children {
				if err := child.read(row, into.Field(members[position].index)); err != nil {
					return err
				}
			}
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			for position, child := range column.children {
				if err := child.write(from.Field(members[position].index)); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// sliceCodec is for an array, and for a map that is Pairs.
func sliceCodec(kind kindCase) codec {
	return codec{
		kind: kind,
		read: func(column *column, row int, into reflect.Value) error {
			start, end := column.rangeAt(row)
			into.Grow(end - start)
			into.SetLen(end - start)
			for index := range end - start {
				if err := column.children[0].read(start+index, into.Index(index)); err != nil {
					return err
				}
			}
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			items := column.children[0]
			for index := range from.Len() {
				if err := items.write(from.Index(index)); err != nil {
					return err
				}
			}
			column.appendOffset(items.length)
			return nil
		},
	}
}

func mapCodec() codec {
	return codec{kind: kindMap, read: readMap, write: writeMap}
}

func readMap(column *column, row int, into reflect.Value) error {
	pairs := column.children[0]
	start, end := column.rangeAt(row)
	into.Set(reflect.MakeMapWithSize(into.Type(), end-start))

	for index := start; index < end; index++ {
		key := reflect.New(into.Type().Key()).Elem()
		if err := pairs.children[0].read(index, key); err != nil {
			return err
		}
		value := reflect.New(into.Type().Elem()).Elem()
		if err := pairs.children[1].read(index, value); err != nil {
			return err
		}
		if into.MapIndex(key).IsValid() {
			return fmt.Errorf("%s has the key %v twice; to take such rows, make it a weirhouse.Pairs", column.place, key)
		}
		into.SetMapIndex(key, value)
	}
	return nil
}

// writeMap sorts the keys, since Go's own order would differ when the row comes again.
func writeMap(column *column, from reflect.Value) error {
	pairs := column.children[0]
	keys := from.MapKeys()
	slices.SortFunc(keys, keyOrder(from.Type().Key()))

	// A map's values have no address, which a codec needs.
	value := reflect.New(from.Type().Elem()).Elem()
	for _, key := range keys {
		value.Set(from.MapIndex(key))
		if err := pairs.children[0].write(key); err != nil {
			return err
		}
		if err := pairs.children[1].write(value); err != nil {
			return err
		}
		pairs.length++
	}
	column.appendOffset(pairs.length)
	return nil
}

// keyOrder compares the keys of a map. It is nil unless they are strings or integers.
func keyOrder(keyType reflect.Type) func(left, right reflect.Value) int {
	zero := reflect.Zero(keyType)
	switch {
	case zero.Kind() == reflect.String:
		return func(left, right reflect.Value) int { return cmp.Compare(left.String(), right.String()) }
	case zero.CanInt():
		return func(left, right reflect.Value) int { return cmp.Compare(left.Int(), right.Int()) }
	case zero.CanUint():
		return func(left, right reflect.Value) int { return cmp.Compare(left.Uint(), right.Uint()) }
	}
	return nil
}
