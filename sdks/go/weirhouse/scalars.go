// The codecs of booleans, numbers, strings and bytes.

package weirhouse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"unicode/utf8"
)

// only is the chooser for a type that has one codec.
func only(onlyCodec codec) chooser {
	return func(typeTag string) (codec, error) {
		if typeTag != "" {
			return codec{}, errors.New("takes none, and is converted to its table's type")
		}
		return onlyCodec, nil
	}
}

func boolCodec() codec {
	return codec{
		kind: kindBoolean,
		read: func(column *column, row int, into reflect.Value) error {
			into.SetBool(bitAt(column.values, row))
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			column.values = appendBit(column.values, column.length, from.Bool())
			return nil
		},
	}
}

// wordAt gives a row of up to 8 bytes, with zeros above them.
func (column *column) wordAt(row int) uint64 {
	var word [8]byte
	copy(word[:], column.fixedAt(row))
	return binary.LittleEndian.Uint64(word[:])
}

// appendWord adds as many of a number's low bytes as the column is wide.
func (column *column) appendWord(word uint64) {
	end := len(column.values) + column.codec.width
	column.values = binary.LittleEndian.AppendUint64(column.values, word)[:end]
}

func intCodec(bits int) codec {
	return codec{
		kind:    kindInt,
		payload: uint32(bits),
		width:   bits / 8,
		read: func(column *column, row int, into reflect.Value) error {
			// This keeps the bits that the type has room for, the highest of which is the sign.
			into.SetInt(int64(column.wordAt(row)))
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			column.appendWord(uint64(from.Int()))
			return nil
		},
	}
}

func uintCodec(bits int) codec {
	return codec{
		kind:    kindUint,
		payload: uint32(bits),
		width:   bits / 8,
		read: func(column *column, row int, into reflect.Value) error {
			into.SetUint(column.wordAt(row))
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			column.appendWord(from.Uint())
			return nil
		},
	}
}

func floatCodec(bits int) codec {
	return codec{
		kind:    kindFloat,
		payload: uint32(bits),
		width:   bits / 8,
		read: func(column *column, row int, into reflect.Value) error {
			if bits == 32 {
				into.SetFloat(float64(math.Float32frombits(uint32(column.wordAt(row)))))
			} else {
				into.SetFloat(math.Float64frombits(column.wordAt(row)))
			}
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			if bits == 32 {
				column.appendWord(uint64(math.Float32bits(float32(from.Float()))))
			} else {
				column.appendWord(math.Float64bits(from.Float()))
			}
			return nil
		},
	}
}

// textCodec copies what it reads, as all codecs do, since the next batch overwrites the input's buffers.
func textCodec() codec {
	return codec{
		kind: kindText,
		read: func(column *column, row int, into reflect.Value) error {
			start, end := column.rangeAt(row)
			into.SetString(string(column.values[start:end]))
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			text := from.String()
			if !utf8.ValidString(text) {
				return fmt.Errorf("%s is not UTF-8; cut a string only between characters, or make it a []byte", column.place)
			}
			column.values = append(column.values, text...)
			column.appendOffset(len(column.values))
			return nil
		},
	}
}

func bytesCodec() codec {
	return codec{
		kind: kindBytes,
		read: func(column *column, row int, into reflect.Value) error {
			start, end := column.rangeAt(row)
			into.SetBytes(bytes.Clone(column.values[start:end]))
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			column.values = append(column.values, from.Bytes()...)
			column.appendOffset(len(column.values))
			return nil
		},
	}
}

func byteArrayChooser(length int) chooser {
	return func(typeTag string) (codec, error) {
		if typeTag == "" {
			return byteArrayCodec(kindFixed, length), nil
		}
		if typeTag == "UUID" && length == uuidBytes {
			return byteArrayCodec(kindUUID, length), nil
		}
		return codec{}, errors.New("takes only UUID, and only if it has 16 bytes")
	}
}

func byteArrayCodec(kind kindCase, length int) codec {
	return codec{
		kind:    kind,
		payload: uint32(length),
		width:   length,
		read: func(column *column, row int, into reflect.Value) error {
			copy(into.Bytes(), column.fixedAt(row))
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			column.values = append(column.values, from.Bytes()...)
			return nil
		},
	}
}
