// A column's type and buffers, as wit/plugin.wit lays them out.

package weirhouse

import (
	"encoding/binary"
	"reflect"
	"slices"
)

// kindCase is a case of the contract's variant `kind`. They are in its order.
type kindCase uint8

const (
	kindBoolean kindCase = iota
	kindInt
	kindUint
	kindFloat
	kindDecimal
	kindDate
	kindTimestamp
	kindText
	kindBytes
	kindFixed
	kindUUID
	kindIPv4
	kindIPv6
	kindArray
	kindMap
	kindStruct
)

// codec moves the values of one Go type out of a column and into it. It never sees a null.
type codec struct {
	kind kindCase
	// payload is what the case carries, such as a number of bits, as its little-endian bytes.
	payload uint32
	// width is the number of bytes that a row has in values, if all have the same.
	width int
	// read is given a value that is zero.
	read func(column *column, row int, into reflect.Value) error
	// write is given a value that has an address, unless it is a map's key. It does not count the row.
	write func(column *column, from reflect.Value) error
}

// column is one field of a schema, with its rows in the current batch.
type column struct {
	name string
	// place names its Go field in an error, as in Visit.Host.
	place string
	// isNullable says that the Go value is a pointer to what the codec takes.
	isNullable bool
	codec      codec
	children   []*column

	length   int
	validity []byte
	offsets  []byte
	values   []byte
}

// descendants lists the columns under this one in a schema's order, which is depth first.
func (parent *column) descendants() []*column {
	var columns []*column
	for _, child := range parent.children {
		columns = append(columns, child)
		columns = append(columns, child.descendants()...)
	}
	return columns
}

func (column *column) read(row int, into reflect.Value) error {
	if !column.isNullable {
		return column.codec.read(column, row, into)
	}
	if len(column.validity) > 0 && !bitAt(column.validity, row) {
		return nil
	}
	into.Set(reflect.New(into.Type().Elem()))
	return column.codec.read(column, row, into.Elem())
}

// fixedAt gives a row of a column that has a width.
func (column *column) fixedAt(row int) []byte {
	width := column.codec.width
	return column.values[row*width : (row+1)*width]
}

// rangeAt gives a row of a column that has offsets.
func (column *column) rangeAt(row int) (start, end int) {
	start = int(binary.LittleEndian.Uint32(column.offsets[4*row:]))
	end = int(binary.LittleEndian.Uint32(column.offsets[4*row+4:]))
	return start, end
}

// clear readies an output's column for a batch. It keeps the buffers' memory.
func (column *column) clear() {
	column.length = 0
	column.validity = column.validity[:0]
	column.offsets = column.offsets[:0]
	column.values = column.values[:0]

	switch column.codec.kind {
	case kindText, kindBytes, kindArray, kindMap:
		column.appendOffset(0)
	}
	for _, child := range column.children {
		child.clear()
	}
}

func (column *column) write(from reflect.Value) error {
	if column.isNullable {
		if from.IsNil() {
			column.writePlaceholder()
			return nil
		}
		column.validity = appendBit(column.validity, column.length, true)
		from = from.Elem()
	}
	err := column.codec.write(column, from)
	column.length++
	return err
}

// writePlaceholder adds a row that is null, or is a member of a struct that is.
func (column *column) writePlaceholder() {
	if column.isNullable {
		column.validity = appendBit(column.validity, column.length, false)
	}
	switch column.codec.kind {
	case kindBoolean:
		column.values = appendBit(column.values, column.length, false)
	case kindText, kindBytes:
		column.appendOffset(len(column.values))
	case kindArray, kindMap:
		column.appendOffset(column.children[0].length)
	case kindStruct:
		for _, child := range column.children {
			child.writePlaceholder()
		}
	default:
		column.appendFixed()
	}
	column.length++
}

func (column *column) appendOffset(offset int) {
	column.offsets = binary.LittleEndian.AppendUint32(column.offsets, uint32(offset))
}

// appendFixed adds a row of zeros to a column that has a width, and returns that row to be filled.
func (column *column) appendFixed() []byte {
	start := len(column.values)
	column.values = slices.Grow(column.values, column.codec.width)[:start+column.codec.width]
	added := column.values[start:]
	clear(added)
	return added
}

func bitAt(bits []byte, index int) bool {
	return bits[index/8]&(1<<(index%8)) != 0
}

// appendBit adds a bit to a buffer that has count of them.
func appendBit(bits []byte, count int, isSet bool) []byte {
	if count%8 == 0 {
		bits = append(bits, 0)
	}
	if isSet {
		bits[count/8] |= 1 << (count % 8)
	}
	return bits
}
